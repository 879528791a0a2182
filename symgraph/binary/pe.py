"""Reads Windows DLLs, extension modules and programs."""

import os
import struct
from typing import BinaryIO

import lief
import numpy as np
from lief import PE

from symgraph.binary.record import (
    Binary,
    Defect,
    Dependency,
    Format,
    Kind,
    Need,
    PeDetails,
    Target,
    UnreadableError,
)
from symgraph.binary.symbols import SymbolRow, SymbolTable, Trait, decode

_MACHINES = {0x14C: "i686", 0x8664: "x86_64", 0x1C4: "arm", 0xAA64: "aarch64"}
# The signature, then Machine, NumberOfSections, SizeOfOptionalHeader and Characteristics.
_FILE_HEADER = struct.Struct("<4sHH12xHH")
# SizeOfRawData and PointerToRawData.
_SECTION = struct.Struct("<16xII16x")
_BITS = {b"\x0b\x01": 32, b"\x0b\x02": 64}
_IMAGE_FILE_DLL = 0x2000


def read(path: str) -> Binary:
    """What the PE file at `path` holds. Raises UnreadableError."""
    lief.logging.disable()
    config = PE.ParserConfig()
    config.parse_reloc = config.parse_signature = config.parse_rsrc = False
    with open(path, "rb") as file:
        target, characteristics = _check_headers(file)
        file.seek(0)
        # LIEF takes a path only as UTF-8.
        parsed = PE.parse(path if path.isascii() else file.read(), config)
    if parsed is None:
        raise UnreadableError(Defect.CORRUPT, "has headers that cannot be read")
    dependencies, imports = _imports(parsed)
    exports, ordinals, renamed = _exports(parsed)
    order = np.argsort(exports.keys, kind="stable")
    header = parsed.optional_header
    return Binary(
        target=target,
        kind=Kind.LIBRARY if characteristics & _IMAGE_FILE_DLL else Kind.PROGRAM,
        exports=exports.take(order),
        imports=imports,
        symbol_count=len(exports) + len(imports),
        dependencies=dependencies,
        renamed=tuple(renamed),
        pe=PeDetails(
            linker=(header.major_linker_version, header.minor_linker_version),
            ordinals=tuple(ordinals[row] for row in order.tolist()),
        ),
    )


def _check_headers(file: BinaryIO) -> tuple[Target, int]:
    """The target and characteristics of a file that is complete, which LIEF does not check."""
    size = os.fstat(file.fileno()).st_size
    cut_short = UnreadableError(Defect.TRUNCATED, f"is cut short at {size:,} bytes")

    def take(offset: int, length: int) -> bytes:
        if offset + length > size:
            raise cut_short
        file.seek(offset)
        return file.read(length)

    start = int.from_bytes(take(0x3C, 4), "little")
    # Text that happens to begin with "MZ" has an offset here that no linker would write.
    if take(0, 2) != b"MZ" or start >> 24 or take(start, 4) != b"PE\0\0":
        raise UnreadableError(Defect.NOT_BINARY, "is not a PE file")
    _, machine, count, optional, flags = _FILE_HEADER.unpack(take(start, _FILE_HEADER.size))
    table = take(start + _FILE_HEADER.size + optional, count * _SECTION.size)
    if any(length and offset + length > size for length, offset in _SECTION.iter_unpack(table)):
        raise cut_short
    bits = _BITS.get(take(start + _FILE_HEADER.size, 2))
    if bits is None:
        raise UnreadableError(Defect.CORRUPT, "has an optional header of no known kind")
    return Target(Format.PE, _MACHINES.get(machine, f"machine {machine:#x}"), bits), flags


def _imports(parsed: PE.Binary) -> tuple[tuple[Dependency, ...], SymbolTable]:
    # One DLL may have several descriptors, each with its own capitals.
    dependencies: dict[str, Dependency] = {}
    entries: list[SymbolRow] = []
    descriptors: list[PE.Import | PE.DelayImport] = [*parsed.imports, *parsed.delay_imports]
    for descriptor in descriptors:
        name, delayed = _text(descriptor.name), isinstance(descriptor, PE.DelayImport)
        need, traits = (Need.DELAYED, Trait.LAZY) if delayed else (Need.REQUIRED, Trait(0))
        library = dependencies.setdefault(name.lower(), Dependency(name, need)).name
        for entry in descriptor.entries:
            symbol = f"#{entry.ordinal}" if entry.is_ordinal else _text(entry.name)
            entries.append(SymbolRow(symbol, traits, library=library))
    return tuple(dependencies.values()), SymbolTable.of(dict.fromkeys(entries))


def _exports(parsed: PE.Binary) -> tuple[SymbolTable, list[int], list[tuple[str, str]]]:
    directory = parsed.get_export()
    entries, ordinals, renamed = [], [], []
    for export in directory.entries if directory else ():
        name, library = _text(export.name) or f"#{export.ordinal}", ""
        if export.is_forwarded:
            library, original = _forwarding_target(export.forward_information)
            if original != name:
                renamed.append((name, original))
        elif not export.address:
            continue  # a gap between ordinals
        entries.append(SymbolRow(name, library=library))
        ordinals.append(export.ordinal)
    named = sum(not entry.name.startswith("#") for entry in entries)
    if directory and named < directory.names_addr_table_cnt:
        reason = f"has {directory.names_addr_table_cnt:,} exported names, of which {named:,} parse"
        raise UnreadableError(Defect.UNREAD, reason)
    return SymbolTable.of(entries), ordinals, renamed


def _forwarding_target(forward: PE.ExportEntry.forward_information_t) -> tuple[str, str]:
    """LIEF splits `dll.name` at its first dot, and Windows at its last."""
    library, _, name = f"{_text(forward.library)}.{_text(forward.function)}".rpartition(".")
    return library if "." in library else f"{library}.dll", name


def _text(name: str | bytes) -> str:
    """LIEF gives a name that is not UTF-8 as bytes."""
    return decode(name) if isinstance(name, bytes) else name
