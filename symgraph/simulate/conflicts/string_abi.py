"""Symbols that have one name under both ABIs of `std::string`, and another layout in each.

libstdc++ tags the names that depend on the ABI, so a mix is mostly a missing symbol. But it cannot
tag a class that only holds a string, such as the scanner of `std::regex`.
"""

import numpy as np

from symgraph.binary.record import Binary
from symgraph.binary.symbols import Trait, keys_of
from symgraph.simulate.conflicts.interposition import Reason
from symgraph.simulate.conflicts.rebinding import Rebinding

_SCANNER = "_ZNSt8__detail8_ScannerIcE"
_METHODS = ("10_M_advanceEv", "14_M_scan_normalEv", "18_M_eat_escape_ecmaEv", "12_M_eat_classEc")
_SCANNER_KEYS = keys_of([f"{_SCANNER}{method}".encode() for method in _METHODS])
_MARKS = {"old": ("\0_ZNSs", "\0_ZNKSs"), "new": ("\0_ZNSt7__cxx1112basic_string",)}


def clashing_names(rebinding: Rebinding) -> list[str]:
    """The symbols that go to code of the other ABI, and are sure to meet a string there."""
    winner, loser = rebinding.winner.binary, rebinding.loser.binary
    assert loser
    if rebinding.reason is Reason.SONAME:
        # A library with a C interface keeps its strings to itself.
        clashes = string_abi(loser) == string_abi(rebinding.user.binary) and differ(winner, loser)
        return [name for name in rebinding.names if name.startswith("_ZN")] if clashes else []
    is_moved = np.isin(_SCANNER_KEYS, winner.exports.keys[rebinding.won]).any()
    if not is_moved or {scanner_abi(winner), scanner_abi(loser)} != {"old", "new"}:
        return []
    return [name for name in rebinding.names if name.startswith(_SCANNER)]


def differ(first: Binary, second: Binary) -> bool:
    return {string_abi(first), string_abi(second)} == {"old", "new"}


def string_abi(binary: Binary) -> str | None:
    """Judged by the members of `std::string` that it imports. None for both ABIs, or neither."""
    imports = binary.imports
    names = "\0".join(["", *imports.names((~imports.has(Trait.OWN)).nonzero()[0])])
    used = [abi for abi, marks in _MARKS.items() if any(mark in names for mark in marks)]
    return used[0] if len(used) == 1 else None


def scanner_abi(binary: Binary) -> str | None:
    """The ABI of the exported regex scanner, judged by the names of its callers."""
    if not len(binary.exports.join(_SCANNER_KEYS)[0]):
        return None
    is_new = b"St7__cxx1112regex_traits" in binary.exports.strings
    is_old = b"St12regex_traits" in binary.exports.strings
    return None if is_new == is_old else "new" if is_new else "old"
