"""The dynamic symbols and relocations, read as arrays.

These are the bulk of what a scan reads. An object for each, as LIEF would make, costs more than all
the rest of a scan, and LIEF's count of symbols is too low for some real libraries.
"""

from dataclasses import dataclass, replace
from functools import cache

import numpy as np
from numpy.typing import NDArray

from symgraph.binary.elf.layout import DT, PF_W, SHT_DYNSYM, ElfFile, corrupt
from symgraph.binary.elf.machines import RELOCATION_TRAITS
from symgraph.binary.limits import MAX_SYMBOLS, MAX_TABLE_BYTES, refuse_past
from symgraph.binary.symbols import Mask, Rows, SymbolTable, Trait, keys_of

Records = NDArray[np.void]
Traits = NDArray[np.uint16]

_STB_GLOBAL, _STB_WEAK, _STB_GNU_UNIQUE = 1, 2, 10
_STT_OBJECT, _STT_COMMON, _STT_TLS, _STT_GNU_IFUNC = 1, 5, 6, 10
_STV_PROTECTED = 3
_SHN_ABS = 0xFFF1
_HIDDEN_BIT = 0x8000
_SYMBOL_FIELDS = {
    32: {"name": "u4", "value": "u4", "size": "u4", "info": "u1", "other": "u1", "shndx": "u2"},
    64: {"name": "u4", "info": "u1", "other": "u1", "shndx": "u2", "value": "u8", "size": "u8"},
}


@dataclass(frozen=True)
class Tables:
    exports: SymbolTable
    imports: SymbolTable
    count: int
    unnamed_uses: Trait
    """The traits of the relocations that name no symbol, and so mean the file itself."""


def read_tables(layout: ElfFile, strings: bytes, versions: dict[int, tuple[str, str]]) -> Tables:
    used, uses, _ = read_relocations(layout)
    symbols, hashed = read_symbols(layout, used)
    count, order = len(symbols), layout.encoding.order
    versym = np.ones(count, np.uint16)
    if DT.VERSYM in layout.tags:
        data = layout.read_mapped(layout.tags[DT.VERSYM], count * 2, "version index")
        versym = np.frombuffer(data, f"{order}u2")

    table = _table(symbols, strings, versym, versions)
    visibility = symbols["other"] & 3
    visible = _one_of(symbols["info"] >> 4, _STB_GLOBAL, _STB_WEAK, _STB_GNU_UNIQUE)
    visible &= (visibility == 0) | (visibility == _STV_PROTECTED)
    named = visible[used]
    constants = _trait_where(_are_constants(layout, symbols), Trait.CONSTANT)
    offered = replace(table, traits=table.traits | constants)
    return Tables(
        exports=_exports(offered, symbols, versym, visible, hashed),
        imports=_imports(table, symbols, used[named], uses[named]),
        count=count,
        unnamed_uses=Trait(int(np.bitwise_or.reduce(uses[~named]))),
    )


def read_symbols(layout: ElfFile, used: Rows) -> tuple[Records, range]:
    """The Elf_Sym entries, and those that a lookup can find. Relocations name the `used` ones."""
    hashed = _hashed_range(layout)
    count = max(hashed.stop if hashed else _count_by_section(layout), int(used.max(initial=0)) + 1)
    refuse_past(count, MAX_SYMBOLS, "symbols")
    dtype = _symbol_type(layout.encoding.bits, layout.encoding.order)
    data = layout.read_mapped(layout.tags[DT.SYMTAB], count * dtype.itemsize, "symbol table")
    return np.frombuffer(data, dtype), hashed


@cache
def _symbol_type(bits: int, order: str) -> np.dtype[np.void]:
    return np.dtype([(name, order + kind) for name, kind in _SYMBOL_FIELDS[bits].items()])


def _table(
    symbols: Records, strings: bytes, versym: Traits, versions: dict[int, tuple[str, str]]
) -> SymbolTable:
    """Every symbol, with the traits that exports and imports share."""
    starts = symbols["name"].astype(np.uint32)
    if starts.max() >= len(strings):
        raise corrupt("a symbol's name lies outside the string table")

    labels = {"": 0}
    by_index = [(0, 0)] * (max(versions, default=0) + 2)
    for index, (name, file) in versions.items():
        by_index[index] = labels.setdefault(name, len(labels)), labels.setdefault(file, len(labels))
    version, library = np.array(by_index, np.uint32).T.take(versym % _HIDDEN_BIT, 1, mode="clip")

    binding, kind = symbols["info"] >> 4, symbols["info"] & 15
    traits = (
        _trait_where(binding == _STB_WEAK, Trait.WEAK)
        | _trait_where(binding == _STB_GNU_UNIQUE, Trait.UNIQUE)
        | _trait_where(symbols["other"] & 3 == _STV_PROTECTED, Trait.PROTECTED)
        | _trait_where(_one_of(kind, _STT_OBJECT, _STT_COMMON, _STT_TLS), Trait.DATA)
        | _trait_where(kind == _STT_GNU_IFUNC, Trait.INDIRECT)
    )
    sizes = symbols["size"].astype(np.uint32)
    keys = _keys(strings, starts)
    return SymbolTable(strings, tuple(labels), keys, starts, traits, sizes, version, library)


def _are_constants(layout: ElfFile, symbols: Records) -> Mask:
    address, constant = symbols["value"], _one_of(symbols["info"] & 15, _STT_OBJECT)
    for load in (load for load in layout.loads if load.flags & PF_W):
        constant &= (address < load.vaddr) | (address - load.vaddr >= load.memsz)
    return constant


def _keys(strings: bytes, offsets: NDArray[np.uint32]) -> NDArray[np.uint64]:
    """The key of the name at each offset. Going through them in order suits the CPU's cache."""
    order = offsets.argsort()
    starts = offsets[order]
    terminators = np.flatnonzero(np.frombuffer(strings, np.uint8) == 0)
    ends = terminators[terminators.searchsorted(starts)]
    refuse_past(int((ends - starts).sum()), MAX_TABLE_BYTES, "bytes of symbol names")
    keys = np.empty(len(order), np.uint64)
    keys[order] = keys_of(strings[a:b] for a, b in zip(starts.data, ends.data, strict=True))
    return keys


def _exports(
    table: SymbolTable, symbols: Records, versym: Traits, visible: Mask, hashed: range
) -> SymbolTable:
    kind, section = symbols["info"] & 15, symbols["shndx"]
    offered = visible & ((kind <= 2) | _one_of(kind, _STT_COMMON, _STT_TLS, _STT_GNU_IFUNC))
    has_no_address = (section == _SHN_ABS) | ((kind == _STT_TLS) & (section != 0))
    offered &= (symbols["value"] != 0) | has_no_address
    offered[: hashed.start] = offered[hashed.stop :] = False
    traits = (
        table.traits
        | _trait_where(section == 0, Trait.STUB)
        | _trait_where(versym >= _HIDDEN_BIT, Trait.HIDDEN_VERSION)
        | _trait_where(versym % _HIDDEN_BIT <= 2, Trait.BASE_VERSION)
    )
    table = replace(table, traits=traits, libraries=np.zeros_like(table.libraries))
    return table.take(np.flatnonzero(offered)).sorted()


def _imports(table: SymbolTable, symbols: Records, used: Rows, uses: Traits) -> SymbolTable:
    first = np.sort(np.unique(used.astype(np.int64) << 16 | uses, return_index=True)[1])
    used, uses = used[first], uses[first]
    own = (symbols["shndx"][used] != 0) & (uses & np.uint16(Trait.COPY) == 0)
    table = table.take(used)
    return replace(table, traits=table.traits | uses | _trait_where(own, Trait.OWN))


def read_relocations(layout: ElfFile) -> tuple[Rows, Traits, NDArray[np.uint64]]:
    """The symbol, the kind of use and the address of each relocation, in the loader's order."""
    if layout.header.machine not in RELOCATION_TRAITS:
        return np.zeros(0, np.intp), np.zeros(0, np.uint16), np.zeros(0, np.uint64)
    tags, word = layout.tags, layout.encoding.bits // 8
    # Each: address, size, words in an entry, and leading entries that name no symbol.
    tables = [
        (tags.get(DT.REL), tags.get(DT.RELSZ, 0), 2, tags.get(DT.RELCOUNT, 0)),
        (tags.get(DT.RELA), tags.get(DT.RELASZ, 0), 3, tags.get(DT.RELACOUNT, 0)),
        (tags.get(DT.JMPREL), tags.get(DT.PLTRELSZ, 0), 2 + (tags.get(DT.PLTREL) != DT.REL), 0),
    ]
    entries = [np.zeros((0, 2), np.uint64)]
    for address, size, words, relative in tables:
        if address is not None:
            entry = words * word
            size = max(0, size // entry - relative) * entry
            data = layout.read_mapped(address + relative * entry, size, "relocation table")
            table = np.frombuffer(data, f"{layout.encoding.order}u{word}")
            entries.append(table.reshape(-1, words)[:, :2])
    addresses, infos = np.concatenate(entries).T
    symbol, kind = np.divmod(infos, np.uint64(1 << (32 if word == 8 else 8)))
    by_kind = _traits_by_kind(layout.header.machine)
    real = kind != 0  # R_*_NONE looks nothing up
    uses = by_kind.take(kind[real].astype(np.intp), mode="clip")
    return symbol[real].astype(np.intp), uses, addresses[real]


@cache
def _traits_by_kind(machine: int) -> Traits:
    traits = RELOCATION_TRAITS[machine]
    return np.array([traits.get(kind, 0) for kind in range(max(traits) + 2)], np.uint16)


def _hashed_range(layout: ElfFile) -> range:
    """The symbols that a lookup can find. If there are any, they end the table."""
    tags, word = layout.tags, f"{layout.encoding.order}u4"
    if DT.GNU_HASH in tags:
        return _gnu_hashed_range(layout, word)
    if DT.HASH not in tags:
        return range(0)
    if layout.target.machine == "s390x" and layout.encoding.bits == 64:
        word = ">u8"
    data = layout.read_mapped(tags[DT.HASH], 2 * np.dtype(word).itemsize, "hash table")
    return range(int(np.frombuffer(data, word)[1]))


def _gnu_hashed_range(layout: ElfFile, word: str) -> range:
    """DT_GNU_HASH has no count: the table ends where the last bucket's chain does."""
    address = layout.tags[DT.GNU_HASH]
    header = np.frombuffer(layout.read_mapped(address, 12, "hash table"), word)
    bucket_count, first, bloom_words = header.tolist()
    address += 16 + bloom_words * layout.encoding.bits // 8
    buckets = np.frombuffer(layout.read_mapped(address, bucket_count * 4, "hash table"), word)
    last = int(buckets.max(initial=0))
    if last < max(first, 1):
        return range(0)
    refuse_past(last, MAX_SYMBOLS, "symbols")
    chain = layout.read_up_to(address + 4 * (bucket_count + last - first), 1 << 20, "hash table")
    ends = np.flatnonzero(np.frombuffer(chain, word, len(chain) // 4) & 1)
    if not len(ends):
        raise corrupt("a chain in its hash table never ends")
    return range(first, last + int(ends[0]) + 1)


def _count_by_section(layout: ElfFile) -> int:
    entry = 24 if layout.encoding.bits == 64 else 16
    return max((s.size // entry for s in layout.sections() if s.type == SHT_DYNSYM), default=0)


def _trait_where(rows: Mask, trait: Trait) -> Traits:
    return rows * np.uint16(int(trait))


def _one_of(column: NDArray[np.void] | NDArray[np.uint8], *values: int) -> Mask:
    return _lookup_table(values).take(column.astype(np.uint8, copy=False))


@cache
def _lookup_table(wanted: tuple[int, ...]) -> Mask:
    """For each value of a 4-bit field, whether it is wanted."""
    return np.isin(np.arange(16), wanted)
