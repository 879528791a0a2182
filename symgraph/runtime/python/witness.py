"""Notes all that the model asks of the disk, so that a later run can tell if anything differs."""

import os
from collections.abc import Mapping
from typing import Any

import xxhash

from symgraph.environment.filesystem import FileSystem

Testimony = dict[str, dict[str, Any]]
"""For each method of `FileSystem`, the gist of what it gave for each path."""


class Witness(FileSystem):
    """Passes every question on to another `FileSystem`."""

    def __init__(self, disk: FileSystem) -> None:
        super().__init__(disk.sysroot)
        self._disk = disk
        self.testimony: Testimony = {}

    def confirms(self, testimony: Testimony) -> bool:
        """Ask each question again, and say whether all the answers are the same."""
        return all(
            self._gist(method, path) == gist
            for method, gists in testimony.items()
            for path, gist in gists.items()
        )

    def locate(self, path: str) -> str:
        return self._noted("locate", path).locate(path)

    def resolve(self, path: str) -> str | int:
        return self._noted("resolve", path).resolve(path)

    def is_dir(self, path: str) -> bool:
        return self._noted("is_dir", path).is_dir(path)

    def is_file(self, path: str) -> bool:
        return self._noted("is_file", path).is_file(path)

    def size(self, path: str) -> int:
        return self._noted("size", path).size(path)

    def entries(self, folder: str) -> Mapping[str, os.DirEntry[str]]:
        return self._noted("entries", folder).entries(folder)

    def read_bytes(self, path: str) -> bytes:
        return self._noted("read_bytes", path).read_bytes(path)

    def _noted(self, method: str, path: str) -> FileSystem:
        gists = self.testimony.setdefault(method, {})
        if path not in gists:
            gists[path] = self._gist(method, path)
        return self._disk

    def _gist(self, method: str, path: str) -> Any:
        try:
            answer = getattr(self._disk, method)(path)
        except OSError as error:
            return [error.errno]
        if isinstance(answer, Mapping):
            kinds = [(entry.is_symlink() or 2 * entry.is_dir()) for entry in answer.values()]
            answer = os.fsencode("/".join(answer)) + bytes(kinds)
        return xxhash.xxh3_64_intdigest(answer) if isinstance(answer, bytes) else answer
