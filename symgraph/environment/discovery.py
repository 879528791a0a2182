"""From what the user typed to the environment that they mean."""

import os
import platform
import re
import sys
from collections import Counter
from collections.abc import Sequence

from symgraph.binary.record import Binary, Format, Target, Unreadable
from symgraph.binary.store import Store
from symgraph.environment.environment import Environment, as_root
from symgraph.environment.files import Files, NativeFile
from symgraph.environment.filesystem import FileSystem, is_under
from symgraph.environment.interpreter import PLATFORMS, base_prefix, find_python, implied_python
from symgraph.environment.names import tagged_suffix
from symgraph.environment.prefix import (
    active_prefix,
    is_managed_prefix,
    prefix_holding,
    prefix_of_interpreter,
)
from symgraph.environment.python import Python
from symgraph.model.errors import SymgraphError
from symgraph.model.options import Options

_MACHINE_ALIASES = {"arm64": "aarch64", "amd64": "x86_64"}
_PYTHON_NAME = re.compile(rb"\0_{0,2}Py[A-Z_]")


def discover(
    paths: Sequence[str], options: Options, store: Store, imports: bool = False
) -> tuple[Environment, Target]:
    """The environment for a command that names `paths`, and the kind of process that it runs."""
    for path in (options.prefix, options.sysroot):
        if path is not None and not os.path.isdir(path):
            raise SymgraphError(f"{path}: no such folder")
    disk = FileSystem(options.sysroot)
    typed = [os.path.abspath(path) for path in paths]
    paths = [as_root(path, disk) for path in typed]
    prefix, is_guess = _choose_prefix(paths, options, disk)
    roots = paths
    if prefix and (not is_guess or is_managed_prefix(prefix, disk)):
        roots = [prefix, *(root for root in roots if not is_under(root, prefix))]
    mounts = [*roots, *typed, *map(os.path.dirname, filter(os.path.isfile, paths))]
    mounts += [options.exe] if options.exe else []
    mounts += [base_prefix(prefix, FileSystem())] if prefix else []
    files = Files(FileSystem(options.sysroot, [m for m in mounts if m not in ("/", "/usr")]), store)

    python = find_python(prefix, files, options.variables, _this_machine()) if prefix else None
    environment = Environment(files, prefix, python, roots)
    if python and is_guess and not imports and not _suits(python, environment, paths):
        environment = Environment(files, None, None, paths)
    target = _target(environment, paths, options)
    if prefix and environment.python and target != _this_machine():
        # A universal interpreter, or one that is not there, leaves open what it runs as.
        environment.python = find_python(prefix, files, options.variables, target)
    elif not (environment.python or options.exe) and target.format is not _this_machine().format:
        # No Python here can stand in for another system's, as the active one does for this one's.
        modules = [path for root in environment.roots for path in environment.listing(root).files]
        environment.python = implied_python(environment.roots[0], modules, target)
    return environment, target


def _choose_prefix(paths: list[str], options: Options, disk: FileSystem) -> tuple[str | None, bool]:
    """The prefix, and whether it is only a guess at what would load the files named."""
    if options.prefix:
        if any(name.endswith(".dist-info") for name in disk.entries(options.prefix)):
            raise SymgraphError(
                f"{options.prefix}: holds packages and no Python. Scan it as a PATH, or add it "
                "with -e PYTHONPATH=..., and name its Python's environment with --prefix"
            )
        return disk.real(options.prefix), False
    exe = os.path.abspath(options.exe) if options.exe else None
    if exe and _is_python(exe) and (prefix := prefix_of_interpreter(exe, disk)):
        return disk.real(prefix), False
    for path in filter(None, (*paths, exe)):
        if prefix := prefix_holding(path, disk) or prefix_holding(disk.real(path) or path, disk):
            return disk.real(prefix), False
    if paths and (exe or options.sysroot):
        return None, False
    prefix = active_prefix(disk)
    if prefix and not os.path.isdir(prefix) and not paths:
        raise SymgraphError(f"{prefix}: the active environment is no longer there")
    if prefix and options.sysroot and not is_managed_prefix(prefix, disk):
        return None, False  # this machine's own Python has no place in another's root
    return prefix and disk.real(prefix), bool(paths)


def _is_python(executable: str) -> bool:
    return os.path.basename(executable).startswith(("python", "pypy"))


def _suits(python: Python, environment: Environment, paths: list[str]) -> bool:
    """Whether the files named could be meant for this Python, which the user did not choose."""
    listings = [environment.listing(path) for path in paths]
    names = [os.path.basename(path) for listing in listings for path in listing.files]
    tags = set(filter(None, map(tagged_suffix, names)))
    if tags and tags.isdisjoint(python.extension_suffixes):
        return False
    target = _commonest_target(environment, paths)
    if target and PLATFORMS[target.format] != python.platform:
        return False
    # An environment that the user activated has a say in any file. The system's Python does not.
    is_activated = is_managed_prefix(python.prefix, environment.filesystem)
    return (
        is_activated
        or any(listing.site_folders or listing.has_python for listing in listings)
        or any(_speaks_of_python(file.binary) for file in environment.natives(paths) if file.binary)
    )


def _speaks_of_python(binary: Binary) -> bool:
    return any(_PYTHON_NAME.search(table.strings) for table in (binary.exports, binary.imports))


def _target(environment: Environment, paths: list[str], options: Options) -> Target:
    program = options.exe or (environment.python.executable if environment.python else None)
    if program is not None:
        file = environment.files.open(os.path.abspath(program))
        if not isinstance(file, NativeFile):
            raise SymgraphError(f"{program}: {os.strerror(file)}")
        if isinstance(file.content, Unreadable):
            raise SymgraphError(f"{program} {file.content.reason}")
        return _slice_that_runs(file.content, environment)
    here = _this_machine()
    found = _commonest_target(environment, paths or environment.roots)
    # With no sysroot, files for this system and another processor are simply on the wrong machine.
    is_elsewhere = found and (options.sysroot or environment.prefix or found.format != here.format)
    return found if found and is_elsewhere else here


def _slice_that_runs(program: Binary, environment: Environment) -> Target:
    """This machine's own, or else the one that most of the environment is built for."""
    wanted = _this_machine()
    if program.slices and program.target.format is not wanted.format:
        wanted = _commonest_target(environment, environment.roots) or wanted
    return program.for_target(wanted).target


def _commonest_target(environment: Environment, paths: list[str]) -> Target | None:
    natives = environment.natives(paths)
    binaries = filter(None, (file.binary for file in natives))
    targets = Counter(each.target for binary in binaries for each in (binary, *binary.slices))
    return next((target for target, _ in targets.most_common(1)), None)


def _this_machine() -> Target:
    formats = {name: binary_format for binary_format, name in PLATFORMS.items()}
    machine = platform.machine().lower()
    return Target(
        formats.get(sys.platform, Format.ELF),
        _MACHINE_ALIASES.get(machine, machine),
        64 if sys.maxsize > 1 << 32 else 32,
        sys.byteorder == "little",
    )
