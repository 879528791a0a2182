"""duplicate-provider: references bind to another package's copy of the code."""

import os
import re
from collections import Counter
from collections.abc import Iterator, Sequence

from symgraph.analysis.evidence import Evidence, Interposition, Overlap
from symgraph.analysis.interposition import MANY
from symgraph.analysis.runtimes import are_interchangeable
from symgraph.binary.demangle import demangle
from symgraph.environment.files import NativeFile
from symgraph.model.finding import Severity, Source
from symgraph.model.text import count, listed
from symgraph.rules.grouping import grouped, party
from symgraph.rules.rule import Draft, Rule
from symgraph.rules.wording import Words, sentence

_NAMESPACE = re.compile(r"_?_Z(?:T[ISVTH]|T[hv][\dn_]+|GV|Z)*N[rVKRO]*([0-9]{1,3})")
_MOST_SYMBOLS = 200


def check(evidence: Evidence) -> Iterator[Draft]:
    def packages(overlap: Overlap) -> frozenset[object]:
        return frozenset(party(file, evidence) for file in (overlap.winner, overlap.loser))

    def harm(found: Interposition) -> tuple[int, int]:
        return _severity(found, evidence).rank, -found.differing

    mixed = sorted(evidence.interpositions, key=harm)
    for group in grouped(mixed, packages):
        yield _interposed([found for found in group if found.run is group[0].run], evidence)
    reported = set(map(packages, mixed))
    apart = sorted(evidence.overlaps, key=lambda overlap: -len(overlap.names))
    pairs = [same[0] for same in grouped(apart, packages) if packages(same[0]) not in reported]
    for family in _families(pairs, evidence):
        yield _alike(family, evidence)


def _families(pairs: list[Overlap], evidence: Evidence) -> Iterator[list[Overlap]]:
    """Five copies of one library make ten pairs, and deserve one note."""

    def is_risky(pair: Overlap) -> bool:
        return _unfollowed_global((pair.winner, pair.loser), evidence) is not None

    yield from ([pair] for pair in pairs if is_risky(pair))
    pairs = [pair for pair in pairs if not is_risky(pair)]
    while pairs:
        hub = pairs[0].winner
        family = [pair for pair in pairs if hub in (pair.winner, pair.loser)]
        members = {file for pair in family for file in (pair.winner, pair.loser)}
        pairs = [pair for pair in pairs if not members.issuperset((pair.winner, pair.loser))]
        yield family


def _severity(found: Interposition, evidence: Evidence) -> Severity:
    if are_interchangeable(found.winner, found.loser):
        return Severity.NOTE
    if found.differing >= MANY:
        return Severity.ERROR if evidence.is_sequence else Severity.WARNING
    is_takeover = evidence.is_sequence and found.is_takeover
    return Severity.WARNING if found.unique >= MANY or is_takeover else Severity.NOTE


def _interposed(group: list[Interposition], evidence: Evidence) -> Draft:
    words, lead = Words(evidence), group[0]
    winner, loser = words.who(lead.winner), words.who(lead.loser)
    if winner == loser:
        winner, loser = words.path(lead.winner), words.path(lead.loser)
    names = list(dict.fromkeys(name for found in group for name in found.names))
    load = lead.global_load
    source = (load.mode_source or load.source) if load else None
    if load and lead.unique * 2 < len(lead.names):
        asker = words.source(source) if source else f"Loading {os.path.basename(load.name)}"
        cause, fix = f"{asker} asks for RTLD_GLOBAL.", f"load {winner} without RTLD_GLOBAL"
    elif variable := _preloaded_by(lead, evidence):
        cause, fix = f"{variable} puts it before all others.", f"take it out of {variable}"
    elif lead.unique:
        cause = f"{lead.unique:,} are STB_GNU_UNIQUE, which are shared in spite of RTLD_LOCAL."
        fix = "keep them in separate processes, or use builds that need the same version"
    else:
        cause = f"{winner} comes earlier in the loader's search for symbols."
        fix = "keep them in separate processes, or have one hide its symbols"
    order = f"It happens with {words.order(lead.run)}"
    if lead.working_run:
        order += f", and not with {words.order(lead.working_run)}"
        fix = f"{words.reorder(lead.working_run)}, or {fix}"
    return Draft(
        severity=_severity(lead, evidence),
        subject=lead.winner,
        lines=[
            f"{loser} runs {winner}'s copy of its code",
            f"{sentence(_by_namespace(names, 'binding'))} meant for {words.file(lead.loser)} "
            f"{'goes' if len(names) == 1 else 'go'} to {words.file(lead.winner)}."
            + (f" The definitions of {lead.differing:,} differ in size." if lead.differing else ""),
            cause,
            f"{order}." if lead.run.steps else None,
            None if evidence.is_sequence else f"To see it: {words.load_command(lead.run)}",
        ],
        fix=fix,
        identity=[evidence.environment.portable(lead.loser.path)],
        run=lead.run,
        source=source,
        symbols=names[:_MOST_SYMBOLS],
        related=[
            *((found.loser, "loses its references") for found in group),
            *((found.winner, "wins them") for found in group),
        ],
    )


def _preloaded_by(found: Interposition, evidence: Evidence) -> str | None:
    start, variable = found.run.history()[0].process, evidence.world.loader.PRELOAD
    preloads = {image.file for image in set(start.links) - set(start.closure(start.program))}
    return variable if found.winner in preloads else None


def _alike(family: list[Overlap], evidence: Evidence) -> Draft:
    overlap = family[0]
    words, files = Words(evidence), (overlap.winner, overlap.loser)
    others = [p.loser if p.winner is overlap.winner else p.winner for p in family[1:]]
    source = _unfollowed_global(files, evidence)
    outlook = "No import is known to mix them up."
    if source:
        outlook = f"{words.source(source)} loads something with RTLD_GLOBAL, and could mix them up."
    return Draft(
        severity=Severity.WARNING if source else Severity.NOTE,
        subject=overlap.winner,
        lines=[
            f"{words.who(overlap.winner)} and {words.who(overlap.loser)} hold much the same code",
            f"{words.file(overlap.winner)} and {words.file(overlap.loser)} both export "
            f"{_by_namespace(overlap.names, 'symbol')}.",
            f"Much of it is also in {words.whos(others)}." if others else None,
            outlook,
        ],
        fix="load neither with RTLD_GLOBAL",
        identity=[evidence.environment.portable(overlap.loser.path)],
        source=source,
        related=[(file, "holds the same symbols") for file in (overlap.loser, *others)],
    )


def _unfollowed_global(files: Sequence[NativeFile], evidence: Evidence) -> Source | None:
    owners = set(filter(None, map(evidence.environment.owner, files)))
    sources = (source for run in evidence.runs for source in run.result.unfollowed_global)
    return next(
        (s for s in sources if evidence.environment.ownership.owner(s.file) in owners), None
    )


def _by_namespace(names: Sequence[str], noun: str) -> str:
    """ "480 c10:: and 14 other bindings"."""
    if len(names) == 1:
        return f"the {noun} {demangle(names[0])}"
    spaces = Counter(
        name[found.end() : found.end() + int(found[1])]
        for name in names
        if (found := _NAMESPACE.match(name))
    )
    top = spaces.most_common(2)
    rest = len(names) - sum(number for _, number in top)
    if not top:
        return count(rest, noun)
    parts = [f"{number:,} {space}::" for space, number in top] + [f"{rest:,} other"] * bool(rest)
    return f"{listed(parts)} {noun}s"


RULE = Rule(
    name="duplicate-provider",
    summary="References bind to another package's copy of the code",
    explanation=(
        "Two packages export the same symbols, and RTLD_GLOBAL or STB_GNU_UNIQUE lets the first "
        "one loaded answer for both. Nothing fails to load. The second then runs a mixture of two "
        "versions, and crashes or misbehaves later."
    ),
    remedy=(
        "Import in the order that works, drop the RTLD_GLOBAL, or keep the two in separate "
        "processes. Maintainers can hide the vendored symbols with a version script."
    ),
    check=check,
)
