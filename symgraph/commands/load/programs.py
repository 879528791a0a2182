"""The findings of a script or a real process, whose loads the user did not name one by one."""

from dataclasses import replace
from functools import cached_property

from symgraph.commands.load.fewest_steps import first_loads_of, steps_to_try
from symgraph.faults.base.diagnosis import Diagnosis
from symgraph.faults.base.problem import Problem
from symgraph.faults.base.words import MOST_ITEMS
from symgraph.faults.needs_preload import PreloadNeeded
from symgraph.model.finding import Finding, Severity, Source
from symgraph.model.text import printable
from symgraph.simulate.evidence import Evidence
from symgraph.simulate.sequence import follow

_DEPEND_ON_ORDER = ("shadowed-library", "needs-preload")


class ProgramDiagnosis(Diagnosis):
    @cached_property
    def problems(self) -> list[Problem]:
        return [replace(each, shortest=self._in_fewest_steps(each)) for each in super().problems]

    def finding_of(self, problem: Problem) -> Finding:
        finding = super().finding_of(problem)
        if problem.is_logged:
            return finding
        if problem.shortest:
            short = problem.shortest.finding
            finding = replace(
                finding,
                message=short.message,
                fix=short.fix,
                actions=short.actions,
                steps=short.steps,
                source=short.source,
            )
        if lines := self._script_lines(problem):
            places = printable(", then ".join(map(self.words.source, lines[-MOST_ITEMS:])))
            message = f"{finding.message}\nIn your code: {places}."
            finding = replace(finding, message=message, source=lines[-1])
        return finding

    def _in_fewest_steps(self, problem: Problem) -> Problem | None:
        """The same problem from a few steps names the imports at fault, and an order that works."""
        rule = problem.lead.rule
        if rule not in _DEPEND_ON_ORDER or problem.severity is Severity.NOTE:
            return None
        paths = {problem.path} if isinstance(problem.lead, PreloadNeeded) else problem.paths
        for steps in steps_to_try(self.evidence, paths):
            for short in Diagnosis(follow(self.evidence.world, steps)[1]).problems:
                if (short.lead.rule, short.path) == (rule, problem.path):
                    return short
        return None

    def _script_lines(self, problem: Problem) -> list[Source]:
        """The lines of the user's own code, in the order in which they run."""
        fault = problem.lead
        lines = [failed.load.script_source for failed in fault.failed[:1]]
        if not lines or fault.rule == "shadowed-library":
            lines[:0] = (
                each.script_source for each in first_loads_of(self.evidence, problem.paths)
            )
        if fault.run and not any(lines):
            lines.append(fault.run.result.script_source)
        return list(dict.fromkeys(filter(None, lines)))


def diagnose_steps(evidence: Evidence) -> Diagnosis:
    has_script = any(step.script for run in evidence.runs for step in run.steps)
    return ProgramDiagnosis(evidence) if has_script else Diagnosis(evidence)
