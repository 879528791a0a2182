"""The findings of a script or a real process, whose loads the user did not name one by one."""

from dataclasses import replace
from functools import cached_property

from symgraph.commands.load.fewest_steps import first_loads_of, steps_to_try
from symgraph.faults.diagnosis import Diagnosis, files_of
from symgraph.faults.finding import with_script_lines
from symgraph.model.finding import Finding, Severity, Source
from symgraph.simulate.evidence import Evidence
from symgraph.simulate.sequence import follow

_DEPEND_ON_ORDER = ("shadowed-library", "duplicate-provider", "needs-preload")


class ProgramDiagnosis(Diagnosis):
    @cached_property
    def findings(self) -> tuple[Finding, ...]:
        return tuple(
            with_script_lines(self._in_fewest_steps(each), self._script_lines(each), self._words)
            for each in super().findings
        )

    def _in_fewest_steps(self, finding: Finding) -> Finding:
        """The same finding from a few steps names the imports at fault, and an order that works."""
        if finding.rule not in _DEPEND_ON_ORDER or finding.severity is Severity.NOTE:
            return finding
        paths = {finding.path} if finding.rule == "needs-preload" else files_of(finding)
        for steps in steps_to_try(self.evidence, paths):
            for short in Diagnosis(follow(self.evidence.world, steps)[1]).findings:
                if (short.rule, short.path) == (finding.rule, finding.path):
                    return replace(
                        finding,
                        message=short.message,
                        fix=short.fix,
                        actions=short.actions,
                        steps=short.steps,
                        source=short.source,
                    )
        return finding

    def _script_lines(self, finding: Finding) -> list[Source]:
        symptom = self.behind(finding)[0].symptom
        lines = [failed.load.script_source for failed in symptom.failed[:1]]
        if not lines or finding.rule == "shadowed-library":
            lines[:0] = (
                load.script_source for load in first_loads_of(self.evidence, files_of(finding))
            )
        if symptom.run and not any(lines):
            lines.append(symptom.run.result.script_source)
        return list(dict.fromkeys(filter(None, lines)))


def diagnose_steps(evidence: Evidence) -> Diagnosis:
    has_script = any(step.script for run in evidence.runs for step in run.steps)
    return ProgramDiagnosis(evidence) if has_script else Diagnosis(evidence)
