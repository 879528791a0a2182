"""Puts the symptoms that share a cause into words, as one finding."""

import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import replace

from symgraph.analysis.evidence import Reach
from symgraph.binary.demangle import demangle
from symgraph.diagnosis.symptom import Place
from symgraph.model.action import CaveatKind
from symgraph.model.finding import Finding, Part, Related, ReportedCause, Symbol
from symgraph.model.groups import grouped
from symgraph.model.text import listed, printable
from symgraph.report.wording.actions import caveat_in_words
from symgraph.report.wording.words import MOST_ITEMS, Words, items
from symgraph.rules.judge import Judgement


def write_finding(judged: Sequence[Judgement], words: Words) -> Finding:
    """It keeps each rule's share and each symptom as parts, for baselines and --ignore."""
    by_rule = [
        _joined([_single(each, words) for each in same], finding_id(same, words))
        for same in grouped(judged, lambda each: each.rule)
    ]
    return _with_victims(_joined(by_rule, _hash(sorted(each.id for each in by_rule))))


def finding_id(judged: Sequence[Judgement], words: Words) -> str:
    """Of symptoms of one rule. Saved baselines hold these, so the recipe never changes."""
    subject = judged[0].symptom.id_subject or judged[0].symptom.subject
    path = words.environment.portable(subject if isinstance(subject, str) else subject.path)
    identity = sorted(part for each in judged for part in each.symptom.identity)
    return _hash([judged[0].rule, path, *identity])


def _hash(parts: Iterable[str]) -> str:
    return hashlib.sha256("\0".join(parts).encode(errors="surrogatepass")).hexdigest()[:16]


def _single(judged: Judgement, words: Words) -> Finding:
    def relate(place: Place, role: str) -> Related:
        if isinstance(place, str):
            return Related(place, words.environment.ownership.owner(place), role)
        return Related(place.path, words.owner(place), role)

    symptom, cause = judged.symptom, judged.symptom.cause
    what, why, subject = words.of(symptom), words.of(cause), relate(symptom.subject, "")
    failed = symptom.failed[0] if symptom.failed else None
    run = symptom.run or (failed.run if failed else None)
    actions = tuple(map(words.completed, cause.actions))
    # With no command, the advice to install a library already says that no package is known.
    caveats = (
        c
        for a in actions
        for c in a.caveats
        if a.command or c.kind is not CaveatKind.UNKNOWN_LIBRARY
    )
    fix = why.fix or what.fix or words.do(*cause.actions)
    if notes := " ".join(dict.fromkeys(map(caveat_in_words, caveats))):
        fix += f". {notes}"
    related = dict.fromkeys(relate(*pair) for pair in (*what.related, *why.related))
    runs = [each.run for each in symptom.failed if each.reach is not Reach.UNREACHED]
    runs = [run, *runs] if run and symptom.reach is not Reach.UNREACHED else []
    return Finding(
        id=finding_id([judged], words),
        rule=judged.rule,
        severity=judged.severity,
        message="\n".join(
            printable(line) for line in (*what.lines, *why.lines, *what.closing) if line
        ),
        path=subject.path,
        package=subject.package,
        fix=printable(fix),
        loader_message=(failed.failure.message or None) if failed else None,
        steps=tuple(map(str, run.steps)) if run else (),
        source=symptom.source or (failed.load.source if failed else None),
        symbols=tuple(Symbol(name, demangle(name)) for name in dict.fromkeys(symptom.symbols)),
        related=tuple(other for other in related if other.path != subject.path),
        cause=ReportedCause(cause.kind, cause.package),
        actions=actions,
        victims=tuple(dict.fromkeys(each.name for each in runs)),
    )


def _joined(parts: Sequence[Finding], id_: str) -> Finding:
    """The worst effect of a cause in full, and the others by their headlines."""
    lead, *rest = parts
    if not rest:
        return lead
    singles = [single for part in parts for single in _singles(part)]
    headlines = [*dict.fromkeys(single.headline for single in singles)][1:]
    more = ["For the same reason:", *items(headlines)] if headlines else []
    others = (r for f in rest for r in (Related(f.path, f.package, "is affected too"), *f.related))
    return replace(
        lead,
        id=id_,
        message="\n".join([singles[0].message, *more]),
        symbols=tuple(dict.fromkeys(symbol for part in parts for symbol in part.symbols)),
        related=tuple(r for r in dict.fromkeys([*lead.related, *others]) if r.path != lead.path),
        victims=tuple(dict.fromkeys(name for part in parts for name in part.victims)),
        parts=tuple(each for f in parts for each in (Part(f.id, f.severity), *f.parts)),
        _split=tuple(parts),
    )


def _singles(finding: Finding) -> list[Finding]:
    return [single for part in finding._split for single in _singles(part)] or [finding]


def _with_victims(finding: Finding) -> Finding:
    """Name the packages that the message has not. A package's own modules add nothing."""
    shown = grouped(_singles(finding), lambda single: single.headline)[: 1 + MOST_ITEMS]
    named = {name.partition(".")[0] for same in shown for name in same[0].victims[:1]}
    packages = grouped(finding.victims, lambda name: name.partition(".")[0])
    others = [printable(same[0]) for same in packages if same[0].partition(".")[0] not in named]
    line = f"\nIt also affects {listed(others, MOST_ITEMS)}." if others else ""
    return replace(finding, message=finding.message + line)
