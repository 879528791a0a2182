"""Notes all that the model asks of the disk, so that a later run can tell if anything differs."""

import os
from collections.abc import Mapping
from typing import Any

import xxhash

from symgraph.environment.filesystem import FileSystem

Testimony = dict[str, dict[str, Any]]
"""For each method of `FileSystem`, what it gave for each path, or a hash of that."""


class Witness(FileSystem):
    """Passes every question on to another `FileSystem`."""

    def __init__(self, disk: FileSystem) -> None:
        super().__init__(disk.sysroot)
        self._disk = disk
        self.testimony: Testimony = {}

    def confirms(self, testimony: Testimony) -> bool:
        """Ask each question again, and say whether all the answers are the same."""
        # Contents come last, so that a file that has grown huge is not read.
        methods = sorted(testimony, key=lambda method: method == "read_bytes")
        return all(
            self._answer(method, path) == earlier
            for method in methods
            for path, earlier in testimony[method].items()
        )

    def stored_at(self, path: str) -> str:
        return self._disk.stored_at(path)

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
        answers = self.testimony.setdefault(method, {})
        if path not in answers:
            answers[path] = self._answer(method, path)
        return self._disk

    def _answer(self, method: str, path: str) -> Any:
        try:
            answer = getattr(self._disk, method)(path)
        except OSError as error:
            return [error.errno]
        if isinstance(answer, Mapping):
            answer = os.fsencode("/".join(answer)) + bytes(map(_kind, answer.values()))
        return xxhash.xxh3_64_intdigest(answer) if isinstance(answer, bytes) else answer


def _kind(entry: os.DirEntry[str]) -> int:
    return ord(
        "l" if entry.is_symlink() else "f" if entry.is_file() else "d" if entry.is_dir() else "?"
    )
