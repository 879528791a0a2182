"""The fault for a package that really failed, when no other cause is found."""

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from symgraph.commands.explain.traceback import LoggedProcess, top_level
from symgraph.commands.shared.real_steps import in_words
from symgraph.faults import failed_for_real as causes
from symgraph.faults.base.cause import Cause
from symgraph.faults.base.context import Context
from symgraph.faults.failed_for_real import FailedForReal, Unexplained
from symgraph.model.action import manual
from symgraph.model.finding import Source
from symgraph.model.package import Package
from symgraph.model.secrets import masked, without_values
from symgraph.simulate.evidence import Reach

_LONGEST_ENDING = 300
_NO_MODULE = re.compile(r"No module named '([\w.]+)'")


class HowItEnded(NamedTuple):
    verb: str
    """One of "fails", "crashes" and "hangs"."""
    line: str

    def shown(self, variables: Mapping[str, str]) -> str:
        return masked(without_values(self.line, variables, ()))[:_LONGEST_ENDING]


def real_failure(
    logged: LoggedProcess, ending: HowItEnded, context: Context, steps: Sequence[str] = ()
) -> FailedForReal | None:
    """Without `steps`, they are read from the traceback.

    A failure after the imports counts only if it has a likely cause: it may be the caller's own.
    """
    environment, runtime = context.environment, context.evidence.world.runtime
    owner = {
        frame: context.ownership.owner(environment.root_for(frame.file)) for frame in logged.frames
    }
    frames = [frame for frame in logged.frames if owner[frame]]
    if not steps and any(frame.is_import for frame in frames):
        steps = [step.name for step in logged.steps if step.is_module][:1]
    names = [*steps[-1:], *map(top_level, steps[-1:])] or sorted(logged.packages)
    files = {name: file for name in names if runtime and (file := runtime.find_module(name))}
    if not (files or steps):
        return None
    subject = environment.root_for([*files.values(), *steps][0])
    packages = [*dict.fromkeys(filter(None, [*owner.values(), context.ownership.owner(subject)]))]
    source = Source(frames[0].file, frames[0].line) if frames else None
    cause = causes.variable_in(logged.raised.whole, context) if logged.raised else None
    if steps:
        cause = cause or _cause_in_import(logged, packages, source, context)
    if cause is None:
        return None
    return FailedForReal(
        in_words(steps) if steps else f"a call of {next(iter(files))}",
        ending.verb,
        ending.shown(context.loader.machine.variables),
        tuple(steps),
        subject=subject,
        reach=Reach.NAMED,
        cause=cause,
        identity=tuple(steps),
        source=source,
    )


def _cause_in_import(
    logged: LoggedProcess, packages: Sequence[Package], source: Source | None, context: Context
) -> Cause:
    raised = logged.raised
    missing = found[1] if raised and (found := _NO_MODULE.fullmatch(raised.text)) else None
    lacks_a_name = raised and (
        raised.kind == "AttributeError" or "cannot import name" in raised.text
    )
    cause = causes.absent_requirement(packages, missing, context) if missing else None
    cause = cause or causes.any_broken_pin(packages, context)
    if lacks_a_name and source and not cause:
        cause = causes.loose_pin(packages[0], source, context)
    optional = missing if missing and "." not in missing else None
    package = next(iter(packages), None)
    return cause or Unexplained(optional, package=package, actions=(manual("other-release"),))
