"""Puts the symptoms that share a cause into words, as one finding."""

import os
from collections.abc import Sequence
from dataclasses import replace

from symgraph.binary.demangle import demangle
from symgraph.faults.action_words import caveat_in_words
from symgraph.faults.fault import Fault, FileOrPath
from symgraph.faults.words import MOST_ITEMS, Words, items
from symgraph.model.action import CaveatKind
from symgraph.model.finding import (
    Finding,
    Part,
    Related,
    ReportedCause,
    Source,
    Symbol,
    finding_id,
    singles,
)
from symgraph.model.groups import grouped
from symgraph.model.text import listed, printable
from symgraph.rules.judge import Judgement
from symgraph.simulate.evidence import FailedLoad, Reach


def joined_finding(each: Sequence[Finding]) -> Finding:
    """It keeps each rule's share and each symptom as parts, for baselines and --ignore."""
    by_rule = grouped(each, lambda finding: finding.rule)
    return _with_victims(_joined([_joined(same) for same in by_rule]))


def single_finding(judged: Judgement, words: Words) -> Finding:
    def relate(place: FileOrPath, role: str) -> Related:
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
    set_by = words.environment.activation.set_by
    files = {a.variable: set_by[a.variable] for a in actions if a.variable and a.variable in set_by}
    for variable, file in files.items():
        fix += f". Activation sets {variable} each time, so change {words.shown(file)} too"
    setters = ((file, f"sets {variable}") for variable, file in files.items())
    related = dict.fromkeys(relate(*pair) for pair in (*what.related, *why.related, *setters))
    id_path = relate(symptom.id_subject or symptom.subject, "").path
    identity = (words.environment.portable(id_path), *symptom.identity)
    return Finding(
        id=finding_id(judged.rule, [identity]),
        _identity=identity,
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
        victims=_victims(symptom),
    )


def with_script_lines(finding: Finding, lines: Sequence[Source], words: Words) -> Finding:
    """Point at the user's own code. `lines` are in the order in which they run."""
    if not lines:
        return finding
    places = printable(", then ".join(map(words.source, lines[-MOST_ITEMS:])))
    return replace(finding, message=f"{finding.message}\nIn your code: {places}.", source=lines[-1])


def _victims(symptom: Fault) -> tuple[str, ...]:
    """The one that the message names, then imports, then programs."""

    def is_entry(failed: FailedLoad) -> bool:
        """A scan also opens files by themselves, which no user does."""
        steps = failed.run.steps
        return failed.reach is Reach.NAMED or not steps or steps[-1].is_module

    loads = [f for f in symptom.failed if f.reach is not Reach.UNREACHED and is_entry(f)]
    runs = [symptom.run] if symptom.run else [each.run for each in loads]
    runs += symptom.run.history()[1:-1] if symptom.run else []
    runs[1:] = sorted(runs[1:], key=lambda run: not run.steps)
    return tuple({run.name: None for run in runs if symptom.reach is not Reach.UNREACHED})


def _joined(parts: Sequence[Finding]) -> Finding:
    """The worst effect of a cause in full, and the others by their headlines."""
    lead, *rest = parts
    if not rest:
        return lead
    each = [single for part in parts for single in singles(part)]
    headlines = [*dict.fromkeys(single.headline for single in each)][1:]
    # Libraries that the host lacks are joined so that one command installs them all.
    is_hosts = all(single.cause and single.cause.kind == "host-library" for single in each)
    label = "The fix also covers:" if is_hosts else "For the same reason:"
    more = [label, *items(headlines)] if headlines else []
    others = (r for f in rest for r in (Related(f.path, f.package, "is affected too"), *f.related))
    return replace(
        lead,
        id=finding_id(" ".join({f.rule: None for f in parts}), [f._identity for f in each]),
        message="\n".join([each[0].message, *more]),
        symbols=tuple(dict.fromkeys(symbol for part in parts for symbol in part.symbols)),
        related=tuple(r for r in dict.fromkeys([*lead.related, *others]) if r.path != lead.path),
        victims=tuple(dict.fromkeys(name for part in parts for name in part.victims)),
        parts=tuple(part for f in parts for part in (Part(f.id, f.severity), *f.parts)),
        _split=tuple(parts),
    )


def _with_victims(finding: Finding) -> Finding:
    """Name the packages that the message has not. A package's own modules add nothing."""
    shown = grouped(singles(finding), lambda single: single.headline)[: 1 + MOST_ITEMS]
    steps = (os.path.basename(step) for step in finding.steps)
    leads = (name for same in shown for name in same[0].victims[:1])
    named = {name.partition(".")[0] for name in (*steps, *leads)}
    packages = grouped(finding.victims, lambda name: name.partition(".")[0])
    firsts = (same[0] for same in packages if same[0].partition(".")[0] not in named)
    others = [printable(name.partition("._")[0]) for name in firsts]
    line = f"\nIt also affects {listed(others, MOST_ITEMS)}." if others else ""
    return replace(finding, message=finding.message + line)
