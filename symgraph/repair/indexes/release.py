"""One published file, and what every kind of index can say about its files."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Protocol

from symgraph.environment.requirements import Pin
from symgraph.model.errors import SymgraphError
from symgraph.model.package import Package

if TYPE_CHECKING:
    from symgraph.repair.indexes.downloads import Downloads


class FetchError(SymgraphError):
    """An index or one of its files cannot be had. The message holds no secret."""


@dataclass(frozen=True, kw_only=True)
class Release:
    """A wheel or a conda package."""

    package: Package
    """Its manager is `pip` or `conda`."""
    build: str | None = None
    filename: str
    url: str = field(repr=False)
    """It may hold a password or a token, so it is never shown."""
    digest: tuple[str, str] | None = None
    """The name of a hash function, and the value that the index gives."""


class Index(Protocol):
    downloads: "Downloads"

    def releases(self, name: str) -> Sequence[Release]:
        """Those that suit the platform, newest first. For one version, the best build first."""

    def pins(self, release: Release) -> Sequence[Pin]:
        """What it requires."""

    def file_names(self, release: Release) -> Sequence[str]:
        """The paths inside it, without fetching all of it."""

    def version_key(self, version: str) -> Any:
        """Sorts versions by this index's rules. Raises ValueError for one that it cannot read."""
