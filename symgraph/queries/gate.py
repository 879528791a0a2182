"""Which findings a project has chosen to live with."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from typing import Self, TypeVar

from symgraph.model.errors import SymgraphError
from symgraph.model.finding import Finding, Severity
from symgraph.model.report import Report
from symgraph.queries.saved import read_report

R = TypeVar("R", bound=Report)


@dataclass(frozen=True)
class Ignore:
    rule: str
    glob: str = "*"

    @classmethod
    def parse(cls, text: str) -> Self:
        """From `RULE` or `RULE:GLOB`."""
        from symgraph.rules.registry import rule_named  # the rules are slow to import

        rule, colon, glob = text.partition(":")
        if colon and not glob.strip():
            raise SymgraphError(f"{text}: nothing follows the colon. Write RULE or RULE:GLOB")
        return cls(rule_named(rule.strip()).name, glob.strip() or "*")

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
        return replace(report, findings=tuple(f for f in report.findings if not self.hides(f)))

    def hides(self, finding: Finding) -> bool:
        known = self.baseline.get(finding.id)
        is_no_worse = known is not None and known.rank <= finding.severity.rank
        return is_no_worse or any(ignore.covers(finding) for ignore in self.ignores)


def read_baseline(path: str) -> dict[str, Severity]:
    findings = read_report(path)["findings"]
    try:
        known = [(str(finding["id"]), Severity(finding["severity"])) for finding in findings]
    except (KeyError, ValueError) as error:
        raise SymgraphError(f"{path}: has a finding with no valid id or severity") from error
    return dict(sorted(known, key=lambda pair: -pair[1].rank))
