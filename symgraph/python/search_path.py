"""Builds `sys.path` from PYTHONPATH and the site folders, as Python's start-up does."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass

from symgraph.environment.filesystem import FileSystem
from symgraph.environment.python import Python
from symgraph.model.finding import Unchecked

_MAX_PATH_FILE_BYTES = 256 << 10
_ARCHIVE = "is an archive on Python's search path, and imports from it are not followed"
_IMPORTED = re.compile(r"import\s+(\w+)")
# An editable install's finder names its sources in a literal: `'name': '/path'` in a table, or
# `('name', '/path')` as the arguments of a call.
_MAPPED = re.compile(r"""["']([\w.]+)["']\s*[:,]\s*["']((?:/|[A-Za-z]:)[^"'\n]*)["']""")


@dataclass(frozen=True)
class Site:
    """The outcome of reading the `.pth` files."""

    search_path: list[str]
    editable_folders: dict[str, str]
    scripts: list[tuple[str, bytes]]
    """Each `.pth` file that has code, with its text. Other lines are blank, to keep the numbers."""
    unchecked: list[Unchecked]


def read_site(python: Python, filesystem: FileSystem, leading: Iterable[str]) -> Site:
    """`leading` folders go before the standard library, as PYTHONPATH's do."""
    path = [*map(os.path.abspath, leading), *python.library_folders]
    editable: dict[str, str] = {}
    scripts = []
    unchecked = [Unchecked(entry, _ARCHIVE) for entry in path if filesystem.is_file(entry)]
    unchecked += _beside_program(python, filesystem)
    for folder in python.site_folders:
        path.append(folder)
        if folder in python.only_listed:
            continue
        for file, lines in _path_files(folder, filesystem, unchecked):
            code = [line if line.startswith(("import ", "import\t")) else "" for line in lines]
            for line, statement in zip(lines, code, strict=True):
                if statement:
                    editable = _editable(folder, statement, filesystem) | editable
                elif line.strip() and not line.startswith("#"):
                    written = line.replace("\\", "/") if python.platform == "win32" else line
                    entry = os.path.join(folder, filesystem.locate(written.rstrip()))
                    path += filter(filesystem.is_dir, [os.path.normpath(entry)])
                    unchecked += [Unchecked(entry, _ARCHIVE)] * filesystem.is_file(entry)
            if any(code):
                scripts.append((file, "\n".join(code).encode(errors="surrogateescape")))
    return Site(list(dict.fromkeys(path)), editable, scripts, unchecked)


def unread_variables(python: Python, variables: Mapping[str, str]) -> Iterator[Unchecked]:
    home, _, other_home = variables.get("PYTHONHOME", "").partition(":")
    if other_home not in ("", home) and python.platform != "win32":
        yield Unchecked("PYTHONHOME", "names two folders, and only the first was checked")
    if variables.get("PYTHON_LAZY_IMPORTS", "normal") != "normal" and python.version >= (3, 15):
        yield Unchecked("PYTHON_LAZY_IMPORTS", "changes the order of imports, and is not followed")


def _beside_program(python: Python, filesystem: FileSystem) -> Iterator[Unchecked]:
    """On Windows, Python also imports from the folder of python.exe."""
    folder = python.base_prefix
    is_left_out = python.platform == "win32" and not python.is_isolated
    for name in filesystem.entries(folder) if is_left_out else ():
        path = os.path.join(folder, name)
        if name.endswith(".pyd") or filesystem.is_file(os.path.join(path, "__init__.py")):
            yield Unchecked(path, "is beside python.exe, and imports of it are not followed")


def _path_files(
    folder: str, filesystem: FileSystem, unchecked: list[Unchecked]
) -> Iterator[tuple[str, list[str]]]:
    for name in filesystem.entries(folder):
        if name.endswith((".pth", ".egg-link")) and not name.startswith("."):
            file = os.path.join(folder, name)
            # PyTorch's saved models end in .pth too.
            if filesystem.is_file(file) and filesystem.size(file) > _MAX_PATH_FILE_BYTES:
                reason = f"a .pth file larger than {_MAX_PATH_FILE_BYTES >> 10} KiB is not read"
                unchecked.append(Unchecked(file, reason))
                continue
            lines = filesystem.read_text_or_empty(file).splitlines()
            yield file, lines if name.endswith(".pth") else lines[:1]


def _editable(folder: str, statement: str, filesystem: FileSystem) -> dict[str, str]:
    """The modules that the import hook installed by this line maps to their sources."""
    hook = _IMPORTED.match(statement)
    text = filesystem.read_text_or_empty(os.path.join(folder, f"{hook[1]}.py")) if hook else ""
    found: dict[str, str] = {}
    for name, written in _MAPPED.findall(text):
        place = filesystem.locate(written.replace("\\\\", "\\"))
        if os.path.basename(place) == "__init__.py":
            place = os.path.dirname(place)
        existing = next(filter(filesystem.real, (place, f"{place}.py")), None)
        if existing:
            found.setdefault(name, existing)
    return found
