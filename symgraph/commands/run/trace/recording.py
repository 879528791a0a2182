"""What was recorded of a traced command."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from typing import NamedTuple

from symgraph.model.stack import NativeFrame

CRASHES = ("SIGSEGV", "SIGABRT", "SIGBUS", "SIGILL", "SIGFPE", "SIGTRAP", "SIGSYS")


class ProgramStart(NamedTuple):
    """Facts about a program at its start that come from the kernel, as the trace lacks them."""

    name: str
    """The first word of its command line."""
    executable: str
    folder: str
    variables: dict[str, str]


@dataclass
class LoaderTrace:
    """What the loader wrote for one program, and for its forks."""

    pid: int
    own_pid: int
    """The pid in the trace's lines. In a container it differs from `pid`."""
    program_start: ProgramStart
    text: bytearray = field(default_factory=bytearray)
    cut: str | None = None
    """Completes "The trace was cut short ..."."""
    outlives: bool = False
    """Its process was still running when the command ended."""

    def is_running(self) -> bool:
        return os.path.exists(f"/proc/{self.pid}")


class Detail(StrEnum):
    """How much the loader is to write, as the value of LD_DEBUG."""

    NOTHING = ""
    LOADS = "files"
    """Which loads work. It costs little, and is too little for a replay."""
    ALL = "files,libs,scopes,reloc"


@dataclass(frozen=True, kw_only=True)
class Unattended:
    """How to run a command that nobody watches. It gets no input, and its output is only kept."""

    variables: Mapping[str, str]
    folder: str
    seconds: float
    detail: Detail


@dataclass(frozen=True, kw_only=True)
class Recording:
    pid: int
    status: int
    """The exit status as a shell gives it: 128 plus the signal's number if it was killed."""
    signal: int | None = None
    errors: bytes = b""
    """The end of what it wrote to standard error."""
    has_survivors: bool = False
    """Some of its processes were still running when the command ended."""
    time_limit: float | None = None
    """The limit in seconds, if it was ended for passing that."""
    untraced: str | None = None
    """Completes "It was not traced, because ..."."""
    traces: tuple[LoaderTrace, ...] = ()
    dropped: int = 0
    """How many traces were left out to stay within the limits."""
    has_gaps: bool = False
    """A signal interrupted a loader's write. It does not try again, so lines may be missing."""
    unseen: Mapping[str, str] = field(default_factory=dict)
    """The programs that were not traced in full, and why."""
    stacks: Mapping[int, tuple[NativeFrame, ...]] = field(default_factory=dict)
    """Where each process crashed, by the pid in its trace."""
