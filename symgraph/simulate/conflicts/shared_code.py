"""Finds the files that define the same symbols, without comparing every pair.

All exports are sorted together once, which brings the definers of each name side by side. Names
with the same definers are then one group, so a thousand files give a few hundred groups.
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from symgraph.binary.symbols import Rows, Trait
from symgraph.environment.files import NativeFile
from symgraph.simulate.conflicts.rebinding import Moved, compared
from symgraph.simulate.conflicts.string_abi import scanner_abi
from symgraph.simulate.conflicts.units import MANY_SYMBOLS, role_of

MOST_DEFINERS = 12
"""A name that more files have says nothing about two of them."""
_SKIPPED = np.uint16(Trait.WEAK | Trait.CONSTANT)


class SharedCode(NamedTuple):
    files: list[NativeFile]
    """In the order in which they were given."""
    names: int
    differing: int
    """How many of the names have definitions of different sizes."""
    is_unique: bool
    """All are unique variables of one size, as a library of headers has."""


def shared_code(files: Sequence[NativeFile]) -> Iterator[SharedCode]:
    """The groups of compiled functions and variables that more than one of `files` has."""
    tables = [file.binary.exports for file in files if file.binary]
    chosen = [np.flatnonzero(table.traits & _SKIPPED == 0) for table in tables]
    if not sum(map(len, chosen)):
        return
    keys = np.concatenate([table.keys[rows] for table, rows in zip(tables, chosen, strict=True)])
    order = _repeated(keys)
    if not len(order):
        return
    definers = np.arange(len(tables)).repeat([*map(len, chosen)])[order]
    rows = np.concatenate(chosen)[order]
    sizes = np.concatenate([t.sizes[r] for t, r in zip(tables, chosen, strict=True)])[order]
    traits = np.concatenate([t.traits[r] for t, r in zip(tables, chosen, strict=True)])[order]

    starts = np.flatnonzero(np.append(True, keys[order][1:] != keys[order][:-1]))
    ends = np.append(starts[1:], len(order))
    differs = np.maximum.reduceat(sizes, starts) != np.minimum.reduceat(sizes, starts)
    is_unique = (traits[starts] & np.uint16(Trait.UNIQUE) != 0) & ~differs
    # Sums of random numbers are equal only for equal sets of definers.
    marks = np.random.default_rng(0).integers(1 << 63, size=len(tables), dtype=np.uint64)
    sets = np.add.reduceat(marks[definers], starts) + is_unique
    by_set = sets.argsort(kind="stable")
    for names in np.split(by_set, np.flatnonzero(np.diff(sets[by_set])) + 1):
        numbers = np.unique(definers[starts[names[0]] : ends[names[0]]]).tolist()
        places = zip(starts[names].tolist(), differs[names].tolist(), strict=True)
        roles = (role_of(tables[definers[p]].name(rows[p]), int(traits[p]), d) for p, d in places)
        if numbers[1:] and any(roles):
            differing, unique = int(differs[names].sum()), bool(is_unique[names[0]])
            yield SharedCode([files[n] for n in numbers], len(names), differing, unique)


def shared_by(first: NativeFile, second: NativeFile) -> list[Moved]:
    """What would move if `first` took the place of `second`, inline code aside."""
    assert first.binary and second.binary
    theirs, ours = first.binary.exports, second.binary.exports
    (rows,) = (theirs.traits & _SKIPPED == 0).nonzero()
    places, lost = ours.join(theirs.keys[rows])
    is_compiled = ours.traits[lost] & _SKIPPED == 0
    return compared(theirs, rows[places[is_compiled]], ours, lost[is_compiled])


def with_other_inline_code(winner: NativeFile, files: Iterable[NativeFile]) -> Iterator[NativeFile]:
    """The files that have another build of much of its inline code, or of the regex scanner."""
    assert winner.binary
    theirs, abi = winner.binary.exports, scanner_abi(winner.binary)
    weak = np.flatnonzero(theirs.has(Trait.WEAK))
    weak = weak[
        np.array([bool(role_of(name, Trait.WEAK, True)) for name in theirs.names(weak)], bool)
    ]
    for file in files if abi or len(weak) >= MANY_SYMBOLS else ():
        assert file.binary
        places, rows = file.binary.exports.join(theirs.keys[weak])
        differing = (theirs.sizes[weak[places]] != file.binary.exports.sizes[rows]).sum()
        if differing >= MANY_SYMBOLS or (abi and scanner_abi(file.binary) not in (None, abi)):
            yield file


def _repeated(keys: NDArray[np.uint64]) -> Rows:
    """The positions of the keys that occur more than once, sorted by key."""
    order = keys.argsort()
    is_same = keys[order][1:] == keys[order][:-1]
    repeated: Rows = order[np.append(is_same, False) | np.append(False, is_same)]
    return repeated
