"""Finds the current findings that a saved report had, even if it grouped them differently."""

import ntpath
import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from symgraph.commands.shared.saved_reports import read_report, typed
from symgraph.environment.names import untagged
from symgraph.model.errors import SymgraphError
from symgraph.model.finding import Finding, Part, Severity, finding_id, singles


@dataclass(frozen=True)
class _RelatedFile:
    path: str


@dataclass(frozen=True)
class _BaselineFinding(Part):
    """A baseline needs only ids and severities."""

    rule: str = ""
    path: str = ""
    related: tuple[_RelatedFile, ...] = ()
    parts: tuple[Part, ...] = ()
    cause: object = None


SavedFinding = Finding | _BaselineFinding


def read_baseline(path: str) -> Sequence[SavedFinding]:
    if not os.path.lexists(path):
        how = f"To make this baseline, run the same command with `-o {path}`"
        raise SymgraphError(f"{path}: cannot be read: it does not exist. {how}")
    problem = f"{path}: has a finding with no valid id or severity"
    return typed(read_report(path)["findings"], list[_BaselineFinding], problem)


def known_ids(saved: Sequence[SavedFinding], findings: Sequence[Finding]) -> dict[str, int]:
    """Each id that `saved` stands for, with the rank of the worst severity that it had."""
    known = [(f, each) for f in saved for each in (Part(f.id, f.severity), *f.parts)]
    known += [(f, Part(e.id, f.severity)) for f, same in rejoined(saved, findings) for e in same]
    today = {each.id: each.severity for each in _rated_anew(findings)}
    ranks = [
        (part.id, min(part.severity.rank, today[part.id].rank))
        if old.cause is None and part.id in today
        else (part.id, part.severity.rank)
        for old, part in known
    ]
    return dict(sorted(ranks, key=lambda pair: -pair[1]))


def _rated_anew(findings: Sequence[Finding]) -> Iterator[Finding]:
    """The findings that an early release, whose reports have no `cause`, may have rated lower.

    That change comes from symgraph and not from the environment, so it must not fail a user's CI.
    But a top-level import or a program that fails has always been an error.
    """
    for finding in findings:
        is_entry = len(finding.steps) < 2 and all(map(str.isidentifier, finding.steps))
        if finding.cause and not (is_entry and finding.severity is Severity.ERROR):
            yield finding
        yield from _rated_anew(finding._split)


def rejoined(
    saved: Sequence[SavedFinding], findings: Sequence[Finding]
) -> Iterator[tuple[SavedFinding, list[Finding]]]:
    """Find the faults of saved findings that have no `parts`.

    Their files suggest the faults, and the id confirms them.
    """
    by_name = defaultdict(list)
    for place, single in enumerate(each for finding in findings for each in singles(finding)):
        for path in single._identity[:1]:
            by_name[single.rule, ntpath.basename(path)].append((place, path, single))
    for old in saved:
        paths = [untagged(p).replace("\\", "/") for p in (old.path, *(r.path for r in old.related))]
        same = {
            place: single
            for path in paths
            for place, end, single in by_name[old.rule, ntpath.basename(path)]
            if path.endswith(end)
        }
        # The old id was made from the last parts of the path, and we do not know how many.
        names = paths[0].split("/")
        ends = ("/".join(names[start:]) for start in range(len(names)))
        details = [part for each in same.values() for part in each._identity[1:]]
        if same and any(finding_id(old.rule, [(end, *details)]) == old.id for end in ends):
            yield old, list(same.values())
