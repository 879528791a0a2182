"""Stores the files of an untrusted archive under numbers, never under their own names.

So no name and no link can make it write outside its folder.
"""

import os
import posixpath
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from symgraph.environment.archives.refusal import RefusedError
from symgraph.environment.archives.unpack import CHUNK_BYTES, MAX_DEPTH, Quota, refusing_damage


class Storage(Quota):
    def __init__(self, folder: Path) -> None:
        super().__init__()
        self.folder = str(folder)
        self._stored = 0

    def add_file(self, source: IO[bytes], is_executable: bool) -> str:
        path, mode = self._next(), 0o700 if is_executable else 0o600
        with open(path, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            while chunk := source.read(CHUNK_BYTES):
                file.write(chunk)
        return path

    def add_link(self, target: str) -> str:
        """Store a link. Only `FileSystem` reads it; the operating system never follows it."""
        os.symlink(target, path := self._next())
        return path

    def _next(self) -> str:
        self._stored += 1
        return os.path.join(self.folder, str(self._stored))


def inside_path(name: str) -> str:
    """A member's name as an absolute path. In an image, a leading slash is the image's own root."""
    parts = name.split("/")
    if ".." in parts:
        raise RefusedError(f"has a path that leads out of it: {name}")
    if len(parts) > MAX_DEPTH:
        raise RefusedError(f"has a path deeper than the limit of {MAX_DEPTH} folders")
    return posixpath.normpath("/" + name.lstrip("/"))


@contextmanager
def refusing(name: str) -> Iterator[None]:
    """Turn errors from a corrupt archive into `RefusedError`, and add the archive's name."""
    try:
        with refusing_damage():
            yield
    except RefusedError as error:
        raise RefusedError(f"{name}: {error}") from error
