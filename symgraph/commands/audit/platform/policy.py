"""What the machines behind a Linux platform tag are sure to have."""

import re
from collections.abc import Mapping
from fnmatch import fnmatchcase
from functools import cache
from importlib import resources

from symgraph.environment.archives.platforms import Platform, System, SystemVersion
from symgraph.loader.glibc.host import release_of
from symgraph.model.known import any_of, read_table
from symgraph.model.text import version_key

_KNOWN = read_table(__package__, "policy.toml")
_C_LIBRARY = {system: any_of(_KNOWN["names"][system]) for system in (System.GLIBC, System.MUSL)}
_FAMILY = re.compile(r"(GLIBC|GLIBCXX|CXXABI|GCC|ZLIB|LIBATOMIC)_")
_NUMBERED = re.compile(_FAMILY.pattern + r"(?:[A-Z]+\d*_)?(\d[\d.]*)")
_MUSL_UNLISTED = re.compile(_KNOWN["musl"]["unlisted"], re.VERBOSE)
_TAGS: dict[SystemVersion, dict[str, dict[str, str]]] = {
    version_key(row["glibc"]): row for row in _KNOWN["tags"]
}

NEWEST_GLIBC = max(_TAGS)
SINCE_MUSL_1_2 = re.compile(_KNOWN["musl"]["since_1_2"])


def is_c_library(name: str, system: System) -> bool:
    return system in _C_LIBRARY and _C_LIBRARY[system].match(name) is not None


def host_has(name: str, platform: Platform, is_wheel: bool) -> bool:
    """Whether a package may take this library from the host, under some tag of its system."""
    promised = {System.GLIBC: _KNOWN["manylinux"], System.MUSL: _KNOWN["names"]["musllinux"]}
    is_promised = is_wheel and name in promised.get(platform.system, ())
    return is_promised or is_c_library(name, platform.system)


def first_glibc_with(library: str) -> SystemVersion:
    return version_key(_KNOWN["manylinux"].get(library, "0"))


def forbidden(library: str, system: System) -> dict[str, SystemVersion | None]:
    """The symbols of `library` that a wheel may not use, each with the first glibc to allow it."""
    is_musl = system is System.MUSL
    return {
        symbol: None if is_musl else version_key(row.get("until", "")) or None
        for row in _KNOWN["forbidden"]
        if library in row["libraries"] and (not is_musl or row.get("musl"))
        for symbol in row["symbols"].split()
    }


def exports_of(library: str) -> re.Pattern[str] | None:
    """What the names that a well-known library exports look like."""
    patterns = (text for glob, text in _KNOWN["exports"].items() if fnmatchcase(library, glob))
    return next(map(re.compile, patterns), None)


def numbered(version: str) -> tuple[str, SystemVersion] | None:
    """A symbol version's family and number, if platform tags limit it."""
    if release := release_of(version):
        return "GLIBC", release
    found = _NUMBERED.fullmatch(_KNOWN["unnumbered"].get(version, version))
    return (found[1], version_key(found[2])) if found else None


def is_unknown_version(version: str) -> bool:
    """Whether tags limit its family, and none allows it, as with GLIBC_PRIVATE."""
    return _FAMILY.match(version) is not None and numbered(version) is None


def musl_exports(name: str) -> bool:
    return name in _musl_names() or _MUSL_UNLISTED.match(name) is not None


@cache
def _musl_names() -> set[str]:
    lines = resources.files(__package__).joinpath("musl.txt").read_text("ascii").splitlines()
    return {name for line in lines if not line.startswith("#") for name in line.split()}


def newest_versions(glibc: SystemVersion, machine: str) -> dict[str, SystemVersion]:
    """For each family of symbol versions, the newest that a manylinux tag allows."""
    newest: dict[str, str] = {}
    # For a tag newer than all in the table, only the C library's version is known.
    for version, row in _TAGS.items() if glibc <= NEWEST_GLIBC else ():
        if version <= glibc:
            newest |= row.get("newest", {})
    newest |= _TAGS.get(glibc, {}).get(machine, {})
    return {"GLIBC": glibc} | {family: version_key(text) for family, text in newest.items()}


def exceeds(needed: SystemVersion, allowed: SystemVersion) -> bool:
    """GLIBC_2.3.4 is within glibc 2.3, and macOS 11.0.0 within 11.0."""
    return needed[: len(allowed)] > allowed


def oldest_tag(
    floors: Mapping[str, SystemVersion], at_least: SystemVersion, machine: str
) -> SystemVersion:
    """The glibc of the first manylinux tag that allows all of `floors`."""
    first = max(at_least, version_key(_KNOWN["first_tag"].get(machine, "0")))
    for glibc in _TAGS:
        allowed = newest_versions(glibc, machine)
        if glibc >= first and not any(exceeds(floors[name], allowed[name]) for name in floors):
            return glibc
    return max(floors.get("GLIBC", ())[:2], (NEWEST_GLIBC[0], NEWEST_GLIBC[1] + 1))
