"""What the trace shows of a process: its start, and each dlopen and dlclose."""

from dataclasses import dataclass, field
from enum import Enum, auto

from symgraph.loader.process import Mode


class CallResult(Enum):
    LOADED = auto()
    FAILED = auto()
    UNFINISHED = auto()
    """The trace ends before the loader had finished, as after a crash."""


@dataclass
class LibraryRequest:
    """One library that the loader looked for."""

    name: str
    requester: str
    path: str
    """The last file that it tried."""
    is_mapped: bool = False
    """If not, the search failed, or led to a file that was loaded already."""


@dataclass
class TracedCall:
    """A dlopen, or the start of a program."""

    name: str
    caller: str | None = None
    mode: Mode = Mode.NOW
    requests: list[LibraryRequest] = field(default_factory=list)
    """Empty if it opened a library that was loaded already."""
    result: CallResult = CallResult.UNFINISHED
    error: str | None = None
    """The trace has the text only of errors in symbols and versions."""
    closed: list[str] = field(default_factory=list)
    """The files that dlclose unloaded after it."""
    initialising: str | None = None
    """The last of the call's files whose initialisers ran. None once the call has returned."""

    @property
    def mapped(self) -> list[str]:
        return [request.path for request in self.requests if request.is_mapped]


@dataclass
class TracedProcess:
    pid: int
    start: TracedCall
    """Its name is the first word of the command line."""
    calls: list[TracedCall] = field(default_factory=list)
    last_error: tuple[str, str] | None = None
    """The file and the symbol, if the trace ends in a failed lookup."""
    initialising: str | None = None
    """The library whose initialisers were running when the trace ended."""
    has_own_loader: bool = False
    """It was started as `ld.so PROGRAM`."""
    has_namespaces: bool = False
