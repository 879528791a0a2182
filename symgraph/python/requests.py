"""What running code asks of its process, and the exceptions that it gets back."""

from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

import msgspec

from symgraph.loader.process import Mode
from symgraph.model.finding import Source
from symgraph.python.loads import Condition, Load, MissedModule
from symgraph.python.values import UNKNOWN, Sequence, Table, Value


@dataclass(eq=False)
class RaisedError(Exception):
    """An exception in the modelled code."""

    kinds: frozenset[str]
    """The names of its class and of that class's ancestors."""
    kind: str
    message: Value = UNKNOWN
    value: Value = None
    """The object that a handler gets, if the code made one."""
    load: Load | None = None
    """The failed load behind it, even if a handler has since raised another exception."""
    missed: MissedModule | None = None
    source: Source | None = None
    """The `raise` statement."""
    script_source: Source | None = None
    condition: Condition | None = None
    """The test of the undecided branch that the exception ended."""
    package: str = ""
    """The top-level package whose import it ended."""
    is_sure: bool = True
    """False if code that was not followed may have prevented it."""

    @property
    def is_native(self) -> bool:
        """Whether a native file is its cause."""
        return bool(self.load or (self.missed and self.missed.other_abi))

    @property
    def summary(self) -> object:
        """Everything about the exception that can affect the code that catches it."""
        return self.kinds, self.message, self.is_native, self.is_sure


class CodePlace(msgspec.Struct, frozen=True):
    """Where a request is made."""

    line: tuple[str, int] | None = None
    condition: Condition | None = None
    is_guarded: bool = False
    """The request is inside a `try` that has handlers."""
    script_source: Source | None = None
    """The line of the script that is being run, if any is."""


class OpenExtension(NamedTuple):
    path: str


class OpenLibrary(NamedTuple):
    name: str
    mode: Mode
    mode_source: Source


class AddSearchFolder(NamedTuple):
    folder: str
    call: tuple[str, int]
    """The module and its request count, so that an abandoned replay does not add it twice."""


class RemoveSearchFolder(NamedTuple):
    added: AddSearchFolder


class MissLibrary(NamedTuple):
    """`find_library` found nothing."""

    name: str


class UseFunction(NamedTuple):
    """The code takes a function from a ctypes library."""

    library: str
    name: str


class MissExtension(NamedTuple):
    """The code needs a module that is in one of the folders, but built for another Python."""

    name: str
    folders: tuple[str, ...]


class NotFollowed(NamedTuple):
    """Code that may load something was not followed."""

    source: Source
    reason: str
    may_preload: bool
    is_global: bool


class Skipped(NamedTuple):
    """The module has skipped calls, so its package may raise where the real one would not."""


class Escape(NamedTuple):
    """An exception leaves the module's top level."""

    error: RaisedError
    is_doubtful: bool
    """Calls were skipped before it, which might have prevented it."""


class MayEscape(NamedTuple):
    """An exception is raised on an undecided path, and the module has no handler for it."""

    error: RaisedError


class SlotRead(NamedTuple):
    """The code read a slot whose value differs between sessions."""

    table: Table
    key: Value
    seen: Value


class Write(NamedTuple):
    table: Table
    key: Value
    value: Value


class Extend(NamedTuple):
    sequence: Sequence
    items: tuple[Value, ...]


Request: TypeAlias = (
    str
    | OpenExtension
    | OpenLibrary
    | AddSearchFolder
    | RemoveSearchFolder
    | MissLibrary
    | UseFunction
    | MissExtension
    | NotFollowed
    | Skipped
    | Escape
    | MayEscape
    | SlotRead
    | Write
    | Extend
)
"""A string is the absolute name of a module to import."""
