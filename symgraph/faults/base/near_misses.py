"""Which library should have had a symbol, and what it has instead.

A mangled name starts with its namespaces, outermost first, and a C name with its library's prefix.
So the library whose exports share the longest start with a name is where it belongs.
"""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from itertools import islice

import numpy as np

from symgraph.binary.demangle import demangle
from symgraph.binary.symbols import SymbolTable, encode
from symgraph.loader.image import Image

_NESTED_NAME = re.compile(r"_?_Z(?:T[VIS])?(?:N[rVK]*[RO]?)?(?:St)?")
_LENGTH = re.compile(r"[0-9]{1,4}")
_NEW_STRING = "std::basic_string<char, std::char_traits<char>, std::allocator<char>>"
_MOST_RELATIVES = 200


class Difference(Enum):
    VERSION = auto()
    STRING_ABI = auto()
    SIGNATURE = auto()


@dataclass(frozen=True)
class NearMiss:
    difference: Difference
    wanted: str
    name: str
    version: str = ""


def likely_providers(names: Sequence[str], candidates: Sequence[Image]) -> list[Image]:
    """Where each name belongs, the commonest answer first."""
    votes: Counter[Image] = Counter()
    for name in names:
        for start in reversed(_starts(name)):
            kin = {c: len(_starting_with(start, c.binary.exports)) for c in candidates}
            if any(kin.values()):
                votes[max(kin, key=lambda candidate: kin[candidate])] += 1
                break
    return [image for image, _ in votes.most_common()]


def near_miss(name: str, exports: SymbolTable) -> NearMiss | None:
    if len(rows := exports.find(name)):
        return NearMiss(Difference.VERSION, name, name, exports.version(rows[0]))
    wanted, starts = demangle(name), _starts(name)
    if wanted == name or not starts:
        return None
    relatives = {other: demangle(other) for other in _starting_with(starts[-1], exports)}
    for other, spelled in relatives.items():
        if spelled != wanted and _without_abi(spelled) == _without_abi(wanted):
            return NearMiss(Difference.STRING_ABI, name, other)
    for other, spelled in relatives.items():
        if "(" in wanted and spelled.partition("(")[0] == wanted.partition("(")[0]:
            return NearMiss(Difference.SIGNATURE, name, other)
    return None


def uses_new_string_abi(name: str) -> bool:
    return "cxx11" in name


def _starts(name: str) -> list[str]:
    """The name up to the end of each of its qualifiers, shortest first."""
    head = _NESTED_NAME.match(name)
    if head is None:
        words = re.finditer(r"(?<=[a-zA-Z0-9]{2})_|(?<=[a-z]{2})(?=[A-Z])", name)
        return [name[: word.end()] for word in words]
    starts, position = [], head.end()
    while length := _LENGTH.match(name, position):
        position = length.end() + int(length[0])
        starts.append(name[:position])
    return starts


def _starting_with(start: str, exports: SymbolTable) -> list[str]:
    """Some of the exports that begin so."""
    places = list(islice(_occurrences(encode(start), exports.strings), 5 * _MOST_RELATIVES))
    rows = np.flatnonzero(np.isin(exports.offsets, places)) if places else np.zeros(0, np.intp)
    return sorted(exports.names(rows[:_MOST_RELATIVES]))


def _occurrences(needle: bytes, strings: bytes) -> Iterator[int]:
    place = -1
    while (place := strings.find(needle, place + 1)) >= 0:
        yield place


def _without_abi(spelled: str) -> str:
    plain = spelled.replace("__cxx11::", "").replace("[abi:cxx11]", "").replace("> >", ">>")
    return plain.replace(_NEW_STRING, "std::string")
