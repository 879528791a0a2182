"""What `sys`, `os`, `platform` and `sysconfig` say of the environment's interpreter."""

import builtins
import os
import sys

from symgraph.environment.python import Python
from symgraph.runtime.python.context import Call, Context, Models
from symgraph.runtime.python.values import UNBOUND, UNKNOWN, Model, Value

_SYSTEMS = {"linux": "Linux", "darwin": "Darwin", "win32": "Windows"}
_DLOPEN_FLAGS = {
    "linux": {"LAZY": 1, "NOW": 2, "NOLOAD": 4, "DEEPBIND": 8, "GLOBAL": 0x100, "LOCAL": 0},
    "darwin": {"LAZY": 1, "NOW": 2, "LOCAL": 4, "GLOBAL": 8, "NOLOAD": 0x10},
}
_WINDOWS_ONLY = (
    *("os.add_dll_directory", "sys.getwindowsversion", "sys.winver"),
    *("ctypes.WinDLL", "ctypes.windll", "ctypes.OleDLL", "ctypes.oledll", "ctypes.WinError"),
)
_POSIX_ONLY = ("sys.getdlopenflags", "sys.setdlopenflags", "os.uname", "os.fork")
_NARROW_MACHINES = ("i386", "i686", "x86", "arm", "armv7l")
_ENVIRON, _MODULES = Model("environ"), Model("modules")


def dlopen_flags(python: Python) -> dict[str, int]:
    """The value of each RTLD_ constant."""
    return _DLOPEN_FLAGS.get(python.platform, {})


def constant(context: Context, name: str) -> Value:
    """The value of a dotted name: UNBOUND if this platform lacks it, and None if not modelled."""
    installation = context.installation
    if name == "sys.path":
        return context.importer.state.path
    if not installation.constants:
        installation.constants.update(_constants(installation.python))
    if name in installation.constants:
        return installation.constants[name]
    # Bundlers and embedders announce themselves by attributes that a plain Python has not.
    owner, _, attribute = name.rpartition(".")
    plain = {"sys": sys, "builtins": builtins}.get(owner)
    return UNBOUND if plain and not hasattr(plain, attribute) else None


def variable(context: Context, name: Value) -> Value:
    """An environment variable's text, or None."""
    if not isinstance(name, str):
        return UNKNOWN
    return context.environ[name] if name in context.environ else context.installation.variable(name)


def _constants(python: Python) -> dict[str, Value]:
    windows = python.platform == "win32"
    flags = dlopen_flags(python)
    return {
        **dict.fromkeys(_POSIX_ONLY if windows else _WINDOWS_ONLY, UNBOUND),
        **{f"os.RTLD_{name}": flags.get(name, UNBOUND) for name in _DLOPEN_FLAGS["linux"]},
        **{f"ctypes.RTLD_{name}": flags.get(name, 0) for name in ("GLOBAL", "LOCAL")},
        "os.RTLD_NODELETE": UNBOUND if windows else 0,
        "ctypes.DEFAULT_MODE": 0,
        "importlib.machinery.EXTENSION_SUFFIXES": python.extension_suffixes,
        "os.curdir": ".",
        "os.environ": _ENVIRON,
        "os.name": "nt" if windows else "posix",
        "os.pardir": "..",
        "os.path.pardir": "..",
        "os.path.sep": os.sep,
        "os.pathsep": ";" if windows else ":",
        "os.sep": os.sep,
        "sys.base_exec_prefix": python.base_prefix,
        "sys.base_prefix": python.base_prefix,
        "sys.builtin_module_names": ("builtins", "sys", "nt" if windows else "posix"),
        "sys.exec_prefix": python.prefix,
        "sys.executable": python.executable or os.path.join(python.prefix, "bin", "python"),
        "sys.implementation": Model("implementation", {"name": "cpython"}),
        "sys.maxsize": 2 ** (31 if python.machine in _NARROW_MACHINES else 63) - 1,
        "sys.modules": _MODULES,
        "sys.platform": python.platform,
        "sys.prefix": python.prefix,
        "sys.version_info": (*python.version, UNKNOWN, "final", 0),
        "typing.TYPE_CHECKING": False,
    }


def _get_variable(first: int, call: Call) -> Value:
    value = variable(call.context, call.get(first, "key"))
    return call.get(first + 1, "default", None) if value is None else value


def _variable_item(call: Call) -> Value:
    value = variable(call.context, call.get(1))
    return call.context.fail("KeyError") if value is None else value


def _has_variable(call: Call) -> Value:
    value = variable(call.context, call.get(1))
    return UNKNOWN if value is UNKNOWN else value is not None


def _set_variable(call: Call) -> Value:
    """The loader read its own variables at start-up, so only the code sees this."""
    if isinstance(name := call.get(1), str):
        call.context.overwrite(call.context.environ, name, call.get(2))
    return call.get(2)


def _default_variable(call: Call) -> Value:
    value = variable(call.context, call.get(1))
    return _set_variable(call) if value is None else value


def _machine(call: Call) -> str:
    python = call.context.installation.python
    spellings = {
        "win32": {"x86_64": "AMD64", "aarch64": "ARM64", "arm64": "ARM64"},
        "darwin": {"aarch64": "arm64"},
    }
    return spellings.get(python.platform, {}).get(python.machine, python.machine)


def _configuration(call: Call) -> Value:
    python = call.context.installation.python
    known = {
        "EXT_SUFFIX": next(iter(python.extension_suffixes), UNKNOWN),
        "SHLIB_SUFFIX": ".dll" if python.platform == "win32" else ".so",
        "LIBDIR": os.path.join(python.base_prefix, "lib"),
        "userbase": "",
    }
    return known.get(call.get(0), UNKNOWN) if isinstance(call.get(0), str) else UNKNOWN


def _install_paths(call: Call) -> dict[Value, Value]:
    python = call.context.installation.python
    site = next((f for f in python.site_folders if f.startswith(python.prefix)), UNKNOWN)
    return {"purelib": site, "platlib": site, "data": python.prefix, UNKNOWN: UNKNOWN}


def _install_path(call: Call) -> Value:
    name = call.get(0, "name")
    return _install_paths(call).get(name, UNKNOWN) if isinstance(name, str) else UNKNOWN


MODELS: Models = {
    "environ.__contains__": _has_variable,
    "environ.__getitem__": _variable_item,
    "environ.__setitem__": _set_variable,
    "environ.get": lambda call: _get_variable(1, call),
    "environ.setdefault": _default_variable,
    "os.getenv": lambda call: _get_variable(0, call),
    "platform.machine": _machine,
    "platform.python_implementation": lambda _: "CPython",
    "platform.system": lambda call: _SYSTEMS.get(
        call.context.installation.python.platform, UNKNOWN
    ),
    "site.getsitepackages": lambda call: list(call.context.installation.python.site_folders),
    "sysconfig.get_config_var": _configuration,
    "sysconfig.get_path": _install_path,
    "sysconfig.get_paths": _install_paths,
}
