"""What an audit learns of one package, beyond what a scan of it would."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from symgraph.environment.archives.platforms import Platform, SystemVersion
from symgraph.environment.files import NativeFile
from symgraph.model.finding import Unchecked
from symgraph.model.package import Package
from symgraph.model.text import dotted
from symgraph.simulate.world import Run


@dataclass(frozen=True)
class Demand:
    """One file's need of a version of the system."""

    family: str
    """`GLIBC`, `GLIBCXX`, `macOS`, ..."""
    version: SystemVersion
    file: NativeFile
    symbols: tuple[str, ...] = ()
    library: str | None = None
    """Set if it is the library itself that older systems lack."""
    marker: str | None = None
    """The symbol version, if that is not spelt as `label` is: GLIBC_ABI_DT_RELR."""

    @property
    def label(self) -> str:
        """ "GLIBC_2.28", "macOS 14.0"."""
        return f"{self.family}{'_' if self.family.isupper() else ' '}{dotted(self.version)}"


@dataclass(frozen=True)
class Forbidden:
    """A symbol or a version of a promised library that only some of a tag's systems export."""

    file: NativeFile
    library: str
    symbol: str
    until: SystemVersion | None
    """The first glibc whose tag allows it."""


@dataclass(frozen=True, kw_only=True)
class Fit:
    """How an archive's files compare with one platform that it claims."""

    platform: Platform
    is_claimed: bool
    """False if the archive claims to run anywhere, and `platform` is that of its files."""
    floors: Mapping[str, SystemVersion]
    allowed: Mapping[str, SystemVersion]
    excess: tuple[Demand, ...]
    """The demands above what is allowed, the highest of each family first."""
    forbidden: tuple[Forbidden, ...]
    outside: Mapping[str, list[NativeFile]]
    """Libraries that nothing promises, and the files that need each."""
    strays: Mapping[NativeFile, str]
    """Files for another machine that are meant to be loaded, each with what it is built for."""
    extensions: Sequence[NativeFile]
    """Its extension modules."""
    newer_cpu: Sequence[NativeFile]
    """Files that are marked for a higher x86-64 level than is claimed, the highest first."""
    oldest_tag: str
    """The widest claim that the floors allow."""

    @property
    def best_tag(self) -> str | None:
        """The widest claim that is true, if one for this processor is."""
        if self.strays:
            return None
        is_for_few = self.newer_cpu and self.platform.tag.startswith(("many", "musl"))
        is_local = self.outside or is_for_few or any(f.until is None for f in self.forbidden)
        return f"linux_{self.platform.machine}" if is_local else self.oldest_tag


@dataclass(frozen=True)
class Undeclared:
    provider: Package
    needs: tuple[tuple[NativeFile, NativeFile], ...]
    """(the file that needs a library, that library)."""
    may_arrive: bool
    """A declared dependency brings the provider along, or might."""


@dataclass(frozen=True)
class Unused:
    dependency: Package
    libraries: tuple[NativeFile, ...]
    linked_by: tuple[NativeFile, ...]
    """Files that link one of the libraries and take no symbol from it."""
    has_programs: bool


@dataclass(frozen=True)
class Leak:
    file: NativeFile
    project: str
    symbols: tuple[str, ...]


@dataclass(frozen=True)
class LooseRange:
    """A requirement that admits releases with which the package does not load."""

    declared: str
    failing: tuple[Package, ...]
    """Oldest first."""
    reason: str
    """Why the last of them fails."""
    requirement: str | None
    """What to declare. None if no release was seen to load."""


class FailedImport(NamedTuple):
    run: Run
    path: str
    error: str


@dataclass(frozen=True, kw_only=True)
class Audit:
    package: Package
    fit: Fit | None = None
    """None for a package that is installed already."""
    undeclared: tuple[Undeclared, ...]
    unused: tuple[Unused, ...]
    failed_imports: tuple[FailedImport, ...] = ()
    leaks: tuple[Leak, ...]
    vital: frozenset[str] = frozenset()
    """Of the outside libraries, those without which an entry point fails."""
    imported: frozenset[NativeFile] = frozenset()
    """The files that an import or a program is sure to load."""
    doubtful: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """Of the outside libraries, those that these absent dependencies might have after all."""
    awaited: frozenset[str] = frozenset()
    """The libraries that are left to dependencies that are not at hand."""
    doubts: tuple[Unchecked, ...] = ()
    """Other reasons why a file that did not fail is not known to load."""
    loose: tuple[LooseRange, ...] = ()
