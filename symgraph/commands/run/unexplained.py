"""The finding for a real import that failed, when nothing else accounts for that."""

import re
from collections.abc import Mapping, Sequence

from symgraph.commands.explain.clean_log import cleaned
from symgraph.commands.explain.traceback import LoggedProcess, logged_process
from symgraph.commands.run.crash import crash_of
from symgraph.commands.run.trace.recording import Recording
from symgraph.commands.shared.real_steps import in_words
from symgraph.faults.base.context import Context
from symgraph.faults.base.diagnosis import Diagnosis
from symgraph.faults.failed_for_real import FailedForReal, Unexplained, likeliest_cause
from symgraph.model.finding import Source
from symgraph.model.secrets import masked, without_values
from symgraph.simulate.evidence import Evidence, Reach

_LONGEST_ENDING = 300
_NO_MODULE = re.compile(r"No module named '([\w.]+)'")


def diagnose_import(
    recording: Recording, evidence: Evidence, steps: Sequence[str] = ()
) -> Diagnosis | None:
    """Without `steps`, they are read from the traceback. None if that shows no package's import."""
    logged = logged_process(cleaned(recording.errors.decode(errors="replace")))
    context, environment, runtime = Context(evidence), evidence.environment, evidence.world.runtime
    frames = [
        each for each in logged.frames if context.ownership.owner(environment.root_for(each.file))
    ]
    is_importing = any(frame.is_import for frame in frames)
    steps = steps or [str(step) for step in logged.steps if step.is_module and is_importing][:1]
    if not (steps and runtime):
        return None
    source = Source(frames[0].file, frames[0].line) if frames else None
    module = runtime.find_module(steps[-1]) or runtime.find_module(steps[-1].partition(".")[0])
    subject = environment.root_for(module or steps[-1])
    paths = [*(environment.root_for(frame.file) for frame in frames), subject]
    packages = [*dict.fromkeys(filter(None, map(context.ownership.owner, paths)))]
    found = _NO_MODULE.fullmatch(logged.raised.text) if logged.raised else None
    missing = found[1] if found else None
    cause = likeliest_cause(packages, missing, context)
    verb, ending = ending_of(recording, logged, evidence.world.loader.machine.variables)
    is_optional = missing and "." not in missing and isinstance(cause, Unexplained)
    fault = FailedForReal(
        in_words(steps),
        verb,
        ending,
        tuple(steps),
        missing if is_optional else None,
        subject=subject,
        reach=Reach.NAMED,
        cause=cause,
        identity=tuple(steps),
        source=source,
    )
    return Diagnosis(evidence, faults=[fault])


def ending_of(
    recording: Recording, logged: LoggedProcess, variables: Mapping[str, str]
) -> tuple[str, str]:
    """A verb for how a failed command ended, and a line with the details."""
    verb, line = _ending(recording, logged)
    return verb, masked(without_values(line, variables, ()))[:_LONGEST_ENDING]


def _ending(recording: Recording, logged: LoggedProcess) -> tuple[str, str]:
    if recording.time_limit:
        return "hangs", f"It did not end in {recording.time_limit:g} s, and was stopped."
    lines = logged.log.partition("Fatal Python error")[0].strip().splitlines()
    said = f" Its last words: {lines[-1]}" if lines else ""
    if crash := crash_of(recording):
        return "crashes", f"It was killed by {crash}.{said}"
    if logged.raised:
        return "fails", f"{logged.raised.kind}: {logged.raised.text}"
    return "fails", f"It ended with status {recording.status}.{said}"
