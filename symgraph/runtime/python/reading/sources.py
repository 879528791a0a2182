"""Source files by path, with their outlines cached between runs."""

import ast
import errno
import json
import os
import stat
import sys
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import cached_property, wraps
from typing import Any, TypeVar

from symgraph.binary.cache import Cache, code_stamp, fingerprint
from symgraph.environment.filesystem import FileSystem
from symgraph.environment.python import Python
from symgraph.runtime.python.finder import Finder
from symgraph.runtime.python.reading.excerpts import fold, unfold
from symgraph.runtime.python.reading.outline import (
    Outline,
    make_outline,
    mentions_load,
    name_leads,
)
from symgraph.runtime.python.reading.text import Text, statement_starts
from symgraph.runtime.python.search_path import Site
from symgraph.runtime.python.witness import Witness

MAX_SOURCE_BYTES = 16 << 20

_as_json = json.JSONEncoder(check_circular=False, separators=(",", ":")).encode

_Answer = TypeVar("_Answer")


def _kept(question: Callable[[Any, str], _Answer]) -> Callable[[Any, str], _Answer]:
    """Keeps a method's answers in the outline, so that a later run need not read the text."""

    @wraps(question)
    def ask(source: "SourceFile", subject: str) -> _Answer:
        answers: dict[str, _Answer] = source.outline.answers
        key = f"{question.__name__} {subject}"
        if key not in answers:
            answers[key] = question(source, subject)
        return answers[key]

    return ask


class SourceFile:
    """An outline, and the text behind it, which is read again only if it is needed."""

    def __init__(
        self, path: str, outline: Outline, filesystem: FileSystem, fingerprint: str | None = None
    ) -> None:
        self.path = path
        self.outline = outline
        self.fingerprint = fingerprint
        """None if the outline is not to be cached."""
        self._filesystem = filesystem
        self._parsed: dict[int, list[ast.stmt] | None] = {}

    @cached_property
    def text(self) -> Text:
        starts = self.outline.starts
        try:
            text = _read(self.path, self._filesystem)
        except OSError:
            text = ""
        if len(text) != starts[-1]:  # a file that has changed since it was outlined reads as blank
            text, self.fingerprint = " " * starts[-1], None
        return Text(text, starts)

    @cached_property
    def mentions_load(self) -> bool:
        answers = self.outline.answers
        if "mentions_load" not in answers:
            answers["mentions_load"] = mentions_load(self.text.text)
        return bool(answers["mentions_load"])

    @_kept
    def mentions(self, words: str) -> bool:
        return words in self.text.text

    @_kept
    def binders(self, name: str) -> list[int]:
        """The statements that may bind or change a name."""
        return self.text.binders.get(name, [])

    @_kept
    def definitions(self, name: str) -> list[int]:
        """Those of a name's binders that hold no import."""
        return [index for index in self.text.binders.get(name, ()) if not self.text.imports(index)]

    def parse(self, index: int) -> list[ast.stmt] | None:
        """A statement with its decorators, or None if this Python cannot parse it."""
        if index not in self._parsed:
            answers, key = self.outline.answers, f"excerpt {index}"
            if key in answers:
                self._parsed[index] = unfold(answers[key])
            else:
                line, code, body = self.text.parse(index)
                self._parsed[index] = body
                if body:
                    answers[key] = fold(line, code, body)
        return self._parsed[index]

    def leads(self, name: str) -> list[str]:
        known = self.outline.leads.get(name)
        return name_leads(self.text, self.outline, name) if known is None else known


class _Pack:
    """The outlines of one top-level package, which share an entry of the cache."""

    def __init__(self, stored: bytes | None) -> None:
        self.entries: dict[str, tuple[str, Any]] = json.loads(stored) if stored else {}
        self.opened: list[SourceFile] = []
        self.stored_size = 0
        """What the opened files' outlines came to when they were taken from `entries`."""

    def take(self, path: str, key: str | None) -> Outline | None:
        stored = self.entries.get(path)
        if stored is None or stored[0] != key:
            return None
        outline = Outline(*stored[1])
        self.stored_size += outline.size
        return outline

    def update(self) -> bool:
        """Take in what has been learnt of the opened files, and say whether there was anything."""
        if sum(source.outline.size for source in self.opened) == self.stored_size:
            return False
        for source in self.opened:
            if source.fingerprint:
                self.entries[source.path] = (source.fingerprint, source.outline)
            else:
                self.entries.pop(source.path, None)
        return True


class Sources:
    """The model's only way to the disk. It finds and outlines each file once."""

    def __init__(self, filesystem: FileSystem, cache: Cache) -> None:
        self.filesystem = Witness(filesystem)
        self.cache = cache
        self._finders: dict[str, Finder] = {}
        self.stamp = f"{code_stamp(__file__)}:{sys.hexversion}"
        self._files: dict[tuple[str, bool], SourceFile] = {}
        self._refused: dict[str, str | None] = {}
        self._packs: dict[str, _Pack] = {}

    def finder(self, python: Python, site: Site) -> Finder:
        """Reading ahead nearly always has the one that the interpreter will want."""
        key = f"{python.extension_suffixes}{python.library_folders}{site}"
        if key not in self._finders:
            places = site.search_path, site.editable_folders
            self._finders[key] = Finder(python, self.filesystem, *places)
        return self._finders[key]

    def open(self, path: str, name: str, standard: bool) -> SourceFile:
        """The source of the module `name`. Raises OSError if it cannot be read."""
        if (path, standard) not in self._files:
            pack = self._pack(path, name, standard)
            source = self._files[path, standard] = self._outlined(path, standard, pack)
            del self._refused[path]
            if source.fingerprint:
                pack.opened.append(source)
        return self._files[path, standard]

    def script(self, path: str, code: str) -> SourceFile:
        """Code that is not a module's, such as that of a `.pth` file."""
        text = Text(code, statement_starts(code))
        source = SourceFile(path, make_outline(text, imports_only=False), self.filesystem)
        source.text = text
        return source

    def is_cached(self, path: str, name: str) -> bool:
        """Whether the cache has outlines from the package of this module."""
        return bool(self._pack(path, name, standard=False).entries)

    def fingerprints(self) -> dict[str, str | None]:
        """Of every file asked for. None for one that is too fresh, or that failed to be read."""
        return {
            path: source.fingerprint for (path, _), source in self._files.items()
        } | self._refused

    def are_unchanged(self, fingerprints: Mapping[str, str]) -> bool:
        with suppress(OSError):
            return all(
                fingerprint(os.stat(_on_disk(path, self.filesystem))) == earlier
                for path, earlier in fingerprints.items()
            )
        return False

    def save(self) -> None:
        for key, pack in self._packs.items():
            if pack.update():
                self.cache.put(key, _as_json(pack.entries).encode())

    def _outlined(self, path: str, standard: bool, pack: _Pack) -> SourceFile:
        self._refused[path] = None  # until it is read, since an error in reading may pass
        try:
            status = os.stat(_on_disk(path, self.filesystem))
        except (OSError, ValueError) as error:
            cause = self.filesystem.resolve(path)
            if isinstance(cause, str):
                raise
            del self._refused[path]  # the witness now vouches for that
            raise OSError(cause, os.strerror(cause)) from error
        key = fingerprint(status)
        if reason := _objection(status):
            self._refused[path] = key
            raise OSError(errno.EINVAL, reason)
        if outline := pack.take(path, key):
            return SourceFile(path, outline, self.filesystem, key)
        code = _read(path, self.filesystem)
        text = Text(code, statement_starts(code))
        source = SourceFile(path, make_outline(text, imports_only=standard), self.filesystem, key)
        if source.outline.leads:  # then more is likely to be asked of it
            source.text = text
        return source

    def _pack(self, path: str, name: str, standard: bool) -> _Pack:
        levels = name.count(".") + path.endswith("__init__.py") + standard
        key = f"python:{self.stamp}:{standard}:{path.rsplit(os.sep, levels)[0]}"
        if key not in self._packs:
            self._packs[key] = _Pack(self.cache.get(key))
        return self._packs[key]


def absolute_name(name: str, package: str) -> str:
    """Resolve the leading dots of a name that a module of `package` uses."""
    if not name.startswith("."):
        return name
    rest = name.lstrip(".")
    base = package.rsplit(".", len(name) - len(rest) - 1)[0]
    return f"{base}.{rest}" if rest and base else base or rest


def _objection(status: os.stat_result) -> str | None:
    if not stat.S_ISREG(status.st_mode):
        return "not a regular file"
    return (
        f"larger than {MAX_SOURCE_BYTES >> 20} MiB" if status.st_size > MAX_SOURCE_BYTES else None
    )


def _on_disk(path: str, filesystem: FileSystem) -> str:
    return filesystem.stored_at(filesystem.real(path) or path)


def _read(path: str, filesystem: FileSystem) -> str:
    with open(_on_disk(path, filesystem), "rb", buffering=0) as file:
        text = file.readall().decode("utf-8", "surrogateescape").removeprefix("\ufeff")
    return text.replace("\r\n", "\n") if "\r" in text else text
