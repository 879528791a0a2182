"""The ways in which a load goes wrong, in the same terms for every loader."""

from dataclasses import dataclass

from symgraph.binary.symbols import Rows
from symgraph.environment.files import NativeFile
from symgraph.loader.image import Attempt, Image


@dataclass(frozen=True, eq=False, kw_only=True)
class Failure:
    message: str
    """The loader's own text."""
    requester: Image | None
    """The image that needed the missing thing. None if the file that was asked for failed."""


@dataclass(frozen=True, eq=False, kw_only=True)
class LibraryNotFound(Failure):
    name: str
    attempts: tuple[Attempt, ...]


@dataclass(frozen=True, eq=False, kw_only=True)
class FileRefused(Failure):
    """The search ended at a file that cannot be loaded."""

    file: NativeFile
    reason: str
    """Completes the sentence "The file ..."."""


@dataclass(frozen=True, eq=False, kw_only=True)
class VersionNotFound(Failure):
    requester: Image
    provider: Image
    version: str

    def symbols(self) -> list[str]:
        """The requester's imports that have this version."""
        imports = self.requester.binary.imports
        label = imports.labels.index(self.version) if self.version in imports.labels else -1
        return imports.names((imports.versions == label).nonzero()[0])


@dataclass(frozen=True, eq=False, kw_only=True)
class HostTooOld(Failure):
    """The file needs a newer C library or operating system."""

    requester: Image
    provider: Image | None
    system: str
    """`glibc` or `macOS`."""
    needed: tuple[int, ...]
    present: tuple[int, ...]
    rows: Rows
    """The requester's imports that need a newer system than the host."""


@dataclass(frozen=True, eq=False, kw_only=True)
class SymbolsNotFound(Failure):
    requester: Image
    rows: Rows
    """All of the requester's imports that nothing satisfies. The message names the first."""
    scope: tuple[Image, ...]
    """Where the loader looked."""


@dataclass(frozen=True, eq=False, kw_only=True)
class StaticTlsExhausted(Failure):
    image: Image
    """The image whose thread-local block does not fit."""
    available: int
    users: tuple[Image, ...]
    """The images loaded since start-up that took static space before it."""


@dataclass(frozen=True, eq=False, kw_only=True)
class ExecutableStackRefused(Failure):
    file: NativeFile


@dataclass(frozen=True, eq=False, kw_only=True)
class RiskyDllCopy(Failure):
    """The loaded copy of a library has every symbol, but is too old or was chosen by chance."""

    requester: Image
    name: str
    winner: NativeFile
    loser: NativeFile | None
    """The copy that would have been loaded otherwise, if one is on this disk."""
    reason: str
    """A whole sentence."""
