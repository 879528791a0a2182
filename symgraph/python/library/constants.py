"""The constants in `sys`, `os` and similar modules, for the environment's Python."""

import os

from symgraph.python.dlopen_flags import NAMES, flags_of
from symgraph.python.installation import Installation
from symgraph.python.standard import NOT_IN_SYS
from symgraph.python.values import (
    UNBOUND,
    UNKNOWN,
    Dict,
    External,
    Instance,
    Sequence,
    Value,
)

LIBRARY_LOADER = "ctypes.LibraryLoader"
ALIASES = {
    **{f"pathlib.{name}": "pathlib.Path" for name in ("PurePath", "PosixPath", "PurePosixPath")},
    **{f"ctypes.{name}": "ctypes.CDLL" for name in ("PyDLL", "WinDLL", "OleDLL")},
    "collections.OrderedDict": "dict",
    "importlib.machinery.ExtensionFileLoader": "importlib.machinery.SourceFileLoader",
    "io.open": "open",
    **{f"{module}.error": "OSError" for module in ("os", "select", "socket")},
}
_WINDOWS_ONLY = (
    *("os.add_dll_directory", "sys.getwindowsversion", "sys.winver"),
    *("ctypes.windll", "ctypes.oledll", "ctypes.WinError", "ctypes.WinDLL", "ctypes.OleDLL"),
)
_POSIX_ONLY = ("sys.getdlopenflags", "sys.setdlopenflags", "os.uname", "os.fork")
_NARROW_MACHINES = ("i386", "i686", "x86", "arm", "armv7l")


def constants(installation: Installation) -> dict[str, Value]:
    """The constants by dotted name. UNBOUND marks those that this platform lacks."""
    if not installation.constants:
        installation.constants.update(_constants(installation))
    return installation.constants


def _constants(installation: Installation) -> dict[str, Value]:
    python, owner, windows = installation.python, installation.owner, installation.is_windows
    flags, (major, minor) = flags_of(python), python.version
    loader = Instance(owner, External(LIBRARY_LOADER), {})
    implementation = {"name": "cpython", "cache_tag": f"cpython-{major}{minor}"}
    return {
        **{f"ctypes.{name}dll": loader for name in ("c", "py", "win", "ole")},
        **dict.fromkeys(_POSIX_ONLY if windows else _WINDOWS_ONLY, UNBOUND),
        **{f"sys.{name}": UNBOUND for name in NOT_IN_SYS},
        **{f"os.RTLD_{name}": flags.get(name, UNBOUND) for name in NAMES},
        **{f"ctypes.RTLD_{name}": flags.get(name, 0) for name in ("GLOBAL", "LOCAL")},
        **{f"{module}.sep": os.sep for module in ("os", "os.path")},
        **{f"{module}.curdir": "." for module in ("os", "os.path")},
        **{f"{module}.pardir": ".." for module in ("os", "os.path")},
        **{f"{module}.pathsep": ";" if windows else ":" for module in ("os", "os.path")},
        **dict.fromkeys(("sys.base_prefix", "sys.base_exec_prefix"), python.base_prefix),
        **dict.fromkeys(("sys.prefix", "sys.exec_prefix"), python.prefix),
        "ctypes.DEFAULT_MODE": 0,
        "importlib.machinery.EXTENSION_SUFFIXES": Sequence(
            owner, "list", python.extension_suffixes
        ),
        "os.environ": Dict(installation.environ),
        "os.name": "nt" if windows else "posix",
        "sys.builtin_module_names": Sequence(owner, "tuple", ["sys", "nt" if windows else "posix"]),
        "sys.executable": python.executable or os.path.join(python.prefix, "bin", "python"),
        "sys.byteorder": "big" if python.machine in ("s390x", "ppc64") else "little",
        "sys.hexversion": major << 24 | minor << 16 | 0xFFF0,
        "sys.implementation": Instance(
            owner, External("types.SimpleNamespace"), {**implementation}
        ),
        "sys.maxsize": 2 ** (31 if python.machine in _NARROW_MACHINES else 63) - 1,
        "sys.platform": python.platform,
        "sys.version_info": Sequence(owner, "tuple", (major, minor, UNKNOWN, "final", 0)),
        "typing.TYPE_CHECKING": False,
    }
