"""ld.so.cache: the table from SONAME to path that ldconfig writes."""

import posixpath
import re
import struct
from collections.abc import Iterator

from symgraph.binary.symbols import decode

_MAGIC = b"glibc-ld.so.cache1.1"
_OLD_MAGIC = b"ld.so-1.7.0"
_HEADER_SIZE = 48
_ENTRY_SIZE = 24
_LONGEST_PATH = 4096
_LEADING_ZEROS = re.compile(r"(?<!\d)0+(?=\d)")


class LibraryCache:
    """The cache entries that one loader would use. A damaged cache gives its readable ones."""

    def __init__(
        self, data: bytes, flags: int, subfolders: tuple[str, ...], little_endian: bool = True
    ) -> None:
        best: dict[str, tuple[int, str]] = {}
        for name, path, capabilities in _entries(data, flags, "<" if little_endian else ">"):
            rank = _rank(path, subfolders) if capabilities else len(subfolders)
            key = _key(name)
            if rank is not None and (key not in best or rank < best[key][0]):
                best[key] = rank, path
        self._paths = {key: path for key, (_, path) in best.items()}

    def __len__(self) -> int:
        return len(self._paths)

    def get(self, name: str) -> str | None:
        return self._paths.get(_key(name))


def _key(name: str) -> str:
    """The loader compares runs of digits as numbers."""
    return _LEADING_ZEROS.sub("", name)


def _rank(path: str, subfolders: tuple[str, ...]) -> int | None:
    """The priority of a hwcap entry, read from its folder. None if it is not for our CPU."""
    folder = posixpath.dirname(path) + "/"
    return next((rank for rank, sub in enumerate(subfolders) if folder.endswith("/" + sub)), None)


def _entries(data: bytes, wanted_flags: int, order: str) -> Iterator[tuple[str, str, int]]:
    if data.startswith(_OLD_MAGIC) and len(data) >= 16:
        (old_count,) = struct.unpack_from(order + "I", data, 12)
        data = data[(16 + 12 * old_count + 7) // 8 * 8 :]
    if not data.startswith(_MAGIC) or len(data) < _HEADER_SIZE:
        return
    (count,) = struct.unpack_from(order + "I", data, 20)
    end = _HEADER_SIZE + count * _ENTRY_SIZE
    if end > len(data):
        return
    for flags, name, path, _, hwcap in struct.iter_unpack(order + "iIIIQ", data[_HEADER_SIZE:end]):
        if flags == wanted_flags and (text := _string(data, path)):
            yield _string(data, name), text, hwcap


def _string(data: bytes, start: int) -> str:
    end = data.find(0, start, start + _LONGEST_PATH)
    return decode(data[start:end]) if end >= 0 else ""
