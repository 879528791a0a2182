"""Keeps the files of an untrusted archive, under numbers and never under their own names.

So no name and no link can make it write outside its folder.
"""

import os
import posixpath
import sys
import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from symgraph.environment.archives import unpack as limits
from symgraph.environment.archives.refusal import RefusedError

if sys.version_info >= (3, 14):
    from compression.zstd import ZstdError
else:
    from backports.zstd import ZstdError

CHUNK_BYTES = 1 << 20
_DAMAGE = (
    *(zipfile.BadZipFile, tarfile.TarError, zlib.error, ZstdError),
    *(OSError, EOFError, RuntimeError, ValueError),
)


class Storage:
    def __init__(self, folder: Path) -> None:
        self.folder = str(folder)
        self.packed_bytes = 0
        """The size of the archive. Of a stream, as much as has come."""
        self._bytes = self._members = self._stored = 0

    def count(self, members: int, size: int) -> None:
        """Call it before writing, so that an archive past a limit is refused at once."""
        self._members += members
        self._bytes += size
        grown = max(limits.ALWAYS_ALLOWED, limits.MAX_GROWTH * self.packed_bytes)
        if self._members > limits.MAX_MEMBERS:
            raise RefusedError(f"has more than the limit of {limits.MAX_MEMBERS:,} members")
        if self._bytes > (limit := min(limits.MAX_BYTES, grown)):
            raise RefusedError(f"unpacks to more than its limit of {limit:,} bytes")

    def add_file(self, source: IO[bytes], is_executable: bool) -> str:
        path, mode = self._next(), 0o700 if is_executable else 0o600
        with open(path, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            while chunk := source.read(CHUNK_BYTES):
                file.write(chunk)
        return path

    def add_link(self, target: str) -> str:
        """`FileSystem` reads its text. The operating system is never asked to follow it."""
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
    if len(parts) > limits.MAX_DEPTH:
        raise RefusedError(f"has a path deeper than the limit of {limits.MAX_DEPTH} folders")
    return posixpath.normpath("/" + name.lstrip("/"))


@contextmanager
def refusing(name: str) -> Iterator[None]:
    """Give every refusal the archive's name, and make one of any damage."""
    try:
        yield
    except RefusedError as error:
        raise RefusedError(f"{name}: {error}") from error
    except _DAMAGE as error:
        cause = error.strerror if isinstance(error, OSError) and error.strerror else error
        raise RefusedError(f"{name}: cannot be unpacked: {cause}") from error
