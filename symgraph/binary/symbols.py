"""Symbol tables, held as columns.

An ordinary environment has 800,000 symbols, too many for an object each. A table keeps the file's
own string block and a few numpy arrays, and names are compared by a 64-bit hash.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from enum import IntFlag
from functools import cached_property, lru_cache
from typing import Any, NamedTuple, Self

import numpy as np
import xxhash
from numpy.typing import NDArray

Rows = NDArray[np.intp]
Mask = NDArray[np.bool_]


class Trait(IntFlag):
    """What a loader needs to know of a symbol beside its name."""

    WEAK = 1 << 0
    UNIQUE = 1 << 1
    """STB_GNU_UNIQUE: one definition for the whole process."""
    PROTECTED = 1 << 2
    DATA = 1 << 3
    """A variable, not a function."""
    INDIRECT = 1 << 4
    """STT_GNU_IFUNC."""

    # Of exports.
    HIDDEN_VERSION = 1 << 5
    """`name@V` and not `name@@V`."""
    BASE_VERSION = 1 << 6
    """Version index 0, 1 or 2, which an unversioned reference prefers."""
    STUB = 1 << 7
    """A program's canonical PLT entry: undefined, yet the function's address."""
    CONSTANT = 1 << 15
    """A variable that lies in read-only memory."""

    # Of imports.
    OWN = 1 << 8
    """The file defines it too, but another file's definition may come first."""
    LAZY = 1 << 9
    """Bound at the first call when the file is loaded lazily."""
    SKIPS_STUBS = 1 << 10
    """A call or a thread-local reference, which a STUB cannot satisfy."""
    COPY = 1 << 11
    STATIC_TLS = 1 << 12
    """An initial-exec reference: the definer's thread-local block must be in static space."""
    TLS_DESCRIPTOR = 1 << 13
    THROUGH_GOT = 1 << 14
    """GLOB_DAT, which musl can put off in a lazy load."""


class SymbolRow(NamedTuple):
    """One row, for readers that build a table symbol by symbol."""

    name: str
    traits: Trait = Trait(0)
    size: int = 0
    version: str = ""
    library: str = ""


@dataclass(frozen=True, eq=False)
class SymbolTable:
    """A file's exports, sorted by key, or its imports, in the order that the loader meets them."""

    strings: bytes
    """NUL-terminated names."""
    labels: tuple[str, ...]
    """The strings that `versions` and `libraries` index. Label 0 is empty, and means none."""
    keys: NDArray[np.uint64]
    offsets: NDArray[np.uint32]
    traits: NDArray[np.uint16]
    sizes: NDArray[np.uint32]
    versions: NDArray[np.uint32]
    libraries: NDArray[np.uint32]
    """For an import, the library that it names. For an export, where it is forwarded to."""

    @classmethod
    def of(cls, entries: Iterable[SymbolRow]) -> Self:
        """A table with these rows, in this order."""
        rows = list(entries)
        names = [encode(row.name) for row in rows]
        texts = ["", *(row.version for row in rows), *(row.library for row in rows)]
        labels = {label: index for index, label in enumerate(dict.fromkeys(texts))}
        return cls(
            strings=b"".join(name + b"\0" for name in names),
            labels=tuple(labels),
            keys=keys_of(names),
            offsets=np.cumsum([0, *(len(name) + 1 for name in names)], dtype=np.uint32)[:-1],
            traits=np.array([row.traits for row in rows], np.uint16),
            sizes=np.array([row.size for row in rows], np.uint32),
            versions=np.array([labels[row.version] for row in rows], np.uint32),
            libraries=np.array([labels[row.library] for row in rows], np.uint32),
        )

    def __len__(self) -> int:
        return len(self.keys)

    def take(self, rows: Rows) -> Self:
        """A table of just these rows."""
        columns = (self.keys, self.offsets, self.traits, self.sizes, self.versions, self.libraries)
        taken: list[Any] = [column[rows] for column in columns]
        return type(self)(self.strings, self.labels, *taken)

    def sorted(self) -> Self:
        """The same rows in the order that exports must have."""
        quickly = self.take(self.keys.argsort())
        # Rows of one name keep their order, which only the slower sort promises.
        return self.take(self.keys.argsort(kind="stable")) if quickly._repeats_names else quickly

    def name(self, row: int) -> str:
        start = int(self.offsets[row])
        return decode(self.strings[start : self.strings.index(0, start)])

    def names(self, rows: Rows | None = None) -> list[str]:
        """The names in `rows`, or all of them."""
        strings = self.strings
        starts = (self.offsets if rows is None else self.offsets[rows]).tolist()
        names = b"\0".join([strings[start : strings.index(0, start)] for start in starts])
        return decode(names).split("\0") if starts else []

    def version(self, row: int) -> str:
        return self.labels[int(self.versions[row])]

    def library(self, row: int) -> str:
        return self.labels[int(self.libraries[row])]

    def has(self, traits: Trait) -> Mask:
        """Which rows have any of `traits`."""
        return (self.traits & int(traits)).astype(np.bool_)

    def find(self, name: str) -> Rows:
        """The rows with this name."""
        return np.flatnonzero(self.keys == np.uint64(xxhash.xxh3_64_intdigest(encode(name))))

    def join(self, keys: NDArray[np.uint64]) -> tuple[Rows, Rows]:
        """Every (position in `keys`, row of this sorted table) that holds the same name."""
        first = self.keys.searchsorted(keys)
        if not len(self):
            return first[:0], first[:0]
        (found,) = (self.keys.take(first, mode="clip") == keys).nonzero()
        first = first[found]
        if not len(found) or not self._repeats_names:
            return found, first
        counts = self.keys.searchsorted(keys[found], side="right") - first
        return found.repeat(counts), spans(first, counts)

    def exports_any(self, imports: "SymbolTable", rows: Rows) -> bool:
        """Whether this table has one of these imports, in the version that it asks for."""
        places, own = self.join(imports.keys[rows])
        wanted, offered = imports.version_keys[rows[places]], self.version_keys[own]
        return bool(((wanted == 0) | (offered == 0) | (wanted == offered)).any())

    @cached_property
    def version_keys(self) -> NDArray[np.uint64]:
        """Each row's version as a key that compares across tables, or 0 for none."""
        if len(self.labels) == 1:
            return np.zeros(len(self), np.uint64)
        return _label_keys(self.labels)[self.versions]

    @cached_property
    def _repeats_names(self) -> bool:
        return bool((self.keys[1:] == self.keys[:-1]).any())


def spans(starts: Rows, counts: Rows) -> Rows:
    """`range(start, start + count)` for each pair, joined into one array."""
    rows: Rows = np.arange(counts.sum()) + (starts + counts - counts.cumsum()).repeat(counts)
    return rows


def keys_of(names: Iterable[bytes]) -> NDArray[np.uint64]:
    """The hashes that stand for these names."""
    return np.fromiter(map(xxhash.xxh3_64_intdigest, names), np.uint64)


@lru_cache(1024)
def _label_keys(labels: tuple[str, ...]) -> NDArray[np.uint64]:
    keys = keys_of(map(encode, labels))
    keys[0] = 0
    return keys


def decode(name: bytes) -> str:
    """A name from a binary as text, with bytes that are not UTF-8 kept as in file names."""
    return name.decode(errors="surrogateescape")


def encode(name: str) -> bytes:
    return name.encode(errors="surrogateescape")
