"""Which of today's findings a saved report had, however its release joined them."""

import ntpath
import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from symgraph.environment.names import untagged
from symgraph.model.errors import SymgraphError
from symgraph.model.finding import Finding, Part, finding_id, singles
from symgraph.queries.saved import read_report, typed


@dataclass(frozen=True)
class _RelatedFile:
    path: str


@dataclass(frozen=True)
class _Entry(Part):
    """A baseline needs only ids and severities."""

    rule: str = ""
    path: str = ""
    related: tuple[_RelatedFile, ...] = ()
    parts: tuple[Part, ...] = ()


SavedFinding = Finding | _Entry


def read_baseline(path: str) -> Sequence[SavedFinding]:
    if not os.path.lexists(path):
        how = f"To make this baseline, run the same command with `-o {path}`"
        raise SymgraphError(f"{path}: cannot be read: it does not exist. {how}")
    problem = f"{path}: has a finding with no valid id or severity"
    return typed(read_report(path)["findings"], list[_Entry], problem)


def known_ids(saved: Sequence[SavedFinding], findings: Sequence[Finding]) -> dict[str, int]:
    """Each id that `saved` stands for, with the rank of the worst severity that it had."""
    known = [
        (each.id, each.severity.rank) for f in saved for each in (Part(f.id, f.severity), *f.parts)
    ]
    known += [(each.id, f.severity.rank) for f, same in rejoined(saved, findings) for each in same]
    return dict(sorted(known, key=lambda pair: -pair[1]))


def rejoined(
    saved: Sequence[SavedFinding], findings: Sequence[Finding]
) -> Iterator[tuple[SavedFinding, list[Finding]]]:
    """Early reports list no `parts`. Their files suggest the symptoms, and their id proves it."""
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
        if same and finding_id(old.rule, [each._identity for each in same.values()]) == old.id:
            yield old, list(same.values())
