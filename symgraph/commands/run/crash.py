"""Finds the file that a real process was loading when it died, if the replay shows no error."""

import re
import signal

from symgraph.commands.run.result import is_failure
from symgraph.commands.run.trace.processes import RealProcess
from symgraph.commands.run.trace.recording import CRASHES, Recording
from symgraph.environment.files import NativeFile
from symgraph.faults.base.diagnosis import Diagnosis
from symgraph.faults.interrupted_load import interrupted_load
from symgraph.simulate.evidence import Evidence, Reach

_LOWEST_SIGNAL_STATUS = 129


def crash_of(recording: Recording) -> str | None:
    """The signal that killed the command, or one of its processes as a shell or Python tells it."""
    own = [name for name in CRASHES if 128 + signal.Signals[name] == recording.status]
    told = (name for name in CRASHES if re.search(_as_printed(name), recording.errors))
    return own[0] if own else next(told, None)


def diagnose_crash(real: RealProcess, evidence: Evidence, recording: Recording) -> Diagnosis | None:
    """None if something else may have ended the process, as a parent ends its workers."""
    file = evidence.environment.files.open(real.interrupted or "")
    if not isinstance(file, NativeFile) or recording.has_gaps:
        return None
    if recording.signal and not real.is_command:
        return None
    crash, is_in_initialiser = crash_of(recording), real.interrupted == real.trace.initialising
    has_exited = real.is_command and 0 < recording.status < _LOWEST_SIGNAL_STATUS
    if not (crash or (has_exited and is_in_initialiser and real.trace.calls)):
        return None
    reach = Reach.NAMED if is_failure(recording.status) else Reach.CAUGHT
    fault = interrupted_load(evidence, file, is_in_initialiser, crash, reach)
    return Diagnosis(evidence, faults=[fault])


def _as_printed(name: str) -> bytes:
    # "Aborted" alone is also a program's own word. A shell puts it after a number, or by itself.
    words = re.escape(signal.strsignal(signal.Signals[name]) or name)
    return rf"(?m)Signals\.{name}\b|(?:^|\d |Python error: ){words}(?:$| \(core| {{2}})".encode()
