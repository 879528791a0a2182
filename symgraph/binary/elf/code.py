"""Which symbols one function of an x86-64 file refers to.

Nothing is disassembled. Code reaches a symbol through its slot in the GOT, or a stub that jumps
through that slot, and names either by a 32-bit distance. So every four bytes are tried as such a
distance. Other bytes almost never lead exactly to a slot.
"""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cached_property
from typing import BinaryIO

import numpy as np
from numpy.typing import NDArray

from symgraph.binary.elf.layout import DT, PT, ElfFile, corrupt
from symgraph.binary.elf.tables import read_relocations, read_symbols
from symgraph.binary.record import UnreadableError
from symgraph.binary.symbols import decode, encode

_LONGEST_FUNCTION = 1 << 18
_CALL, _JUMP = 0xE8, 0xE9
_STUB = re.compile(rb"(?:\xf3\x0f\x1e\xfa)?\xf2?\xff\x25(....)", re.DOTALL)
_LONGEST_STUB = 11
_SORTED_TABLE = b"\x01\x1b\x03\x3b"
"""How every linker starts .eh_frame_hdr: the version, and the encodings of its fields."""


class ElfCode:
    """Raises OSError or UnreadableError if the file's tables cannot be read."""

    def __init__(self, open_file: Callable[[], BinaryIO]) -> None:
        self._open = open_file
        with open_file() as file:
            layout = _layout(file)
            used, _, slots = read_relocations(layout)
            self._symbols, _ = read_symbols(layout, used)
            size = layout.tags.get(DT.STRSZ, 0)
            self._strings = layout.read_mapped(layout.tags[DT.STRTAB], size, "string table") + b"\0"
        self._loads = layout.loads
        self._slots = {s: n for s, n in zip(slots.tolist(), used.tolist(), strict=True) if n}

    def address_of_offset(self, offset: int) -> int | None:
        """Where a byte of the file is mapped."""
        holding = (load for load in self._loads if 0 <= offset - load.offset < load.filesz)
        return next((load.vaddr + offset - load.offset for load in holding), None)

    def function_named(self, name: str) -> range | None:
        # A linker stores a name as the tail of a longer one, so there may be several places.
        pattern = re.escape(encode(name)) + b"\0"
        starts = [found.start() for found in re.finditer(pattern, self._strings)]
        symbols = self._symbols[np.isin(self._symbols["name"], starts)]
        return next((_extent(each) for each in symbols if each["shndx"]), None)

    def function_at(self, address: int) -> tuple[range | None, list[str]]:
        """The function that holds `address`, and the names under which the file exports it."""
        start, size = self._symbols["value"], self._symbols["size"]
        holds = (start <= address) & (address < start + size) & (self._symbols["shndx"] != 0)
        if len(numbers := np.flatnonzero(holds)):
            return _extent(self._symbols[numbers[0]]), [*map(self._name, numbers.tolist())]
        starts = self._function_starts
        after = int(starts.searchsorted(address, side="right"))
        if not after:
            return None, []
        return range(starts[after - 1], starts[after] if after < len(starts) else address + 1), []

    def references(self, function: range) -> set[str]:
        with suppress(OSError, UnreadableError), self._open() as file:
            slots = set(_slots_used(_layout(file), function))
            return {self._name(self._slots[slot]) for slot in slots & self._slots.keys()}
        return set()

    def references_of(self, name: str) -> set[str]:
        function = self.function_named(name)
        return self.references(function) if function else set()

    def _name(self, number: int) -> str:
        start = int(self._symbols["name"][number])
        return decode(self._strings[start : self._strings.find(0, start)])

    @cached_property
    def _function_starts(self) -> NDArray[np.int64]:
        """From the table for exceptions, which a stripped file has too."""
        with suppress(OSError, UnreadableError), self._open() as file:
            layout = _layout(file)
            for header in layout.segments_of(PT.GNU_EH_FRAME):
                table = layout.read(header.offset, header.filesz // 4 * 4)
                if table.startswith(_SORTED_TABLE):
                    distances = np.frombuffer(table, "<i4")[3::2]
                    return distances.astype(np.int64) + header.vaddr % (1 << 62)
        return np.zeros(0, np.int64)


def _layout(file: BinaryIO) -> ElfFile:
    layout = ElfFile(file)
    layout.locate_tables()
    if not layout.tags:
        raise corrupt("it has no dynamic table")
    return layout


def _extent(symbol: np.void) -> range:
    return range(int(symbol["value"]), int(symbol["value"]) + int(symbol["size"]))


def _slots_used(layout: ElfFile, function: range) -> Iterator[int]:
    """Every address that may be meant, most of them nonsense."""
    size = min(function.stop - function.start, _LONGEST_FUNCTION)
    code = layout.read_up_to(function.start, size, "code")
    called = set()
    for end in range(5, len(code) + 1):
        target = function.start + end + int.from_bytes(code[end - 4 : end], "little", signed=True)
        if code[end - 5] in (_CALL, _JUMP):
            called.add(target)
        yield target
    for target in called:
        with suppress(UnreadableError):
            if stub := _STUB.match(layout.read_up_to(target, _LONGEST_STUB, "code")):
                yield target + stub.end() + int.from_bytes(stub[1], "little", signed=True)
