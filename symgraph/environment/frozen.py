"""A folder that PyInstaller made: a program, with its Python and its libraries beside it."""

import os
import re
from contextlib import suppress
from typing import NamedTuple

from symgraph.environment.filesystem import FileSystem

_STANDARD_LIBRARY = "base_library.zip"
# The end of the archive inside the program: a mark, four numbers, and the name of Python's library.
_COOKIE = re.compile(rb"MEI\x0c\x0b\x0a\x0b\x0e.{16}([\w.+-]{1,63})\0", re.DOTALL)
_TAIL_BYTES = 1 << 20
_MAX_DEPTH = 12
_MAX_ENTRIES = 50
"""An app's folder is small. Searching a large folder once for each named file would be slow."""


class FrozenApp(NamedTuple):
    folder: str
    program: str
    libraries: str
    """The folder that the program puts on the library search path."""
    python_library: str
    """The path of libpython, which the program opens first. The file may be missing."""


def frozen_app(path: str, disk: FileSystem) -> FrozenApp | None:
    """The app that `path` belongs to: `path` may be its folder, its program or any other part."""
    folder = path if disk.is_dir(path) else os.path.dirname(path)
    names = disk.entries(folder)
    inner = [os.path.join(folder, name) for name in names] if len(names) <= _MAX_ENTRIES else []
    above = [folder]
    while len(above) < _MAX_DEPTH and (parent := os.path.dirname(above[-1])) != above[-1]:
        above.append(parent)
    for libraries in (*inner, *above):
        if disk.is_file(os.path.join(libraries, _STANDARD_LIBRARY)):
            # Before PyInstaller 6 the program lay among its libraries.
            for home in (os.path.dirname(libraries), libraries):
                if home in above and (app := _app_in(home, libraries, path, disk)):
                    return app
    return None


def holds_frozen_app(program: str, disk: FileSystem) -> bool:
    """Whether PyInstaller packed Python code, and perhaps libraries, into `program`."""
    return _python_library(program, disk) is not None


def _app_in(folder: str, libraries: str, named: str, disk: FileSystem) -> FrozenApp | None:
    paths = (os.path.join(folder, name) for name in disk.entries(folder))
    for program in sorted(paths, key=lambda path: path != named):
        if name := _python_library(program, disk):
            return FrozenApp(folder, program, libraries, os.path.join(libraries, name))
    return None


def _python_library(program: str, disk: FileSystem) -> str | None:
    with suppress(OSError), disk.open(program) as file:
        file.seek(max(0, disk.size(program) - _TAIL_BYTES))
        if names := _COOKIE.findall(file.readall()):
            return str(names[-1].decode())
    return None
