"""Finds the environment that a user means."""

import os
import re
from pathlib import PurePath

from symgraph.environment.filesystem import FileSystem
from symgraph.environment.site_folders import path_file

STANDARD_LIBRARY = re.compile(r"(?:python|pypy)(\d)\.(\d+)(t?)")
_IN_PYTHON_FOLDER = re.compile(r"lib(64)?/(python|pypy)\d|Lib/|DLLs/")


def is_managed_prefix(folder: str, filesystem: FileSystem) -> bool:
    """Whether it is a conda prefix or a virtual environment."""
    entries = filesystem.entries(folder)
    return "conda-meta" in entries or "pyvenv.cfg" in entries


def standard_libraries(prefix: str, filesystem: FileSystem) -> list[str]:
    """The folders in `prefix` that hold Python's standard library."""
    # The second is conda-forge's on Windows, from Python 3.15.
    candidates = [os.path.join(prefix, "Lib"), os.path.join(prefix, "lib", "python")] + [
        os.path.join(prefix, lib, name)
        for lib in ("lib", "lib64")
        for name, entry in filesystem.entries(os.path.join(prefix, lib)).items()
        if STANDARD_LIBRARY.fullmatch(name) and not entry.is_symlink()
    ]
    return [folder for folder in candidates if filesystem.is_file(os.path.join(folder, "os.py"))]


def prefix_holding(path: str, filesystem: FileSystem) -> str | None:
    """The nearest environment that `path` is, or lies in."""
    for folder in map(str, (PurePath(path), *PurePath(path).parents)):
        markers = (os.path.join(folder, name) for name in ("conda-meta", "pyvenv.cfg"))
        if any(map(filesystem.real, markers)) or _is_embedded(folder, filesystem):
            return folder
        # /usr holds a Python, but most files under /usr are unrelated to it.
        inside = PurePath(path).relative_to(folder).as_posix()
        is_in_python_folder = folder == path or _IN_PYTHON_FOLDER.match(inside)
        if is_in_python_folder and standard_libraries(folder, filesystem):
            return folder
    return None


def prefix_of_interpreter(executable: str, filesystem: FileSystem) -> str | None:
    """The `sys.prefix` of a Python that is started as `executable`."""
    for path in filter(None, (executable, filesystem.real(executable))):
        for folder in map(str, PurePath(path).parents[:2]):
            is_venv = filesystem.is_file(os.path.join(folder, "pyvenv.cfg"))
            if (
                is_venv
                or _is_embedded(folder, filesystem)
                or (path == filesystem.real(path) and standard_libraries(folder, filesystem))
            ):
                return folder
    return None


def _is_embedded(folder: str, filesystem: FileSystem) -> bool:
    is_python = filesystem.is_file(os.path.join(folder, "python.exe"))
    return is_python and path_file(folder, filesystem) is not None


def activated_prefix() -> str | None:
    return os.environ.get("VIRTUAL_ENV") or os.environ.get("CONDA_PREFIX") or None


def prefix_on_path(filesystem: FileSystem) -> str | None:
    """The environment of `python3` on PATH."""
    # Skip a version manager's shim: only running it would show which Python it starts.
    for folder in os.get_exec_path():
        for name in ("python3", "python.exe"):
            executable = os.path.abspath(os.path.join(folder, name))
            if filesystem.is_file(executable) and (
                prefix := prefix_of_interpreter(executable, filesystem)
            ):
                return prefix
    return None
