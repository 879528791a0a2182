"""What running code asks of its process. A module's trace is a list of these."""

from dataclasses import dataclass
from typing import TypeAlias

from symgraph.loader.process import Mode
from symgraph.runtime.python.finder import Found
from symgraph.runtime.python.values import Line, Module


@dataclass(frozen=True)
class ImportFile:
    """Load a module from a file that the code has picked itself."""

    name: str
    found: Found


@dataclass(frozen=True)
class OpenLibrary:
    name: str
    mode: Mode
    mode_line: Line


@dataclass(frozen=True)
class SetFlags:
    """`sys.setdlopenflags`."""

    mode: Mode
    inherits: bool
    """`mode` adds to the flags with which the running module was entered."""
    mode_line: Line


@dataclass(frozen=True)
class AddSearchFolder:
    folder: str


@dataclass(frozen=True)
class ChangePath:
    """A change to `sys.path`."""

    removed: tuple[str, ...]
    inserted: tuple[tuple[int | None, str], ...]
    """Each new entry after its index, which is None at the end."""


@dataclass(frozen=True)
class Rebind:
    """A change to `sys.modules`."""

    name: str
    module: Module | None


@dataclass(frozen=True)
class Unfollowed:
    """Code that may load a library, and could not be followed."""

    line: Line
    reason: str
    is_global: bool = False


@dataclass(frozen=True)
class CarryOn:
    """Go past an exception that no native file caused, unless an importer will stop it."""

    is_import_error: bool


@dataclass(frozen=True)
class CountOn:
    """Fails unless these modules are imported, so that a statement importing them can wait."""

    names: tuple[str, ...]


Request: TypeAlias = (
    str
    | ImportFile
    | OpenLibrary
    | SetFlags
    | AddSearchFolder
    | ChangePath
    | Rebind
    | Unfollowed
    | CarryOn
    | CountOn
)
"""A string is the absolute name of a module to import."""
