"""The processes of a recorded run, each with the program and the variables that it had."""

import os
import shutil
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from symgraph.model.groups import grouped
from symgraph.runtime.trace.calls import Call, Result, TracedProcess
from symgraph.runtime.trace.reader import read_trace
from symgraph.runtime.trace.recording import Recording, Snapshot, pid_of


@dataclass(frozen=True, eq=False, kw_only=True)
class RealProcess:
    trace: TracedProcess
    program: str | None
    """None if it cannot be found any more."""
    folder: str
    variables: dict[str, str]
    has_own_variables: bool
    """If not, they are inherited ones, and the trace must supply those of the loader."""

    @property
    def name(self) -> str:
        return self.program or self.trace.start.name


def processes_of(recording: Recording) -> Iterator[RealProcess]:
    """In the order in which they started."""
    start, *snapshots = recording.snapshots
    by_pid = {some[0].pid: some for some in grouped(snapshots, lambda each: each.pid)}
    order = {pid: place for place, pid in enumerate(by_pid)}
    names = {pid: name for name in os.listdir(recording.folder) if (pid := pid_of(name))}
    for pid in sorted(names, key=lambda pid: (order.get(pid, len(order)), pid)):
        try:
            with open(os.path.join(recording.folder, names[pid]), "rb") as file:
                traces = list(read_trace(file.read(), pid))
        except FileNotFoundError:  # of a process that outlived the command
            continue
        started = [trace.start.name for trace in traces if trace.pid == pid]
        for trace in traces:
            if pid in recording.cut:
                del trace.calls[-1:]
            elif _is_refused(trace.start, recording.errors):
                trace.start.result = Result.FAILED
            is_once = started.count(trace.start.name) == 1
            yield _identified(trace, [start, *by_pid.get(pid, ())], is_once)


def _is_refused(start: Call, errors: bytes) -> bool:
    """A start that fails in a search just ends its trace, as one that is killed does."""
    if start.result is not Result.UNFINISHED or not start.requests:
        return False
    name = start.requests[-1].name
    return os.fsencode(f"{start.name}: error while loading shared libraries: {name}: ") in errors


def _identified(trace: TracedProcess, known: Sequence[Snapshot], is_once: bool) -> RealProcess:
    name = trace.start.name
    own = next((each for each in reversed(known) if each.name == name), None)
    places = [(each, _program(name, each)) for each in ([own] if own else reversed(known))]
    nearest, program = next((place for place in places if place[1]), places[0])
    # The name is only argv[0], but it is what leads to a virtual environment.
    if own and os.path.realpath(program or os.sep) != own.executable:
        program = own.executable if os.path.isfile(own.executable) else program
    return RealProcess(
        trace=trace,
        program=program,
        folder=nearest.folder,
        variables={k: v for k, v in nearest.variables.items() if not k.startswith("LD_DEBUG")},
        has_own_variables=bool(own) and is_once,
    )


def _program(name: str, snapshot: Snapshot) -> str | None:
    path = snapshot.variables.get("PATH", os.defpath).split(os.pathsep)
    places = (os.path.join(snapshot.folder, each, name) for each in ([""] if "/" in name else path))
    return next(map(os.path.normpath, filter(shutil.which, places)), None)
