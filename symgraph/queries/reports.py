"""The part of a report that every command fills in the same way."""

from typing import TypedDict

from symgraph.analysis.evidence import Evidence
from symgraph.model.finding import Finding, Unchecked
from symgraph.rules.registry import judge


class Verdict(TypedDict):
    """The arguments of `Report`."""

    binaries: int
    findings: tuple[Finding, ...]
    unchecked: tuple[Unchecked, ...]
    prefix: str | None
    variables: dict[str, str]


def verdict(evidence: Evidence) -> Verdict:
    return Verdict(
        binaries=len(evidence.files),
        findings=judge(evidence),
        unchecked=tuple(sorted(evidence.unchecked)),
        prefix=evidence.environment.prefix,
        variables=evidence.world.variables_used(),
    )
