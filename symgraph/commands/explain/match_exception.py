"""Finds the cause of an exception that names a missing file or module, in a package's own words."""

import re

from symgraph.commands.explain.candidates import Candidate
from symgraph.commands.explain.simulations import Simulations
from symgraph.faults.base.diagnosis import Diagnosis
from symgraph.faults.never_built import ModuleNeverBuilt, never_built
from symgraph.faults.no_build_for_version import NoBuildForVersion
from symgraph.model.finding import Source
from symgraph.simulate.evidence import Reach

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
    modules = (each["module"] or f"{each['package']}.{each['name']}" for each in found)
    return next(filter(None, (_never_built(module, simulations) for module in modules)), [])


def _never_built(module: str, simulations: Simulations) -> list[Candidate]:
    for candidate in simulations.candidates():
        fault = candidate.problem.lead
        if isinstance(fault, ModuleNeverBuilt) and fault.module == module:
            return [candidate]
    scan, frames = simulations.scan, simulations.logged.frames
    source = next((Source(f.file, f.line) for f in frames if "importlib" not in f.file), None)
    faults = list(never_built(module, source, Reach.NAMED, scan.context))
    return simulations.candidates(Diagnosis(scan.evidence, faults=faults)) if faults else []
