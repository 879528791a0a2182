"""Paths and files: `os.path`, `glob`, `pathlib` and `open`, over the scanned disk."""

import os
import re
from collections.abc import Callable
from fnmatch import fnmatchcase

from symgraph.environment.filesystem import is_under
from symgraph.python.interpreter import calls, objects, operators
from symgraph.python.interpreter.evaluator import Evaluator
from symgraph.python.interpreter.models import ModelCall, model
from symgraph.python.library.wrappers import slot
from symgraph.python.values import MAX_TEXT, PATH, UNBOUND, UNKNOWN, Instance, Value

_MAX_PATH = 4096
_MAX_PATTERN = 200
_MAX_DEPTH = 12
_MAPPED_FILES = "/proc/self/maps"
# These folders describe symgraph's own process, not the modelled one.
_KERNEL_FOLDERS = ("/proc", "/sys", "/dev")
_FILE = "io.TextIOWrapper"
_PathModel = Callable[[ModelCall, str], Value]


def path_text(evaluator: Evaluator, value: Value) -> str | None:
    """`os.fspath(value)`, if it is known."""
    if type(value) is Instance:
        method = objects.special(evaluator, value, "__fspath__")
        value = UNKNOWN if method is UNBOUND else calls.call(evaluator, method, [])
    value = value.decode(errors="replace") if isinstance(value, bytes) else value
    return value if isinstance(value, str) and len(value) <= _MAX_PATH else None


def on_disk(evaluator: Evaluator, path: str) -> str:
    """Where a path that the code has made lies on this machine."""
    installation = evaluator.installation
    return installation.filesystem.locate(
        path.replace("\\", os.sep) if installation.is_windows else path
    )


def new_path(evaluator: Evaluator, text: Value) -> Value:
    if not isinstance(text, str):
        return UNKNOWN
    parts = [part for part in text.split(os.sep) if part not in ("", os.curdir)]
    text = os.sep * text.startswith(os.sep) + os.sep.join(parts) or os.curdir
    return Instance(evaluator.owner, PATH, {"<text>": text})


def _path_model(
    owner: str, names: str, is_property: bool = False
) -> Callable[[_PathModel], _PathModel]:
    """Register a model whose first argument is a path. It returns UNKNOWN if that is unknown."""

    def enter(function: _PathModel) -> _PathModel:
        def checked(call: ModelCall) -> Value:
            path = path_text(call.evaluator, call.get(0))
            if path is None:
                return call.evaluator.fail("TypeError") if call.get(0) is None else UNKNOWN
            call.evaluator.spend(len(path) >> 6)
            return function(call, path)

        for each in owner.split() or [""]:
            model(each, names, is_property)(checked)
        return function

    return enter


def _path_or_text(call: ModelCall, text: Value) -> Value:
    """`text` as a Path if a pathlib method was called, or else as a string."""
    return new_path(call.evaluator, text) if call.name.startswith("pathlib") else text


@model(PATH.name, "__fspath__ __str__ as_posix")
def _text(call: ModelCall) -> Value:
    return slot(call, "<text>")


@model("os.path", "join")
@model("pathlib", "Path")
@model(PATH.name, "joinpath __truediv__ __rtruediv__")
def _join(call: ModelCall) -> Value:
    texts = [path_text(call.evaluator, each) for each in call.arguments]
    known = [text for text in texts if text is not None]
    if not known or len(known) < len(texts) or len(known) > 100:
        return UNKNOWN
    return _path_or_text(call, os.path.join(*(known[::-1] if "__rtruediv" in call.name else known)))


@_path_model("os.path", "dirname basename split splitext normpath normcase isabs")
def _pure(call: ModelCall, path: str) -> Value:
    result = getattr(os.path, call.name.rpartition(".")[2])(path)
    return call.evaluator.sequence("tuple", result) if isinstance(result, tuple) else result


@_path_model(PATH.name, "name stem suffix suffixes parent parents parts", is_property=True)
def _part(call: ModelCall, path: str) -> Value:
    evaluator, (folder, name) = call.evaluator, os.path.split(path)
    match call.name.rpartition(".")[2]:
        case "parent":
            return new_path(evaluator, folder)
        case "parents":
            parts = path.split(os.sep)
            evaluator.spend(len(parts) ** 2 >> 3)
            folders = (os.sep.join(parts[:n]) or os.sep for n in range(len(parts) - 1, 0, -1))
            return evaluator.sequence("tuple", [new_path(evaluator, each) for each in folders])
        case "parts":
            return evaluator.sequence("tuple", [part or os.sep for part in path.split(os.sep)])
        case "suffixes":
            return evaluator.sequence(
                "list", [f".{end}" for end in name.lstrip(".").split(".")[1:]]
            )
        case wanted:
            return name if wanted == "name" else os.path.splitext(name)[wanted == "suffix"]


@_path_model(PATH.name, "with_name with_suffix")
def _renamed(call: ModelCall, path: str) -> Value:
    is_name = call.name.endswith("name")
    start = os.path.join(os.path.dirname(path), "") if is_name else os.path.splitext(path)[0]
    return new_path(call.evaluator, operators.joined(call.evaluator, [start, call.get(1)]))


@_path_model(PATH.name, "__eq__")
def _is_equal(call: ModelCall, path: str) -> Value:
    return type(call.get(1)) is Instance and path == path_text(call.evaluator, call.get(1))


@_path_model("os", "fspath")
@_path_model("os.path", "expanduser expandvars")
@_path_model(PATH.name, "expanduser __enter__")
def _unchanged_path(call: ModelCall, path: str) -> Value:
    is_expanded = "expand" in call.name and (path.startswith("~") or "$" in path)
    return UNKNOWN if is_expanded else _path_or_text(call, path)


def _real(evaluator: Evaluator, path: str) -> Value:
    """The real path, or None if it is missing. A relative path counts as missing."""
    if evaluator.has_changed_folder and not os.path.isabs(path):
        return UNKNOWN
    path = on_disk(evaluator, path)
    real = evaluator.surroundings.real(path) if os.path.isabs(path) else None
    places = (os.path.normpath(path), real or path)
    return UNKNOWN if any(is_under(p, f) for p in places for f in _KERNEL_FOLDERS) else real


@_path_model("os.path", "abspath realpath")
@_path_model(PATH.name, "absolute resolve")
def _absolute(call: ModelCall, path: str) -> Value:
    if call.evaluator.has_changed_folder and not os.path.isabs(path):
        return UNKNOWN
    real = _real(call.evaluator, path) if call.name.endswith(("realpath", "resolve")) else None
    return _path_or_text(call, real or os.path.normpath(path))


@_path_model("os", "access")
@_path_model("os.path", "exists lexists isdir isfile")
@_path_model(PATH.name, "exists is_dir is_file")
def _exists(call: ModelCall, path: str) -> Value:
    real, disk = _real(call.evaluator, path), call.evaluator.surroundings
    if not isinstance(real, str):
        return real or False
    if call.name.endswith(("dir", "file")):
        return disk.is_dir(real) if call.name.endswith("dir") else disk.is_file(real)
    return True


def names_in(evaluator: Evaluator, folder: str, start: str = "") -> list[str]:
    real = _real(evaluator, folder)
    names = evaluator.surroundings.names_in(real, start) if isinstance(real, str) else []
    evaluator.spend(5 + len(names) // 4)
    return names


def _is_folder(evaluator: Evaluator, path: str) -> bool:
    evaluator.spend(2)
    real = _real(evaluator, path)
    return isinstance(real, str) and evaluator.surroundings.is_dir(real)


@_path_model("os", "listdir")
@_path_model(PATH.name, "iterdir")
def _list_folder(call: ModelCall, folder: str) -> Value:
    evaluator = call.evaluator
    if not _is_folder(evaluator, folder):
        return evaluator.fail("FileNotFoundError")
    start = folder if call.name.endswith("iterdir") else ""
    names = names_in(evaluator, folder)
    return evaluator.sequence(
        "list", [_path_or_text(call, os.path.join(start, name)) for name in names]
    )


def _folders_under(evaluator: Evaluator, top: str) -> list[str]:
    """`top` and all the folders under it."""
    found = [top] * _is_folder(evaluator, top)
    for folder in found:
        inner = (os.path.join(folder, name) for name in names_in(evaluator, folder))
        if folder.count(os.sep) - top.count(os.sep) < _MAX_DEPTH:
            found += [path for path in inner if _is_folder(evaluator, path)]
    return found


def _matches(evaluator: Evaluator, name: str, pattern: str) -> bool:
    evaluator.spend(len(name) * len(pattern) >> 10)
    return fnmatchcase(name, pattern)


@model("fnmatch", "fnmatch fnmatchcase")
def _match(call: ModelCall) -> Value:
    name, pattern = (path_text(call.evaluator, call.get(index)) for index in (0, 1))
    is_known = name is not None and pattern is not None and len(pattern) <= _MAX_PATTERN
    call.evaluator.spend(50)
    return _matches(call.evaluator, name or "", pattern or "") if is_known else UNKNOWN


@_path_model("glob", "glob iglob")
@_path_model(PATH.name, "glob rglob")
def _glob(call: ModelCall, pattern: str) -> Value:
    evaluator = call.evaluator
    if call.name.startswith("pathlib"):
        if (rest := path_text(evaluator, call.get(1, "pattern"))) is None:
            return UNKNOWN
        pattern = os.path.join(pattern, "**" * call.name.endswith("rglob"), rest)
    root, *parts = on_disk(evaluator, pattern).split(os.sep)
    if any(len(part) > _MAX_PATTERN for part in parts) or call.keywords.get("root_dir"):
        return UNKNOWN
    evaluator.spend(50)
    found = [root + os.sep] * os.path.isabs(pattern)
    for part in filter(None, parts):
        if part == "**":
            found = [inner for folder in found for inner in _folders_under(evaluator, folder)]
        elif any(mark in part for mark in "*?["):
            found = [
                os.path.join(folder, name)
                for folder in found
                for name in names_in(evaluator, folder, re.split(r"[*?[]", part)[0])
                if _matches(evaluator, name, part) and (name[0] != "." or part[0] == ".")
            ]
        else:
            evaluator.spend(len(found))
            found = [os.path.join(folder, part) for folder in found]
    present = [path for path in found if isinstance(_real(evaluator, path), str)]
    return evaluator.sequence("list", [_path_or_text(call, path) for path in present])


@_path_model("os", "walk")
def _walk(call: ModelCall, top: str) -> Value:
    evaluator, rows = call.evaluator, []
    for folder in _folders_under(evaluator, top):
        names = names_in(evaluator, folder)
        inner = [name for name in names if _is_folder(evaluator, os.path.join(folder, name))]
        lists = (evaluator.sequence("list", each) for each in (inner, sorted({*names} - {*inner})))
        rows.append(evaluator.sequence("tuple", (folder, *lists)))
    return evaluator.sequence("list", rows)


@_path_model(PATH.name, "read_text")
def read_text(call: ModelCall, path: str) -> Value:
    """Read only the environment's own files, so that no other file's text reaches a report."""
    evaluator, installation = call.evaluator, call.evaluator.installation
    python, filesystem = installation.python, installation.filesystem
    if path == _MAPPED_FILES and python.platform == "linux":
        evaluator.trace.is_reusable = False
        return "\n".join(evaluator.importer.log.loader.loaded_files())
    real = _real(evaluator, path)
    homes = (
        python.prefix,
        *installation.finder.search_path,
        *installation.site.editable_folders.values(),
    )
    place = real if isinstance(real, str) else os.path.normpath(path)
    if not any(is_under(place, evaluator.surroundings.real(home) or home) for home in homes):
        return UNKNOWN
    if isinstance(real, str):
        evaluator.surroundings.version_of(real)
    try:
        if not isinstance(real, str) or filesystem.size(real) > MAX_TEXT:
            return UNKNOWN if real else evaluator.fail("FileNotFoundError")
        evaluator.spend(20 + (filesystem.size(real) >> 8))
        return filesystem.read_text(real)
    except OSError:
        return UNKNOWN


@_path_model("", "open")
@_path_model(PATH.name, "open")
def _open(call: ModelCall, path: str) -> Value:
    mode = call.get(1, "mode", "r")
    text = read_text(call, path) if mode in ("r", "rt", "rb") else UNKNOWN
    if not isinstance(text, str):
        return calls.call(call.evaluator, UNKNOWN, [])
    return call.evaluator.instance(
        _FILE, text=text.encode(errors="replace") if mode == "rb" else text
    )


@model(_FILE, "read __enter__ readlines __iter__")
def _read(call: ModelCall) -> Value:
    text = slot(call, "text")
    if call.name.endswith(("read", "__enter__")):
        return text if call.name.endswith("read") else call.get(0)
    return (
        call.evaluator.sequence("list", text.splitlines(True)) if isinstance(text, str) else UNKNOWN
    )
