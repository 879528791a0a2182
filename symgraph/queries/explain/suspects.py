"""The findings that could account for a log that names no fault: a crash, or an exception."""

import re
from collections.abc import Iterable, Set

from symgraph.environment.environment import Environment
from symgraph.model.finding import Finding, Severity
from symgraph.queries.explain.inquiry import Inquiry
from symgraph.queries.explain.trail import Trail, top_level
from symgraph.queries.names import file_name

# These let a process run on with the wrong code. The rest end in a loader's message.
_SILENT_RULES = ("duplicate-provider", "shadowed-library", "duplicate-runtime", "clobbered-file")
_CRASHING_RULES = ("unloadable-file", "undefined-symbol", *_SILENT_RULES)


def suspects_of_crash(inquiry: Inquiry, trail: Trail) -> list[Finding]:
    """What the log's own steps lead to. Failing that, the environment's errors and hazards."""
    scanned = [
        finding
        for finding in inquiry.scan.findings
        if finding.severity is Severity.ERROR
        or (finding.severity is Severity.WARNING and finding.rule in _SILENT_RULES)
    ]
    scanned.sort(key=lambda finding: finding.rule not in _CRASHING_RULES)
    replayed = [
        finding
        for finding in (inquiry.replay.findings if inquiry.replay else ())
        if finding.rule in _CRASHING_RULES and finding.severity is not Severity.NOTE
    ]
    frames = set(map(file_name, trail.paths))
    seen = trail.packages | trail.loaded
    near = [
        finding
        for finding in scanned
        if finding.rule in _CRASHING_RULES
        and (
            file_name(finding.path) in frames
            or (concerns(finding, seen, inquiry.environment) and _could_happen(finding, trail))
        )
    ]
    if replayed or near:
        return distinct([*replayed, *near])
    return [f for f in scanned if f.severity is Severity.ERROR or _could_happen(f, trail)]


def suspects_of_exception(inquiry: Inquiry, trail: Trail, log: str) -> list[Finding]:
    """Faults of the packages in the traceback, which may have hidden the loader's error."""

    def is_suspect(finding: Finding) -> bool:
        if finding.severity is not Severity.WARNING:
            return finding.severity is Severity.ERROR
        stem = file_name(finding.path).partition(".")[0]
        is_named = re.search(rf"\b{re.escape(stem)}\b", log, re.IGNORECASE) is not None
        return finding.rule == "clobbered-file" or is_named

    return [
        finding
        for finding in inquiry.scan.findings
        if concerns(finding, trail.packages, inquiry.environment) and is_suspect(finding)
    ]


def concerns(finding: Finding, packages: Set[str], environment: Environment) -> bool:
    """Whether it lies in one of these top-level modules, or is met by importing one."""
    home = re.split(r"[/.]", environment.short(finding.path))[0]
    return home in packages or any(
        top_level(each) in packages for each in (*finding.steps, *finding.victims)
    )


def distinct(findings: Iterable[Finding]) -> list[Finding]:
    """Two simulations may report one problem in different words. The first stays."""
    first: dict[object, Finding] = {}
    for finding in findings:
        first.setdefault((finding.rule, finding.path), finding)
    return list({finding.id: finding for finding in first.values()}.values())


def _could_happen(finding: Finding, trail: Trail) -> bool:
    """A clash between imports needs one of them at least, where the log shows any."""
    modules = set(map(top_level, finding.steps))
    return not (trail.packages and modules) or not modules.isdisjoint(trail.packages)
