"""Finds the files that export many of the same symbols, without comparing every pair.

All exports are sorted together once, which brings the definers of each name side by side.
"""

from collections.abc import Collection, Sequence

import numpy as np
from numpy.typing import NDArray

from symgraph.binary.symbols import Rows, spans
from symgraph.environment.files import NativeFile
from symgraph.simulate.conflicts.interposition import MANY_SYMBOLS

# A name with more definers than this is boilerplate, unless one of them is global.
_MAX_DEFINERS = 12


def similar_files(
    files: Sequence[NativeFile], global_files: Collection[NativeFile]
) -> list[tuple[NativeFile, NativeFile]]:
    """The pairs that have many names in common, each in the order of `files`."""
    tables = [file.binary.exports.keys if file.binary else np.zeros(0, np.uint64) for file in files]
    if not sum(map(len, tables)):
        return []
    definers, sizes = _definers_of_shared_names(tables)
    ends = sizes.cumsum().repeat(sizes)
    sizes, rows = sizes.repeat(sizes), np.arange(len(definers))
    is_common = sizes > _MAX_DEFINERS
    is_global = np.array([file in global_files for file in files])[definers]

    # Pair each definer with the later ones. For a common name, pair only global ones, with all.
    starts = np.where(is_common, np.where(is_global, ends - sizes, ends), rows + 1)
    ours, theirs = rows.repeat(ends - starts), spans(starts, ends - starts)
    is_new = (theirs > ours) | ~is_global[theirs]
    first, second = definers[ours[is_new]], definers[theirs[is_new]]
    pairs = np.minimum(first, second) * len(files) + np.maximum(first, second)
    pairs, shared = np.unique(pairs, return_counts=True)
    numbers = (divmod(pair, len(files)) for pair in pairs[shared >= MANY_SYMBOLS].tolist())
    return [(files[a], files[b]) for a, b in numbers if a != b]


def _definers_of_shared_names(tables: list[NDArray[np.uint64]]) -> tuple[Rows, Rows]:
    """The table numbers of all definers of shared names, grouped by name, and each group's size."""
    # Packing the table number into the key's low bits sorts several times faster than argsort.
    bits = len(tables).bit_length()
    marked = np.concatenate(tables)
    marked <<= bits
    marked |= np.arange(len(tables), dtype=np.uint32).repeat([len(table) for table in tables])
    marked.sort()
    repeated = (marked[1:] ^ marked[:-1]) < 1 << bits
    follows = np.append(False, repeated)
    is_shared = follows | np.append(repeated, False)
    definers = marked[is_shared].astype(np.intp) & ((1 << bits) - 1)
    return definers, np.diff(np.flatnonzero(~follows[is_shared]), append=len(definers))
