"""Which findings a project has chosen to live with."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from typing import Self, TypeVar

from symgraph.model.errors import SymgraphError
from symgraph.model.finding import Finding, Part, Severity
from symgraph.model.report import Report
from symgraph.queries.saved import read_report, typed

R = TypeVar("R", bound=Report)


@dataclass(frozen=True)
class Ignore:
    rule: str
    glob: str = "*"

    @classmethod
    def parse(cls, text: str) -> Self:
        """From `RULE` or `RULE:GLOB`."""
        from symgraph.rules.registry import known_rule  # the rules are slow to import

        rule, colon, glob = text.partition(":")
        if colon and not glob.strip():
            raise SymgraphError(f"{text}: nothing follows the colon. Write RULE or RULE:GLOB")
        return cls(known_rule(rule.strip()), glob.strip() or "*")

    def covers(self, finding: Finding) -> bool:
        """The glob is for the finding's package, or its path from any folder on."""
        path = finding.path.replace("\\", "/")
        names = [path, finding.package.name] if finding.package else [path]
        return finding.rule == self.rule and (
            any(fnmatchcase(name, self.glob) for name in names)
            or fnmatchcase(path, f"*/{self.glob}")
        )


@dataclass(frozen=True)
class Gate:
    ignores: Sequence[Ignore] = ()
    baseline: Mapping[str, Severity] = field(default_factory=dict)
    """The known findings by id, each with the worst severity that it had."""

    def apply(self, report: R) -> R:
        """`report` without the findings that are ignored or known."""
        left = (each for finding in report.findings for each in self.left_of(finding))
        return replace(report, findings=tuple(sorted(left, key=lambda each: each.severity.rank)))

    def left_of(self, finding: Finding) -> list[Finding]:
        """The finding, nothing, or those of its parts that are neither ignored nor known."""
        parts = finding._split
        is_one_rule = all(part.rule == finding.rule for part in parts)
        if self.knows(finding) or (is_one_rule and any(i.covers(finding) for i in self.ignores)):
            return []
        left = [each for part in parts for each in self.left_of(part)]
        return [finding] if left == list(parts) else left

    def knows(self, finding: Finding | Part) -> bool:
        known = self.baseline.get(finding.id)
        return known is not None and known.rank <= finding.severity.rank


@dataclass(frozen=True)
class _Saved(Part):
    parts: tuple[Part, ...] = ()


def read_baseline(path: str) -> dict[str, Severity]:
    problem = "has a finding with no valid id or severity"
    return severities(typed(read_report(path)["findings"], list[_Saved], f"{path}: {problem}"))


def severities(findings: Iterable[Finding | _Saved]) -> dict[str, Severity]:
    """The worst that each id has, those of parts included."""
    known = [each for f in findings for each in (Part(f.id, f.severity), *f.parts)]
    return {each.id: each.severity for each in sorted(known, key=lambda p: -p.severity.rank)}
