"""Finds the cause of an exception that names a missing file or module, in a package's own words."""

import re

from symgraph.commands.explain.candidates import Candidate
from symgraph.commands.explain.simulations import Simulations
from symgraph.commands.explain.traceback import top_level
from symgraph.faults.base.diagnosis import Diagnosis
from symgraph.faults.never_built import ModuleNeverBuilt, never_built
from symgraph.faults.no_build_for_version import NoBuildForVersion
from symgraph.model.finding import Source
from symgraph.python.loads import MissedModule
from symgraph.simulate.evidence import Reach
from symgraph.simulate.steps import Step

_MISSING = re.compile(
    r"No module named '(?P<module>[\w.]{1,200})'"
    r"|cannot import name '(?P<name>\w{1,100})' from [a-z ]{0,40}'(?P<package>[\w.]{1,200})'"
)
_MOST_MODULES = 4


def causes_of_exception(simulations: Simulations) -> list[Candidate]:
    raised = simulations.logged.raised
    if raised is None:
        return []
    for candidate in simulations.candidates(simulations.scan, simulations.replay):
        fault = candidate.problem.lead
        faults = candidate.problem.faults if isinstance(fault, NoBuildForVersion) else ()
        if any(name in raised.whole for each in faults for name in each.missing_libraries):
            return [candidate]
    # A package may catch the error and raise its own, so the exceptions before the last count too.
    found = [*_MISSING.finditer(simulations.logged.log)][: -_MOST_MODULES - 1 : -1]
    frames = (frame for frame in simulations.logged.frames if "importlib" not in frame.file)
    source = next((Source(frame.file, frame.line) for frame in frames), None)
    for each in found:
        module = each["module"] or f"{each['package']}.{each['name']}"
        misses = [MissedModule(module, source, swallowed=False)]
        misses += _caught_misses(each["package"], each["name"], simulations) if each["name"] else ()
        for miss in misses:
            if candidates := _never_built(miss, simulations):
                return candidates
    return []


def _caught_misses(package: str, name: str, simulations: Simulations) -> list[MissedModule]:
    """A package that does without its compiled part also lacks the names that come with that."""
    world, read = simulations.world, simulations.environment.filesystem.read_text_or_empty
    if not (world.runtime and world.runtime.find_module(package)):
        return []
    missed = world.start.then(Step(package, is_module=True)).result.missed
    own = (each for each in missed if top_level(each.name) == top_level(package))
    return [each for each in own if each.source and name in read(each.source.file)]


def _never_built(miss: MissedModule, simulations: Simulations) -> list[Candidate]:
    for candidate in simulations.candidates():
        fault = candidate.problem.lead
        if isinstance(fault, ModuleNeverBuilt) and fault.module == miss.name:
            return [candidate]
    scan = simulations.scan
    faults = [*never_built(miss.name, miss.source, Reach.NAMED, scan.context, (), miss.swallowed)]
    return simulations.candidates(Diagnosis(scan.evidence, faults=faults)) if faults else []
