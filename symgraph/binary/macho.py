"""Reads Mach-O files, thin or universal, with bind opcodes or chained fixups."""

import os
import re
import struct
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import BinaryIO

import lief
from lief import MachO

from symgraph.binary.record import (
    Binary,
    Defect,
    Dependency,
    Format,
    Kind,
    Lookup,
    MachODetails,
    Need,
    SearchPath,
    Target,
    UnreadableError,
)
from symgraph.binary.symbols import SymbolRow, SymbolTable, Trait, decode

_THIN_ORDERS = {
    b"\xcf\xfa\xed\xfe": "<",
    b"\xce\xfa\xed\xfe": "<",
    b"\xfe\xed\xfa\xcf": ">",
    b"\xfe\xed\xfa\xce": ">",
}
# The offset and size in a fat_arch, and in a fat_arch_64.
_FAT_ENTRIES = {
    b"\xca\xfe\xba\xbe": struct.Struct(">8xII4x"),
    b"\xca\xfe\xba\xbf": struct.Struct(">8xQQ8x"),
}
# A Java class has the same magic, and where the count of slices would be, a version from 45 up.
_MAX_SLICES = 44

_MH_EXECUTE, _MH_DYLIB, _MH_BUNDLE = 2, 6, 8
_NOT_FOR_LOADING = {
    1: (Defect.LINKER_INPUT, "is an object file"),
    9: (Defect.LINKER_INPUT, "is a stub for the linker"),
    10: (Defect.DEBUG_INFO, "holds only debug information"),
}
_MACHINES = {7: "i686", 0x1000007: "x86_64", 12: "arm", 0x100000C: "aarch64", 18: "ppc"}
_ARM64E = 2
_PLATFORMS = {1: "macOS", 2: "iOS", 3: "tvOS", 4: "watchOS", 6: "Mac Catalyst", 7: "iOS Simulator"}
_NEEDS = {
    MachO.LoadCommand.TYPE.LOAD_WEAK_DYLIB: Need.WEAK,
    MachO.LoadCommand.TYPE.REEXPORT_DYLIB: Need.REEXPORTED,
}
_SPECIAL_ORDINALS = {0: Lookup.SELF, -1: Lookup.PROGRAM, -2: Lookup.FLAT, -3: Lookup.COALESCED}
_EXPORT_WEAK, _EXPORT_REEXPORT = 0x04, 0x08
# Flags and a library ordinal, each a ULEB128, then the name in that library.
_REEXPORT_NODE = re.compile(rb"(?:[\x80-\xff]{0,9}[\x00-\x7f]){2}([^\0]*)")
_CODE_DIRECTORY = b"\xfa\xde\x0c\x02"
_CS_RESTRICT, _CS_RUNTIME = 0x800, 0x10000


def read(path: str) -> Binary:
    """What the Mach-O file at `path` holds. Raises UnreadableError."""
    with open(path, "rb") as file:
        extents = _slice_extents(file)
        targets = [_check_header(file, offset, size) for offset, size in extents]
    lief.logging.disable()
    config = MachO.ParserConfig()
    config.parse_dyld_rebases = False
    with open(path, "rb") as file:
        # LIEF takes a path only as UTF-8.
        universal = MachO.parse(path if path.isascii() else file.read(), config)
    if universal is None or len(universal) != len(extents):
        raise UnreadableError(Defect.CORRUPT, "has load commands that cannot be read")
    first, *others = (
        _read_slice(parsed, target, *extent)
        for parsed, target, extent in zip(universal, targets, extents, strict=True)
    )
    return replace(first, slices=tuple(others))


def _slice_extents(file: BinaryIO) -> list[tuple[int, int]]:
    size = os.fstat(file.fileno()).st_size
    header = file.read(8)
    entry = _FAT_ENTRIES.get(header[:4])
    if entry is None:
        return [(0, size)]
    count = int.from_bytes(header[4:])
    if not 0 < count <= _MAX_SLICES:
        raise UnreadableError(Defect.NOT_BINARY, "is not a Mach-O file")
    _check_length(8 + count * entry.size, size)
    extents = list(entry.iter_unpack(file.read(count * entry.size)))
    _check_length(max(map(sum, extents)), size)
    return extents


def _check_header(file: BinaryIO, offset: int, size: int) -> Target:
    """Refuse what is not meant for dyld, which LIEF would return as an empty library."""
    file.seek(offset)
    header = file.read(32)
    if header.startswith(b"!<arch>"):
        raise UnreadableError(Defect.LINKER_INPUT, "is a static archive")
    if header[:4] not in _THIN_ORDERS:
        raise UnreadableError(Defect.NOT_BINARY, "is not a Mach-O file")
    _check_length(offset + 32, offset + size)
    order = _THIN_ORDERS[header[:4]]
    magic, cpu, subtype, file_type, command_bytes = struct.unpack(order + "4I4xI8x", header)
    if file_type not in (_MH_EXECUTE, _MH_DYLIB, _MH_BUNDLE):
        other = (Defect.UNREAD, f"is of Mach-O type {file_type}, which dyld does not load")
        raise UnreadableError(*_NOT_FOR_LOADING.get(file_type, other))
    _check_length(offset + 32 + command_bytes, offset + size)
    return _target(order, magic, cpu, subtype)


def _check_length(needed: int, size: int) -> None:
    if needed > size:
        raise UnreadableError(Defect.TRUNCATED, f"is cut short at {size:,} bytes")


def _read_slice(parsed: MachO.Binary, target: Target, offset: int, size: int) -> Binary:
    for segment in parsed.segments:
        _check_length(offset + segment.file_offset + segment.file_size, offset + size)
    if len(parsed.commands) != parsed.header.nb_cmds:
        raise UnreadableError(Defect.CORRUPT, "has load commands that cannot be read")
    if not (parsed.has_dyld_info or parsed.has_dyld_chained_fixups):
        raise UnreadableError(Defect.UNREAD, "is static, or older than the tables of macOS 10.6")
    commands = list(parsed.libraries)
    identity = next((c for c in commands if c.command == MachO.LoadCommand.TYPE.ID_DYLIB), None)
    needed = [command for command in commands if command is not identity]
    dependencies = tuple(
        Dependency(_library(command), _NEEDS.get(command.command, Need.REQUIRED))
        for command in needed
    )
    exports, renamed = _exports(parsed)
    imports = SymbolTable.of(_imports(parsed, dependencies, {entry.name for entry in exports}))
    rpaths = tuple(_string(command, command.path_offset) for command in parsed.rpaths)
    is_program = parsed.header.file_type == MachO.Header.FILE_TYPE.EXECUTE
    platform, minimum_os, sdk = _build_version(parsed)
    return Binary(
        target=target,
        kind=Kind.PROGRAM if is_program else Kind.LIBRARY,
        exports=SymbolTable.of(exports).sorted(),
        imports=imports,
        symbol_count=len(exports) + len(imports),
        soname=_library(identity) if identity else None,
        dependencies=dependencies,
        search_paths=(SearchPath("LC_RPATH", rpaths),) if rpaths else (),
        renamed=tuple(renamed),
        macho=MachODetails(
            platform=platform,
            minimum_os=minimum_os,
            sdk=sdk,
            two_level=parsed.header.has(MachO.Header.FLAGS.TWOLEVEL),
            weak_definitions=parsed.header.has(MachO.Header.FLAGS.WEAK_DEFINES),
            signed=parsed.has_code_signature,
            restricted=is_program and _is_restricted(parsed),
            compatibility=_version(identity.compatibility_version) if identity else (),
            needed_compatibility=tuple(_version(c.compatibility_version) for c in needed),
        ),
    )


def _target(order: str, magic: int, cpu: int, subtype: int) -> Target:
    machine = _MACHINES.get(cpu, f"CPU type {cpu}")
    if machine == "aarch64" and subtype & 0xFF == _ARM64E:
        machine = "arm64e"
    return Target(Format.MACHO, machine, 64 if magic & 1 else 32, order == "<")


def _exports(parsed: MachO.Binary) -> tuple[list[SymbolRow], list[tuple[str, str]]]:
    trie = parsed.dyld_exports_trie or parsed.dyld_info
    if trie is None:
        return [], []
    entries, renamed = [], []
    for export in trie.exports:
        if export.symbol is None:
            continue
        name, flags, library = _text(export.symbol.name), export.flags, ""
        if flags & _EXPORT_REEXPORT:
            if export.alias_library is None:
                raise UnreadableError(Defect.CORRUPT, "re-exports from a library it does not name")
            library = _library(export.alias_library)
            # LIEF's `alias` repeats the export's own name, so the other is read from the trie.
            raw = trie.export_trie if isinstance(trie, MachO.DyldInfo) else trie.content
            original = _REEXPORT_NODE.match(raw, export.node_offset)
            if original and decode(original[1]) not in ("", name):
                renamed.append((name, decode(original[1])))
        entries.append(
            SymbolRow(name, Trait.WEAK if flags & _EXPORT_WEAK else Trait(0), 0, "", library)
        )
    return entries, renamed


def _imports(
    parsed: MachO.Binary, dependencies: tuple[Dependency, ...], defined: set[str]
) -> Iterator[SymbolRow]:
    """One entry for each symbol and library: weak or lazy only if every use is."""
    libraries = {number: dependency.name for number, dependency in enumerate(dependencies, 1)}
    libraries |= {number: lookup.value for number, lookup in _SPECIAL_ORDINALS.items()}
    merged: dict[tuple[str, str], Trait] = {}
    for symbol, ordinal, traits in dict.fromkeys(_uses(parsed)):
        if ordinal not in libraries:
            raise UnreadableError(Defect.CORRUPT, "imports from a library that it does not name")
        key = (_text(symbol), libraries[ordinal])
        merged[key] = merged.get(key, traits) & traits
    for (name, library), traits in merged.items():
        own = name in defined and library in (Lookup.FLAT, Lookup.COALESCED)
        yield SymbolRow(name, traits | Trait.OWN if own else traits, library=library)


def _uses(parsed: MachO.Binary) -> Iterator[tuple[str | bytes, int, Trait]]:
    """The name, library ordinal and traits at each place that dyld binds."""
    classes, plain = MachO.DyldBindingInfo.CLASS, Trait(0)
    for use in parsed.bindings:
        if use is None or use.symbol is None:
            continue
        traits = Trait.WEAK if use.weak_import else plain
        kind = use.binding_class if isinstance(use, MachO.DyldBindingInfo) else None
        if kind is classes.WEAK:
            # This use is bound already. dyld rebinds it only if an earlier file defines the name.
            yield use.symbol.name, -3, Trait.WEAK
        else:
            lazy = kind is classes.LAZY
            yield use.symbol.name, use.library_ordinal, traits | Trait.LAZY if lazy else traits


def _build_version(parsed: MachO.Binary) -> tuple[str, tuple[int, ...], tuple[int, ...]]:
    """The platform, its oldest version that the file runs on, and the SDK's version."""
    builds = [command for command in parsed.commands if isinstance(command, MachO.BuildVersion)]
    if builds:
        # A file for both macOS and Mac Catalyst has two, and macOS has the lower number.
        number, build = min(
            ((int.from_bytes(build.data[8:12], "little"), build) for build in builds),
            key=lambda pair: pair[0],
        )
        platform = _PLATFORMS.get(number, f"Apple's platform {number}")
        return platform, _version(build.minos), _version(build.sdk)
    if old := parsed.version_min:
        is_macos = old.command == MachO.LoadCommand.TYPE.VERSION_MIN_MACOSX
        return "macOS" if is_macos else "iOS", _version(old.version), _version(old.sdk)
    return "macOS", (), ()


def _is_restricted(parsed: MachO.Binary) -> bool:
    """Whether it has a __RESTRICT segment, or the hardened runtime and may not use variables."""
    if parsed.has_segment("__RESTRICT"):
        return True
    signature = bytes(parsed.code_signature.content) if parsed.code_signature else b""
    start = signature.find(_CODE_DIRECTORY)
    flags = int.from_bytes(signature[start + 12 : start + 16]) if start >= 0 else 0
    entitled = b"com.apple.security.cs.allow-dyld-environment-variables" in signature
    return bool(flags & (_CS_RESTRICT | _CS_RUNTIME)) and not entitled


def _version(parts: Iterable[int]) -> tuple[int, ...]:
    major, minor, patch = parts
    return (major, minor, patch) if patch else (major, minor)


def _library(command: MachO.DylibCommand) -> str:
    return _string(command, command.name_offset)


def _string(command: MachO.LoadCommand, offset: int) -> str:
    """From the command's own bytes, since LIEF raises on a path that is not UTF-8."""
    return decode(bytes(command.data[offset:]).partition(b"\0")[0])


def _text(name: str | bytes) -> str:
    """LIEF gives a name that is not UTF-8 as bytes."""
    return decode(name) if isinstance(name, bytes) else name
