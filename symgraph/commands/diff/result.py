"""What `diff` found."""

from dataclasses import dataclass

from symgraph.model.finding import Finding, Symbol
from symgraph.model.package import Package
from symgraph.model.report import Answer


@dataclass(frozen=True)
class ValueChange:
    """A package, a fact about the host or a variable. None means that a side lacks it."""

    name: str
    old: str | None
    new: str | None


@dataclass(frozen=True, kw_only=True)
class ResolutionChange:
    """A dependency that leads to another place. None means that it leads to no file."""

    name: str
    old: str | None
    new: str | None
    old_package: Package | None
    new_package: Package | None
    needed_by: tuple[str, ...]


@dataclass(frozen=True, kw_only=True)
class SymbolChange:
    """Symbols that one side's library has, and that the other side needs but cannot find."""

    library: str
    """Its path on the side that lacks them."""
    old_package: Package | None
    new_package: Package | None
    symbols: tuple[Symbol, ...]
    needed_by: tuple[str, ...]


@dataclass(frozen=True, kw_only=True)
class DiffReport(Answer):
    """`findings` are those that are new or worse. The other inherited fields describe NEW."""

    old: str
    new: str
    old_prefix: str | None
    gone: tuple[Finding, ...]
    unchanged: int
    """The errors and warnings that both sides have."""
    host_changes: tuple[ValueChange, ...]
    package_changes: tuple[ValueChange, ...]
    """Packages that are involved in a new or a fixed finding come first."""
    build_changes: tuple[ValueChange, ...]
    """Changed builds of packages that have the same version on both sides."""
    resolution_changes: tuple[ResolutionChange, ...]
    lost_symbols: tuple[SymbolChange, ...]
    regained_symbols: tuple[SymbolChange, ...]
    symbol_tables_compared: bool
    """False with a saved report, which has no tables. The symbols then come from its findings."""
