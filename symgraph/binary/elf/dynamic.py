"""Names, search paths, flags and versions, decoded by LIEF.

LIEF reads all of the file that it is given. So it gets a small ELF image, made in memory, that
holds only the dynamic table and the tables that it points to.
"""

from dataclasses import dataclass
from functools import cache

import lief

from symgraph.binary.elf.layout import DT, PT, ElfFile, ProgramHeader, corrupt
from symgraph.binary.limits import refuse_past
from symgraph.binary.record import (
    Defect,
    Dependency,
    Need,
    SearchPath,
    UnreadableError,
    VersionNeed,
)
from symgraph.binary.symbols import decode

_NEEDS: dict[int, Need] = {
    DT.NEEDED: Need.REQUIRED,
    DT.FILTER: Need.FILTER,
    DT.AUXILIARY: Need.AUXILIARY,
}
_TEXT_TAGS = {DT.NEEDED, DT.FILTER, DT.AUXILIARY, DT.SONAME, DT.RPATH, DT.RUNPATH}
_KEPT_TAGS = {*_TEXT_TAGS, DT.FLAGS, DT.FLAGS_1, DT.STRSZ, DT.VERDEFNUM, DT.VERNEEDNUM}
_MAX_ENTRIES = 990  # LIEF drops what follows its thousandth entry, and does not say so.
_MAX_VERSION_BYTES = 1 << 20
_VER_FLG_BASE, _VER_FLG_WEAK = 1, 2
_INDEX_MASK = 0x7FFF


@dataclass(frozen=True, kw_only=True)
class Dynamic:
    soname: str | None
    dependencies: tuple[Dependency, ...]
    search_paths: tuple[SearchPath, ...]
    flags: tuple[str, ...]
    version_needs: tuple[VersionNeed, ...]
    version_definitions: tuple[str, ...]
    versions: dict[int, tuple[str, str]]
    """The version, and for a need its library, that each index in DT_VERSYM stands for."""


def read_dynamic(layout: ElfFile, strings: bytes) -> Dynamic:
    image = lief.ELF.parse(_compact_image(layout, strings), _minimal_config())
    if image is None:
        raise corrupt("its dynamic table cannot be parsed")
    try:
        return _decoded(image, layout, strings)
    except UnicodeDecodeError:
        # LIEF gives most such names as bytes, and raises for the rest.
        raise UnreadableError(Defect.UNREAD, "has a version entry that is not UTF-8") from None


@cache
def _minimal_config() -> lief.ELF.ParserConfig:
    lief.logging.disable()
    config = lief.ELF.ParserConfig()
    config.parse_dyn_symbols = config.parse_symtab_symbols = config.parse_relocations = False
    config.parse_notes = config.parse_overlay = False
    return config


def _decoded(image: lief.ELF.Binary, layout: ElfFile, strings: bytes) -> Dynamic:
    entries = list(image.dynamic_entries)
    needs, definitions = _version_needs(image), _version_definitions(image)
    if len(definitions) < layout.tags.get(DT.VERDEFNUM, 0) or (
        len(image.symbols_version_requirement) < layout.tags.get(DT.VERNEEDNUM, 0)
    ):
        raise corrupt("its version tables are shorter than it says")
    sonames = [_text(e.name) for e in entries if isinstance(e, lief.ELF.DynamicSharedObject)]
    return Dynamic(
        soname=sonames[-1] if sonames else None,
        dependencies=_dependencies(layout, strings),
        search_paths=_search_paths(entries),
        flags=_flags(entries, layout),
        version_needs=tuple(needs.values()),
        version_definitions=tuple(name for _, name in definitions),
        versions={index: (name, "") for index, name in definitions if index}
        | {index: (need.version, need.library) for index, need in needs.items()},
    )


def _compact_image(layout: ElfFile, strings: bytes) -> bytes:
    """A header, two program headers, the dynamic table and its tables, mapped at address 0."""
    entries = [(tag, value) for tag, value in layout.entries if tag in _KEPT_TAGS]
    refuse_past(len(entries), _MAX_ENTRIES, "dependencies")
    if any(tag in _TEXT_TAGS and value >= len(strings) for tag, value in entries):
        raise corrupt("a name in its dynamic table lies outside the string table")
    tables = {
        tag: layout.read_up_to(layout.tags[tag], _MAX_VERSION_BYTES, "version table")
        for tag in (DT.VERDEF, DT.VERNEED)
        if tag in layout.tags
    } | {DT.STRTAB: strings}

    encoding = layout.encoding
    start = encoding.header.size + 2 * encoding.segment.size
    length = (len(entries) + len(tables) + 1) * encoding.dynamic.size
    end = start + length
    for tag, table in tables.items():
        entries.append((tag, end))
        end += len(table)
    header = layout.header._replace(phoff=encoding.header.size, phnum=2, shoff=0, shnum=0)
    return b"".join(
        [
            encoding.header.pack(*header),
            encoding.pack_segment(ProgramHeader(PT.LOAD, 4, 0, 0, 0, end, end, 1)),
            encoding.pack_segment(ProgramHeader(PT.DYNAMIC, 4, start, start, 0, length, length, 1)),
            *(encoding.dynamic.pack(*entry) for entry in [*entries, (0, 0)]),
            *tables.values(),
        ]
    )


def _dependencies(layout: ElfFile, strings: bytes) -> tuple[Dependency, ...]:
    """LIEF 0.17, the newest for old hosts, does not give the names of filters."""
    needs = [(at, strings.find(b"\0", at), tag) for tag, at in layout.entries if tag in _NEEDS]
    return tuple(
        Dependency(decode(strings[start : end if end >= 0 else None]), _NEEDS[tag])
        for start, end, tag in needs
    )


def _search_paths(entries: list[lief.ELF.DynamicEntry]) -> tuple[SearchPath, ...]:
    texts = {}
    for entry in entries:
        if isinstance(entry, lief.ELF.DynamicEntryRpath):
            texts["RPATH"] = _text(entry.rpath)
        elif isinstance(entry, lief.ELF.DynamicEntryRunPath):
            texts["RUNPATH"] = _text(entry.runpath)
    return tuple(SearchPath(tag, tuple(t.split(":")) if t else ()) for tag, t in texts.items())


def _flags(entries: list[lief.ELF.DynamicEntry], layout: ElfFile) -> tuple[str, ...]:
    names = {
        flag.name
        for entry in entries
        if isinstance(entry, lief.ELF.DynamicEntryFlags)
        for flag in entry.flags
    }
    names |= {tag.name for tag in (DT.SYMBOLIC, DT.BIND_NOW) if tag in layout.tags}
    return tuple(sorted({name.replace("BIND_NOW", "NOW") for name in names}))


def _version_needs(image: lief.ELF.Binary) -> dict[int, VersionNeed]:
    return {
        version.other & _INDEX_MASK: VersionNeed(
            _text(library.name), _text(version.name), bool(version.flags & _VER_FLG_WEAK)
        )
        for library in image.symbols_version_requirement
        for version in library.get_auxiliary_symbols()
    }


def _version_definitions(image: lief.ELF.Binary) -> list[tuple[int, str]]:
    """(index, name), with index 0 for the entry that names the file and versions nothing."""
    return [
        (0 if definition.flags & _VER_FLG_BASE else definition.ndx & _INDEX_MASK, _text(own.name))
        for definition in image.symbols_version_definition
        for own in list(definition.auxiliary_symbols)[:1]
    ]


def _text(name: str | bytes) -> str:
    """LIEF gives bytes for a name that is not UTF-8."""
    return decode(name) if isinstance(name, bytes) else name
