"""Reads an untrusted tar stream in bounded memory.

tarfile reads a long name, a pax header or a sparse map whole, at whatever size the header claims,
before its caller sees the member. So the limit is put on the stream beneath it.
"""

import tarfile
from collections.abc import Iterator
from io import BufferedIOBase
from typing import IO, cast

from symgraph.environment.archives.refusal import RefusedError

MAX_HEADER_BYTES = 64 << 10
MAX_PAX_FIELDS = 100
MAX_SKIPPED_BYTES = 256 << 20
"""The limit on data that the caller skips, which the caller's own limit does not count."""


def tar_members(stream: BufferedIOBase) -> Iterator[tuple[tarfile.TarInfo, IO[bytes] | None]]:
    """Each member of an uncompressed stream. A file can be read only until the next is taken."""
    limited, skipped = _LimitedStream(stream), 0
    with tarfile.open(fileobj=cast(IO[bytes], limited), mode="r|", encoding="utf-8") as tar:
        while member := tar.next():
            # Global fields pile up, and each later member gets a copy.
            if len(member.pax_headers) > MAX_PAX_FIELDS:
                raise RefusedError(f"has a header past the limit of {MAX_PAX_FIELDS} fields")
            limited.bytes_left = MAX_HEADER_BYTES + max(member.size, 0)
            yield member, tar.extractfile(member) if member.isfile() else None
            unread = max(tar.offset - limited.position, 0)
            if (skipped := skipped + unread) > MAX_SKIPPED_BYTES:
                raise RefusedError(f"has more than {MAX_SKIPPED_BYTES >> 20} MiB of unused data")
            limited.bytes_left = MAX_HEADER_BYTES + unread
            vars(tar)["members"].clear()  # tarfile would keep every header


class _LimitedStream:
    def __init__(self, stream: BufferedIOBase) -> None:
        self._stream = stream
        self.bytes_left = MAX_HEADER_BYTES
        self.position = 0

    def read(self, size: int) -> bytes:
        self.bytes_left -= size
        if self.bytes_left < 0:
            raise RefusedError(f"has a header past the limit of {MAX_HEADER_BYTES:,} bytes")
        data = self._stream.read(size)
        self.position += len(data)
        return data
