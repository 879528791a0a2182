"""Source files by path, with their outlines cached between runs."""

import errno
import json
import os
import stat
from functools import cached_property
from pathlib import Path
from typing import Any

from symgraph.binary.cache import Cache, code_stamp, fingerprint
from symgraph.environment.filesystem import FileSystem
from symgraph.runtime.python.reading.outline import Outline, make_outline, mentions_load, name_leads
from symgraph.runtime.python.reading.text import Text, statement_starts

MAX_SOURCE_BYTES = 16 << 20


class SourceFile:
    """An outline, and the text behind it, which is read again only if it is needed."""

    def __init__(self, path: str, outline: Outline, filesystem: FileSystem) -> None:
        self.path = path
        self.outline = outline
        self._filesystem = filesystem

    @cached_property
    def text(self) -> Text:
        starts = self.outline.starts
        try:
            text = _read(self.path, self._filesystem)
        except OSError:
            text = ""
        # A file that has changed since it was outlined reads as blank.
        return Text(text if len(text) == starts[-1] else " " * starts[-1], starts)

    @cached_property
    def mentions_load(self) -> bool:
        return mentions_load(self.text.text)

    def leads(self, name: str) -> list[str]:
        known = self.outline.leads.get(name)
        return name_leads(self.text, self.outline, name) if known is None else known


class _Pack:
    """The outlines of one top-level package, which share an entry of the cache."""

    def __init__(self, stored: bytes | None) -> None:
        self.entries: dict[str, tuple[str, Any]] = json.loads(stored) if stored else {}
        self.has_new_files = False
        self._stored_leads = self._count_leads()

    def has_grown(self) -> bool:
        return self.has_new_files or self._count_leads() != self._stored_leads

    def _count_leads(self) -> int:
        return sum(len(outline[-1]) for _, outline in self.entries.values())


class Sources:
    """Outlines each file once."""

    def __init__(self, filesystem: FileSystem, cache: Cache) -> None:
        self._filesystem = filesystem
        self._cache = cache
        self._stamp = code_stamp(Path(__file__).parent)
        self._files: dict[str, SourceFile] = {}
        self._packs: dict[str, _Pack] = {}

    def open(self, path: str, name: str, standard: bool) -> SourceFile:
        """The source of the module `name`. Raises OSError if it cannot be read."""
        if path not in self._files:
            status = os.stat(_on_disk(path, self._filesystem))
            if not stat.S_ISREG(status.st_mode):
                raise OSError(errno.EINVAL, "not a regular file")
            if status.st_size > MAX_SOURCE_BYTES:
                raise OSError(errno.EFBIG, f"larger than {MAX_SOURCE_BYTES >> 20} MiB")
            pack, key = self._pack(path, name, standard), fingerprint(status)
            stored = pack.entries.get(path)
            if stored and stored[0] == key:
                outline = Outline(*stored[1])
            else:
                text = _read(path, self._filesystem)
                outline = make_outline(Text(text, statement_starts(text)), imports_only=standard)
                if key:
                    pack.entries[path], pack.has_new_files = (key, outline), True
            self._files[path] = SourceFile(path, outline, self._filesystem)
        return self._files[path]

    def script(self, path: str, code: str) -> SourceFile:
        """Code that is not a module's, such as that of a `.pth` file."""
        text = Text(code, statement_starts(code))
        source = SourceFile(path, make_outline(text, imports_only=False), self._filesystem)
        source.text = text
        return source

    def save(self) -> None:
        for key, pack in self._packs.items():
            if pack.has_grown():
                self._cache.put(key, json.dumps(pack.entries, separators=(",", ":")).encode())

    def _pack(self, path: str, name: str, standard: bool) -> _Pack:
        levels = name.count(".") + path.endswith("__init__.py") + standard
        key = f"python:{self._stamp}:{standard}:{path.rsplit(os.sep, levels)[0]}"
        if key not in self._packs:
            self._packs[key] = _Pack(self._cache.get(key))
        return self._packs[key]


def absolute_name(name: str, package: str) -> str:
    """Resolve the leading dots of a name that a module of `package` uses."""
    if not name.startswith("."):
        return name
    rest = name.lstrip(".")
    base = package.rsplit(".", len(name) - len(rest) - 1)[0]
    return f"{base}.{rest}" if rest and base else base or rest


def _on_disk(path: str, filesystem: FileSystem) -> str:
    """Only under a sysroot do links need following by hand, which is slow."""
    return (filesystem.sysroot and filesystem.real(path)) or path


def _read(path: str, filesystem: FileSystem) -> str:
    with open(_on_disk(path, filesystem), "rb", buffering=0) as file:
        text = file.readall().decode("utf-8-sig", "surrogateescape")
    return text.replace("\r\n", "\n") if "\r" in text else text
