"""The processes of a recorded run, each with the program and the variables that it had."""

import os
import shutil
from collections.abc import Iterator
from dataclasses import dataclass

from symgraph.commands.run.trace.calls import CallResult, TracedCall, TracedProcess
from symgraph.commands.run.trace.reader import read_trace
from symgraph.commands.run.trace.recording import ProgramStart, Recording
from symgraph.commands.run.trace.tracer import REAL_NAMES
from symgraph.model.stack import NativeFrame


@dataclass(frozen=True, eq=False, kw_only=True)
class RealProcess:
    trace: TracedProcess
    program: str | None
    """None if it cannot be found any more."""
    folder: str
    variables: dict[str, str]
    cut: str | None
    """Completes "Its trace was cut short ..."."""
    is_command: bool
    """This process's exit status is the command's."""
    interrupted: str | None
    """The library that it was loading when it ended."""
    stack: tuple[NativeFrame, ...]
    """Where it crashed, if that was seen."""

    @property
    def name(self) -> str:
        return self.program or self.trace.start.name


def processes_of(recording: Recording) -> Iterator[RealProcess]:
    """The processes, in the order in which they started."""
    last_of_pid = {each.pid: each for each in recording.traces}
    for written in recording.traces:
        program_start = written.program_start
        variables = {k: v for k, v in program_start.variables.items() if k not in REAL_NAMES}
        is_last = last_of_pid[written.pid] is written
        # With this variable, which ldd sets, the loader only lists the libraries and ends.
        is_listing = "LD_TRACE_LOADED_OBJECTS" in variables
        has_end = is_last and not (written.cut or written.outlives or is_listing)
        for trace in read_trace(written.text, written.own_pid):
            if written.cut:
                del trace.calls[-1:]
            elif _is_refused(trace.start, recording.errors):
                trace.start.result = CallResult.FAILED
            yield RealProcess(
                trace=trace,
                program=_program(program_start),
                folder=program_start.folder,
                variables=variables,
                cut=written.cut,
                is_command=is_last and recording.pid == written.pid == trace.pid,
                interrupted=_interrupted(trace, program_start) if has_end else None,
                stack=recording.stacks.get(trace.pid, ()) if is_last else (),
            )


def _interrupted(trace: TracedProcess, program_start: ProgramStart) -> str | None:
    last = (trace.start, *trace.calls)[-1]
    if last.result is CallResult.UNFINISHED and last.mapped:
        return last.mapped[0] if trace.calls else program_start.executable
    return trace.initialising


def _is_refused(start: TracedCall, errors: bytes) -> bool:
    """Whether the start failed on a missing library.

    The trace alone looks the same after a kill.
    """
    if start.result is not CallResult.UNFINISHED or not start.requests:
        return False
    name = start.requests[-1].name
    return os.fsencode(f"{start.name}: error while loading shared libraries: {name}: ") in errors


def _program(program_start: ProgramStart) -> str | None:
    """The program's path. argv[0] is preferred, because it leads to a virtual environment."""
    name, executable = program_start.name, program_start.executable
    path = program_start.variables.get("PATH", os.defpath).split(os.pathsep)
    places = (
        os.path.join(program_start.folder, each, name) for each in ([""] if "/" in name else path)
    )
    named = next(map(os.path.normpath, filter(shutil.which, places)), None)
    is_other = os.path.realpath(named or os.sep) != executable and os.path.isfile(executable)
    return executable if is_other else named
