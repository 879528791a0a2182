"""Finds the file that a real process was loading when it died, if the replay shows no error."""

import re
import signal

from msgspec import structs

from symgraph.commands.run.result import is_failure
from symgraph.commands.run.trace.processes import RealProcess
from symgraph.commands.run.trace.recording import CRASHES, Recording
from symgraph.environment.files import NativeFile
from symgraph.faults.base.diagnosis import Diagnosis
from symgraph.faults.interrupted_load import interrupted_load
from symgraph.simulate.evidence import Reach

_LOWEST_SIGNAL_STATUS = 129


def crash_of(recording: Recording) -> str | None:
    """The signal that killed the command, or one of its processes as a shell or Python tells it."""
    if recording.time_limit:  # that signal was ours
        return None
    own = [name for name in CRASHES if 128 + signal.Signals[name] == recording.status]
    told = (name for name in CRASHES if re.search(_as_printed(name), recording.errors))
    return own[0] if own else next(told, None)


def diagnose_crash(real: RealProcess, known: Diagnosis, recording: Recording) -> Diagnosis | None:
    """None if something else may have ended the process, as a parent ends its workers.

    `known` is a scan, or else the replay of that process.
    """
    evidence = known.evidence
    file = evidence.environment.files.open(real.interrupted or "")
    if not isinstance(file, NativeFile) or recording.has_gaps or recording.time_limit:
        return None
    if recording.signal and not real.is_command:
        return None
    crash, is_in_initialiser = crash_of(recording), real.interrupted == real.trace.initialising
    has_exited = real.is_command and 0 < recording.status < _LOWEST_SIGNAL_STATUS
    if not (crash or (has_exited and is_in_initialiser and real.trace.calls)):
        return None
    reach = Reach.NAMED if is_failure(recording.status) else Reach.CAUGHT
    fault = interrupted_load(evidence, file, is_in_initialiser, crash, reach)
    owner = evidence.environment.owner(file)
    own = (p for p in known.problems if owner and p.package == owner and p.needs_fixing)
    if problem := next(own, None):
        # The package does not fit where it is, which is the likeliest reason for its crash too.
        cause = structs.replace(problem.lead.cause, key=problem)
        faults = [structs.replace(each, cause=cause) for each in (fault, *problem.faults)]
        return Diagnosis(evidence, faults=faults)
    return Diagnosis(evidence, faults=[fault])


def _as_printed(name: str) -> bytes:
    # "Aborted" alone is also a program's own word. A shell puts it after a number, or by itself.
    words = re.escape(signal.strsignal(signal.Signals[name]) or name)
    return rf"(?m)Signals\.{name}\b|(?:^|\d |Python error: ){words}(?:$| \(core| {{2}})".encode()
