"""One cause of trouble, and what could not be checked."""

from dataclasses import dataclass
from enum import StrEnum

from symgraph.model.package import Package


class Severity(StrEnum):
    """How far a fault reaches. Members are listed from the worst down."""

    ERROR = "error"
    WARNING = "warning"
    NOTE = "note"

    @property
    def rank(self) -> int:
        """A sort key that puts the worst first."""
        return list(Severity).index(self)


@dataclass(frozen=True, order=True)
class Source:
    """A line of Python or R code."""

    file: str
    line: int


@dataclass(frozen=True)
class Symbol:
    """A symbol as the loader spells it and as a programmer does."""

    name: str
    demangled: str


@dataclass(frozen=True)
class Related:
    """Another file with a part in a finding."""

    path: str
    package: Package | None
    role: str


@dataclass(frozen=True, kw_only=True)
class Finding:
    """One cause, with the files it concerns and its remedy."""

    id: str
    """The same for the same fault in another prefix or on another machine."""
    rule: str
    severity: Severity
    message: str
    """A headline, then a line for each sentence of detail. Indented lines are list items."""
    path: str
    package: Package | None = None
    fix: str | None = None
    loader_message: str | None = None
    steps: tuple[str, ...] = ()
    """The arguments with which `symgraph load` shows the fault."""
    source: Source | None = None
    symbols: tuple[Symbol, ...] = ()
    related: tuple[Related, ...] = ()

    @property
    def headline(self) -> str:
        """The first line of the message."""
        return self.message.partition("\n")[0]


@dataclass(frozen=True, order=True)
class Unchecked:
    """Something that is neither passed nor failed, and why."""

    path: str
    reason: str
