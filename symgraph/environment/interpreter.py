"""Works out what an environment's Python would report about itself, without running it."""

import os
import re
import sys
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress

from symgraph.binary.record import DAMAGE, Binary, Defect, Format, Target, Unreadable
from symgraph.environment.files import Files, NativeFile
from symgraph.environment.filesystem import FileSystem
from symgraph.environment.names import tagged_suffix
from symgraph.environment.prefix import (
    STANDARD_LIBRARY,
    prefix_of_interpreter,
    standard_libraries,
)
from symgraph.environment.python import Python
from symgraph.environment.site_folders import (
    WINDOWS_RUNTIME,
    listed_folders,
    path_file,
    site_folders,
    user_site,
)

PLATFORMS = {Format.ELF: "linux", Format.MACHO: "darwin", Format.PE: "win32"}
_EXECUTABLES = ("bin/python3", "bin/python", "bin/pypy3", "python.exe", "Scripts/python.exe")
_VERSION_TAG = re.compile(r"\.(?:cpython-|cp)(\d)(\d+)(t?)[^./]*\.(?:so|pyd)$")
_WINDOWS_MACHINES = {"x86_64": "win_amd64", "aarch64": "win_arm64", "i686": "win32"}

PythonVersion = tuple[int, int]


def find_executable(prefix: str, filesystem: FileSystem) -> str | None:
    """The path by which people start the environment's Python, even if it is a broken link."""
    versioned = [f"bin/{os.path.basename(s)}" for s in standard_libraries(prefix, filesystem)]
    paths = (os.path.join(prefix, *name.split("/")) for name in (*_EXECUTABLES, *versioned))
    return next((path for path in paths if filesystem.real(path) or filesystem.is_link(path)), None)


def find_python(
    prefix: str,
    filesystem: FileSystem,
    variables: Mapping[str, str],
    default: Target,
    read: Callable[[str], Binary | None] = lambda _: None,
) -> Python | None:
    """The Python of `prefix`. `default` is the target to assume if `read` gives no program."""
    config = _venv_config(prefix, filesystem)
    executable = find_executable(prefix, filesystem)
    base = base_prefix(prefix, filesystem)
    name = _versioned_name(prefix, base, executable, filesystem)
    if name is None and "Scripts" in filesystem.entries(prefix):
        # A Windows virtual environment away from its base has the version only in its settings.
        numbers = (config.get("version") or config.get("version_info", "")).split(".")
        name = WINDOWS_RUNTIME.fullmatch(f"python{''.join(numbers[:2])}.dll")
    if name is None:
        return None
    version = (int(name[1]), int(name[2]))
    if executable and base != prefix and _is_script(executable, filesystem):
        executable = find_executable(base, filesystem)  # which the script presumably starts
    binary = read(executable) if executable else None
    target = binary.for_target(default).target if binary else default
    shares_base = base == prefix or config.get("include-system-site-packages", "").lower() == "true"

    if name.re is WINDOWS_RUNTIME:
        # A virtual environment's python.exe only launches the base's.
        has_base = name[0] in filesystem.entries(base)
        executable = find_executable(base, filesystem) if has_base else None
    embedded = path_file(base, filesystem)
    home = "" if embedded or not binary else variables.get("PYTHONHOME", "")
    moved = filesystem.locate(home if name.re is WINDOWS_RUNTIME else home.partition(":")[0])
    uses_home = bool(home) and _has_standard_library(moved, name, filesystem)
    sites = site_folders(prefix, name[0], variables, filesystem) if base != prefix else []
    base = (filesystem.real(moved) or base) if uses_home else base
    own = user_site(base, name[0], target.machine, variables, filesystem) if shares_base else None
    if shares_base:
        sites += [*filter(None, [own]), *site_folders(base, name[0], variables, filesystem)]
    library_folders = _existing(_library_folders(base, name), filesystem)
    listed: tuple[str, ...] = ()
    if embedded:
        written, imports_site = listed_folders(embedded, filesystem)
        listed = _existing(written, filesystem)
        library_folders = tuple(folder for folder in library_folders if folder in listed)
        listed = tuple(folder for folder in listed if folder not in library_folders)
        sites, own = (sites, own) if imports_site else ([], None)
    suffixes = extension_suffixes(
        version, target, name[3], _standard_suffix(library_folders, filesystem)
    )
    return Python(
        executable=executable if binary else None,
        version=version,
        platform=PLATFORMS[target.format],
        machine=target.machine,
        prefix=prefix,
        base_prefix=base,
        library_folders=library_folders,
        site_folders=_existing([*listed, *sites], filesystem),
        only_listed=frozenset(listed).difference(_existing(sites, filesystem)),
        user_site=own,
        extension_suffixes=suffixes,
        is_isolated=embedded is not None,
        invalid_home=home if home and not uses_home else None,
    )


def implied_python(prefix: str, modules: Sequence[str], target: Target) -> Python | None:
    """The Python that most of these extension modules were built for. It is not installed."""
    tags = Counter(found.groups() for found in map(_VERSION_TAG.search, modules) if found)
    if not tags:
        return None
    ((major, minor, threading), _), *_ = tags.most_common()
    version = (int(major), int(minor))
    return Python(
        executable=None,
        version=version,
        platform=PLATFORMS[target.format],
        machine=target.machine,
        prefix=prefix,
        base_prefix=prefix,
        library_folders=(),
        site_folders=(),
        extension_suffixes=extension_suffixes(version, target, threading),
    )


def base_prefix(prefix: str, filesystem: FileSystem) -> str:
    """The installation that a virtual environment was made from, or else `prefix`."""
    home = _venv_config(prefix, filesystem).get("home")
    if home is None:
        return prefix
    linked = filesystem.real(find_executable(prefix, filesystem) or prefix)
    originals = (os.path.join(filesystem.locate(home), name) for name in ("python3", "python.exe"))
    bases = (prefix_of_interpreter(path, filesystem) for path in (linked, *originals) if path)
    return next((base for base in bases if base and base != prefix), prefix)


def extension_suffixes(
    version: PythonVersion, target: Target, threading: str = "", own: str | None = None
) -> tuple[str, ...]:
    """`importlib.machinery.EXTENSION_SUFFIXES`. `threading` is "t" for a free-threaded build."""
    tag = f"{version[0]}{version[1]}{threading}{'m' if version < (3, 8) else ''}"
    if target.format is Format.PE:
        return (f".cp{tag.rstrip('m')}-{_WINDOWS_MACHINES.get(target.machine)}.pyd", ".pyd")
    system = "darwin" if target.format is Format.MACHO else f"{target.machine}-linux-gnu"
    own = own or f".cpython-{tag}-{system}.so"
    if own.startswith(".pypy"):
        return (own,)
    if version < (3, 15):
        return (own, ".abi3.so", ".so")
    platform = own.split("-", 2)[-1]
    stable = ["abi3t"] if threading else ["abi3", "abi3t"]
    return (own, *(end for abi in stable for end in (f".{abi}-{platform}", f".{abi}.so")), ".so")


def broken_interpreter(python: Python, files: Files) -> NativeFile | None:
    """The environment's Python, if it is damaged, is a link to nothing, or has a wrong home."""
    filesystem = files.filesystem
    if python.invalid_home and python.executable:
        reason = f"finds no standard library in {python.invalid_home}, which PYTHONHOME names"
        return NativeFile(python.executable, Unreadable(Defect.NOT_BINARY, reason))
    executable = find_executable(python.prefix, filesystem)
    if executable is None or python.executable or _is_script(executable, filesystem):
        return None
    file = files.open(executable)
    if isinstance(file, NativeFile):
        is_damaged = isinstance(file.content, Unreadable) and file.content.defect in DAMAGE
        return file if is_damaged else None
    # If the environment is from another machine, its base interpreter is on that machine.
    if (filesystem.sysroot and not filesystem.image) or python.platform != sys.platform:
        return None
    target = filesystem.end_of_links(executable)
    reason = f"is a link to {target}, which is gone"
    return NativeFile(executable, Unreadable(Defect.NOT_BINARY, reason))


def _is_script(executable: str, filesystem: FileSystem) -> bool:
    with suppress(OSError), filesystem.open(executable) as file:
        return file.read(2) == b"#!"
    return False


def _venv_config(prefix: str, filesystem: FileSystem) -> dict[str, str]:
    lines = filesystem.read_text_or_empty(os.path.join(prefix, "pyvenv.cfg")).splitlines()
    settings = (line.partition("=") for line in lines)
    return {key.strip().lower(): value.strip() for key, _, value in settings}


def _versioned_name(
    prefix: str, base: str, executable: str | None, filesystem: FileSystem
) -> re.Match[str] | None:
    """The version as a folder or the runtime's name spells it: `python3.12`, `python312.dll`."""
    if runtime := next(
        filter(None, map(WINDOWS_RUNTIME.fullmatch, filesystem.entries(base))), None
    ):
        return runtime
    lib = filesystem.entries(os.path.join(prefix, "lib"))
    names = [name for name, entry in lib.items() if not entry.is_symlink()]
    folders = [found for name in names if (found := STANDARD_LIBRARY.fullmatch(name))]
    program = os.path.basename(filesystem.real(executable) or "") if executable else ""
    own = STANDARD_LIBRARY.match(program)
    # A prefix may still have the folder of an older Python.
    matching = [found for found in folders if own and found.groups()[:2] == own.groups()[:2]]
    whole = {os.path.basename(folder) for folder in standard_libraries(base, filesystem)}
    candidates = matching or folders or ([own] if own else [])
    return max(candidates, key=lambda m: (m[0] in whole, int(m[1]), int(m[2])), default=None)


def _library_folders(base: str, name: re.Match[str]) -> list[str]:
    if name.re is WINDOWS_RUNTIME:
        layouts = ("DLLs", "Lib", "lib/python", "lib/python/lib-dynload")
        return [os.path.join(base, *layout.split("/")) for layout in layouts]
    roots = [os.path.join(base, lib, name[0]) for lib in ("lib", "lib64")]
    return [*roots, *(os.path.join(root, "lib-dynload") for root in roots)]


def _has_standard_library(home: str, name: re.Match[str], filesystem: FileSystem) -> bool:
    """Python needs `encodings` to start, in a folder or in an archive."""
    archive = f"python{name[1]}{name[2]}{name[3]}.zip"
    paths = [os.path.join(folder, "encodings") for folder in _library_folders(home, name)]
    paths += [os.path.join(home, archive), os.path.join(home, "lib", archive)]
    return any(map(filesystem.real, paths))


def _existing(folders: list[str], filesystem: FileSystem) -> tuple[str, ...]:
    """The real paths of the folders that exist, without repeats: lib64 often links to lib."""
    return tuple(dict.fromkeys(filter(None, map(filesystem.real, folders))))


def _standard_suffix(library_folders: tuple[str, ...], filesystem: FileSystem) -> str | None:
    """The suffix of the standard library's own extension modules."""
    names = (name for folder in reversed(library_folders) for name in filesystem.entries(folder))
    return next(filter(None, map(tagged_suffix, names)), None)
