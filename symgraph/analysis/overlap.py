"""Finds the files that export much the same symbols, without comparing every pair.

All exports are sorted together once, which brings the definers of each name side by side.
"""

from collections.abc import Collection, Sequence

import numpy as np

from symgraph.analysis.interposition import MANY
from symgraph.environment.files import NativeFile

# A name with more definers than this is boilerplate, unless one of them is global.
_MOST_DEFINERS = 12


def similar_files(
    files: Sequence[NativeFile], global_files: Collection[NativeFile]
) -> list[tuple[NativeFile, NativeFile]]:
    """The pairs that have many names in common, each in the order of `files`."""
    tables = [file.binary.exports.keys if file.binary else np.zeros(0, np.uint64) for file in files]
    if not sum(map(len, tables)):
        return []
    keys = np.concatenate(tables)
    definers = np.arange(len(files), dtype=np.int32).repeat([len(table) for table in tables])
    order = np.argsort(keys)
    keys, definers = keys[order], definers[order]
    repeated = keys[1:] == keys[:-1]
    shared_rows = np.append(repeated, False) | np.append(False, repeated)
    keys, definers = keys[shared_rows], definers[shared_rows]
    _, starts, sizes = np.unique(keys, return_index=True, return_counts=True)
    starts, sizes = starts.repeat(sizes), sizes.repeat(sizes)

    is_global = np.array([file in global_files for file in files])[definers]
    (rows,) = ((sizes <= _MOST_DEFINERS) | is_global).nonzero()
    counts = sizes[rows]
    within = np.arange(counts.sum()) - (counts.cumsum() - counts).repeat(counts)
    first = definers[rows].repeat(counts).astype(np.int64)
    second = definers[starts[rows].repeat(counts) + within]
    codes, shared = np.unique(first * len(files) + second, return_counts=True)
    pairs = {tuple(sorted(divmod(code, len(files)))) for code in codes[shared >= MANY].tolist()}
    return [(files[a], files[b]) for a, b in sorted(pairs) if a != b]
