"""Which definition of a name, within one file, a reference accepts."""

import numpy as np
from numpy.typing import NDArray

from symgraph.binary.symbols import Rows, SymbolTable, Trait

Signatures = NDArray[np.uint64]

_END = np.array([np.iinfo(np.uint64).max], np.uint64)
_HIDDEN = np.uint16(Trait.HIDDEN_VERSION)
_BASE = np.uint16(Trait.BASE_VERSION)
_STUB = np.uint16(Trait.STUB)
_SKIPS_STUBS = np.uint16(Trait.SKIPS_STUBS)


def choose(imports: SymbolTable, rows: Rows, exports: SymbolTable, candidates: Rows) -> Rows:
    """A versioned reference takes its own version or an unversioned definition.

    An unversioned one takes the oldest version, and failing that the only one that is not hidden.
    """
    wanted, offered = imports.version_keys[rows], exports.version_keys[candidates]
    traits = exports.traits[candidates]
    # Nearly always, each reference finds the very version that it asks for.
    exact: Rows = ((wanted == offered) & (traits & _STUB == 0)).nonzero()[0]
    if len(exact) == 1 + np.count_nonzero(rows[1:] != rows[:-1]) and _are_distinct(rows[exact]):
        return exact
    visible, plain, any_version = traits & _HIDDEN == 0, offered == 0, wanted == 0
    first_choice = np.where(
        any_version, plain | (traits & _BASE != 0), (offered == wanted) | (plain & visible)
    )
    second_choice = any_version & visible & ~first_choice
    stubs = traits & _STUB != 0
    if stubs.any():
        usable = ~stubs | (imports.traits[rows] & _SKIPS_STUBS == 0)
        first_choice &= usable
        second_choice &= usable
    accepted: Rows = (first_choice | second_choice).nonzero()[0]
    if _are_distinct(rows[accepted]):
        return accepted
    sole = second_choice & (np.bincount(rows, second_choice)[rows] == 1)
    ranked = np.concatenate([np.flatnonzero(first_choice), np.flatnonzero(sole)])
    return ranked[np.unique(rows[ranked], return_index=True)[1]]


def wanted_signatures(imports: SymbolTable, rows: Rows) -> Signatures:
    """Name and version as one number."""
    return imports.keys[rows] - imports.version_keys[rows]


def offered_signatures(exports: SymbolTable) -> Signatures:
    """The sorted signatures of the references that `choose` is certain to match in this file.

    A reference matches if it asks for a definition's version, or for no version and the definition
    is the default.
    """
    defined = exports.traits & _STUB == 0
    is_default = (exports.traits & (_STUB | _HIDDEN) == 0) & (exports.versions != 0)
    # End with the largest number, so that a binary search always gives a valid index.
    parts = ((exports.keys - exports.version_keys)[defined], exports.keys[is_default], _END)
    return np.sort(np.concatenate(parts))


def _are_distinct(rows: Rows) -> bool:
    return not np.count_nonzero(rows[1:] == rows[:-1])


def choose_strong(imports: SymbolTable, rows: Rows, exports: SymbolTable, candidates: Rows) -> Rows:
    """As `choose`, but skipping weak definitions, as LD_DYNAMIC_WEAK asks."""
    chosen = choose(imports, rows, exports, candidates)
    return chosen[~exports.has(Trait.WEAK)[candidates[chosen]]]
