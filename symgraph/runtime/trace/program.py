"""Tells, before a program starts, whether the loader will trace it."""

import os
import stat
import struct
from contextlib import suppress
from typing import BinaryIO

_PT_INTERP = 3
_LONGEST_PATH = 4096


def why_untraced(path: str) -> str | None:
    """Completes "The program ...". None if it is traced, or if only running it can tell."""
    with suppress(OSError, OverflowError, ValueError, struct.error):
        status = os.stat(path)
        if (status.st_mode & stat.S_ISUID and status.st_uid != os.getuid()) or (
            status.st_mode & stat.S_ISGID and status.st_gid != os.getgid()
        ):
            return "is setuid or setgid, so the loader traces neither it nor what it starts"
        with open(path, "rb") as file:
            loader = _interpreter(file) if file.read(4) == b"\x7fELF" else None
        if loader == b"":
            return "does not ask for a loader, as it is static: only what it starts is traced"
        if loader and b"musl" in loader:
            return "uses musl's loader, which cannot trace: only glibc's can"
    return None


def _interpreter(file: BinaryIO) -> bytes:
    """PT_INTERP. The full parser takes longer to import than many commands take to run."""
    word_size, byte_order = struct.unpack("BB", file.read(2))
    order = "<" if byte_order == 1 else ">"
    header, segment = ("26xQ14xHH", "I4xQ16xQ") if word_size == 2 else ("22xI10xHH", "II8xI")
    start, step, count = struct.unpack_from(order + header, file.read(64))
    for index in range(count):
        file.seek(start + index * step)
        kind, offset, size = struct.unpack_from(order + segment, file.read(step))
        if kind == _PT_INTERP:
            file.seek(offset)
            return file.read(min(size, _LONGEST_PATH))
    return b""
