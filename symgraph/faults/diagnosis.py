"""From evidence to findings: diagnose, judge, then put into words."""

import os
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import TypedDict

from symgraph.faults.diagnose import diagnose
from symgraph.faults.fault import Fault
from symgraph.faults.finding import joined_finding, single_finding
from symgraph.faults.words import Words
from symgraph.installers.commands import Commands
from symgraph.model.finding import Finding, Unchecked, singles
from symgraph.rules.judge import Judgement, judge
from symgraph.rules.registry import RULES
from symgraph.simulate.evidence import Evidence


class ReportFields(TypedDict):
    binaries: int
    findings: tuple[Finding, ...]
    unchecked: tuple[Unchecked, ...]
    prefix: str | None
    image: str | None
    variables: dict[str, str]
    variable_files: dict[str, str]


class Diagnosis:
    """The findings of one simulation, and the symptoms that each one stands for."""

    def __init__(
        self,
        evidence: Evidence,
        shown: Callable[[str], str] = str,
        symptoms: Sequence[Fault] = (),
    ) -> None:
        """`symptoms` that are known in another way, as from a log, replace the diagnosis."""
        self.evidence = evidence
        self._symptoms = symptoms
        # Commands are for the user's shell, whose tools are the same with --clean-env.
        shell = {"PATH": os.environ.get("PATH", ""), **evidence.world.loader.machine.variables}
        commands = Commands(evidence.environment, shell)
        self._words = Words(evidence, commands, shown)
        self._judged: dict[str, list[Judgement]] = {}

    @cached_property
    def findings(self) -> tuple[Finding, ...]:
        """Worst first."""
        order = {rule: place for place, rule in enumerate(RULES)}
        symptoms = self._symptoms or diagnose(self.evidence)
        findings = (joined_finding([*map(self._single, same)]) for same in judge(symptoms))
        return tuple(sorted(findings, key=lambda f: (f.severity.rank, order[f.rule], f.path, f.id)))

    def behind(self, finding: Finding) -> list[Judgement]:
        """For a finding, or for a part of one."""
        return [judged for single in singles(finding) for judged in self._judged[single.id]]

    def as_logged(self, finding: Finding) -> Finding:
        """The same finding, worded for a reader whose log shows it."""
        words = self._words.under_a_log()
        return joined_finding([single_finding(judged, words) for judged in self.behind(finding)])

    def report_fields(self) -> ReportFields:
        variables = self.evidence.world.variables_used()
        set_by = self.evidence.environment.activation.set_by
        return ReportFields(
            binaries=len(self.evidence.files),
            findings=self.findings,
            unchecked=tuple(sorted(self.evidence.unchecked)),
            prefix=self.evidence.environment.prefix,
            image=self.evidence.environment.filesystem.image,
            variables=variables,
            variable_files={name: set_by[name] for name in variables if name in set_by},
        )

    def _single(self, judged: Judgement) -> Finding:
        finding = single_finding(judged, self._words)
        self._judged.setdefault(finding.id, []).append(judged)
        return finding


def files_of(finding: Finding) -> set[str]:
    return {finding.path, *(related.path for related in finding.related)}
