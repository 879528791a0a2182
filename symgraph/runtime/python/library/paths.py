"""Paths and files: `os.path`, `glob`, `pathlib` and `open`, over the scanned disk."""

import os
from collections.abc import Callable
from fnmatch import fnmatchcase
from functools import partial
from pathlib import PurePath

from symgraph.runtime.python.context import Call, Context, Models
from symgraph.runtime.python.library.data import computed
from symgraph.runtime.python.values import MAX_LENGTH, UNKNOWN, Model, Value, text_of

_PURE = ("join", "dirname", "basename", "split", "splitext", "normpath", "normcase", "isabs")
_MAX_GLOB_DEPTH = 8
_ENTRIES_PER_STEP = 20
_MAPPED_FILES = "/proc/self/maps"


def on_disk(context: Context, path: str) -> str:
    """Where a path that the code has made lies on this machine."""
    if context.installation.is_windows:
        path = path.replace("\\", os.sep)
    return context.installation.filesystem.locate(path)


def _of_path(model: Callable[[Call, str], Value]) -> Callable[[Call], Value]:
    """A model whose first argument is a path, and which gives UNKNOWN unless that is known."""

    def checked(call: Call) -> Value:
        path = text_of(call.get(0))
        if call.get(0) is None:
            return call.context.fail("TypeError")
        return UNKNOWN if path is None else model(call, path)

    return checked


def _test(name: str, call: Call, path: str) -> bool:
    # The working directory of the real process is not this one's, so nothing is found there.
    path = on_disk(call.context, path)
    return os.path.isabs(path) and bool(getattr(call.context.installation.filesystem, name)(path))


def _absolute(_: Call, path: str) -> Value:
    return os.path.normpath(path) if path else os.curdir


def _real(call: Call, path: str) -> Value:
    if not os.path.isabs(path):
        return path or os.curdir
    return call.context.installation.filesystem.real(
        on_disk(call.context, path)
    ) or os.path.normpath(path)


def _names(context: Context, folder: str) -> list[str]:
    folder = on_disk(context, folder)
    names = list(context.installation.filesystem.entries(folder)) if os.path.isabs(folder) else []
    context.spend(1 + len(names) // _ENTRIES_PER_STEP)
    return names


def _list_folder(call: Call, folder: str) -> Value:
    if not _test("is_dir", call, folder):
        return call.context.fail("FileNotFoundError")
    return _names(call.context, folder)


def _below(context: Context, folder: str, depth: int = 0) -> list[str]:
    """A folder and those in it, at any depth."""
    found = [folder]
    for name in _names(context, folder) if depth < _MAX_GLOB_DEPTH else ():
        if context.installation.filesystem.is_dir(
            on_disk(context, inner := os.path.join(folder, name))
        ):
            found += _below(context, inner, depth + 1)
    return found


def _glob(call: Call, pattern: str) -> list[str]:
    context = call.context
    if not os.path.isabs(pattern):
        return []
    root, *parts = PurePath(on_disk(context, pattern)).parts
    found = [root]
    for part in parts:
        if part == "**":
            found = [inner for folder in found for inner in _below(context, folder)]
        elif any(mark in part for mark in "*?["):
            found = [
                os.path.join(folder, name)
                for folder in found
                for name in _names(context, folder)
                if fnmatchcase(name, part) and (name[0] != "." or part[0] == ".")
            ]
        else:
            found = [os.path.join(folder, part) for folder in found]
    return list(filter(context.installation.filesystem.real, found))


def _walk(call: Call, top: str) -> Value:
    rows = []
    for folder in _below(call.context, top) if _test("is_dir", call, top) else ():
        names = _names(call.context, folder)
        inner = [name for name in names if _test("is_dir", call, os.path.join(folder, name))]
        rows.append((folder, inner, [name for name in names if name not in inner]))
    return rows


def _read(call: Call, path: str) -> Value:
    context = call.context
    if path == _MAPPED_FILES and context.installation.python.platform == "linux":
        return "\n".join(image.file.path for image in context.importer.state.process.links)
    if not _test("is_file", call, path):
        is_in_environment = path.startswith(context.installation.python.prefix)
        return context.fail("FileNotFoundError") if is_in_environment else UNKNOWN
    filesystem, path = context.installation.filesystem, on_disk(context, path)
    try:
        is_small = filesystem.size(path) <= MAX_LENGTH
        return filesystem.read_text(path) if is_small else UNKNOWN
    except OSError:
        return UNKNOWN


def _open(call: Call, path: str) -> Value:
    text = _read(call, path) if call.get(1, "mode", "r") in ("r", "rt") else UNKNOWN
    return UNKNOWN if text is UNKNOWN else Model("file", {"text": text})


def _path_glob(prefix: str, call: Call, folder: str) -> Value:
    pattern = text_of(call.get(1, "pattern"))
    if pattern is None:
        return UNKNOWN
    return [*map(PurePath, _glob(call, os.path.join(folder, prefix + pattern)))]


def _as_path(model: Callable[[Call, str], Value], call: Call, path: str) -> Value:
    return computed(PurePath, model(call, path))


def _pure(function: Callable[..., Value], call: Call) -> Value:
    return computed(function, *call.arguments)


_OF_PATH: dict[str, Callable[[Call, str], Value]] = {
    "builtins.open": _open,
    "glob.glob": _glob,
    "glob.iglob": _glob,
    "os.access": partial(_test, "real"),
    "os.fsdecode": lambda _, path: path,
    "os.fspath": lambda _, path: path,
    "os.listdir": _list_folder,
    "os.walk": _walk,
    "os.path.abspath": _absolute,
    "os.path.exists": partial(_test, "real"),
    "os.path.expanduser": lambda _, path: UNKNOWN if path.startswith("~") else path,
    "os.path.isdir": partial(_test, "is_dir"),
    "os.path.isfile": partial(_test, "is_file"),
    "os.path.realpath": _real,
    "path.__enter__": lambda _, path: PurePath(path),
    "path.absolute": partial(_as_path, _absolute),
    "path.exists": partial(_test, "real"),
    "path.glob": partial(_path_glob, ""),
    "path.is_dir": partial(_test, "is_dir"),
    "path.is_file": partial(_test, "is_file"),
    "path.iterdir": lambda call, path: [PurePath(path, n) for n in _names(call.context, path)],
    "path.open": _open,
    "path.read_text": _read,
    "path.resolve": partial(_as_path, _real),
    "path.rglob": partial(_path_glob, "**/"),
}
MODELS: Models = {
    **{name: _of_path(model) for name, model in _OF_PATH.items()},
    **{f"os.path.{name}": partial(_pure, getattr(os.path, name)) for name in _PURE},
    "file.read": lambda call: call.get(0).attributes["text"],
    "pathlib.Path": partial(_pure, PurePath),
    "pathlib.PurePath": partial(_pure, PurePath),
}
