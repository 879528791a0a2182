"""What is left of a command that ran under the loader's tracing."""

import os
from dataclasses import dataclass
from typing import NamedTuple

TRACE_NAME = "trace"
"""The loader adds a dot and the process id."""


class Snapshot(NamedTuple):
    """What the kernel told of a process, and the trace does not."""

    pid: int
    name: str
    """The first word of its command line, by which the trace knows the program. Empty if the
    process was too brief, and the rest is that of one that may have started it."""
    executable: str
    folder: str
    variables: dict[str, str]


@dataclass(frozen=True, kw_only=True)
class Recording:
    folder: str
    """Holds a trace for each process."""
    status: int
    """As a shell gives it: 128 and the number, for death by a signal."""
    signal: int | None
    errors: bytes
    """The end of what it wrote to standard error."""
    snapshots: tuple[Snapshot, ...]
    """In order. The first is of the command as it was started."""
    cut: frozenset[int]
    """The processes whose traces were cut short at the size limit."""
    dropped: int
    """How many traces were deleted to stay within the limits."""
    has_survivors: bool
    """Some of its processes were still running when the command ended."""


def pid_of(trace: str) -> int | None:
    number = trace.removeprefix(f"{TRACE_NAME}.")
    return int(number) if number.isdecimal() else None


def variables_of(pid: int | str) -> dict[str, str]:
    """Those that a process was started with."""
    with open(f"/proc/{pid}/environ", "rb") as file:
        pairs = (os.fsdecode(entry).partition("=") for entry in file.read().split(b"\0"))
    return {name: value for name, _, value in pairs if name}


def take_snapshot(pid: int) -> Snapshot | None:
    try:
        executable, folder = (os.readlink(f"/proc/{pid}/{link}") for link in ("exe", "cwd"))
        variables = variables_of(pid)
        with open(f"/proc/{pid}/cmdline", "rb") as file:
            words = file.read()
    except OSError:
        return None
    name = os.fsdecode(words.partition(b"\0")[0])
    return Snapshot(pid, name, executable, folder, variables) if words else None
