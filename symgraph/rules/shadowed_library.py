"""shadowed-library: one name, two files, and the one that wins does harm."""

import os
import re
from collections import Counter
from collections.abc import Hashable, Iterator

from symgraph.analysis.evidence import Evidence, Fault, Reach, Shadow
from symgraph.environment.files import NativeFile
from symgraph.loader.failures import DoubtfulCopy, Failure, SymbolsNotFound, VersionNotFound
from symgraph.loader.image import Image, Link
from symgraph.model.text import count, listed
from symgraph.rules.grouping import Case, cases, grouped, party, ranked, requesters
from symgraph.rules.rule import Draft, Rule
from symgraph.rules.wording import Words, sentence, verb


def check(evidence: Evidence) -> Iterator[Draft]:
    shadowed = ranked(evidence, (fault for fault in evidence.faults if fault.shadow), Failure)
    groups = grouped(shadowed, lambda case: case.fault.shadow and case.fault.shadow.winner.file)
    shadows = [shadow for group in groups if (shadow := group[0].fault.shadow)]
    names = Counter(_rivals(shadow, evidence) for shadow in shadows)
    for group, shadow in zip(groups, shadows, strict=True):
        yield _harmful(group, shadow, names[_rivals(shadow, evidence)] > 1, evidence)
    for doubts in grouped(cases(evidence, DoubtfulCopy), lambda case: case.failure.winner):
        yield _doubtful(doubts, evidence)


def _rivals(shadow: Shadow, evidence: Evidence) -> frozenset[Hashable]:
    return frozenset(party(file, evidence) for file in (shadow.winner.file, shadow.loser))


def _harmful(
    group: list[Case[Failure]], shadow: Shadow, is_one_of_many: bool, evidence: Evidence
) -> Draft:
    """`is_one_of_many` if the same two packages vie for other names too."""
    words, lead, winner = Words(evidence), group[0].fault, shadow.winner
    victims = requesters(group)
    versions = [c.failure.version for c in group if isinstance(c.failure, VersionNotFound)]
    symbols = [name for case in group for name in _symbols(case.failure)]
    lacks = listed([*dict.fromkeys(versions)]) or count(len(set(symbols)), "symbol")
    link = _first_link(group[0], shadow)
    pullers = {
        s.winner.parent.file: None for c in group if (s := c.fault.shadow) and s.winner.parent
    }
    preload = words.preload(shadow.loser)

    subject: NativeFile = winner.file
    culprit: Hashable = None
    if entry := _preloaded(winner, evidence):
        variable, culprit = evidence.world.loader.PRELOAD, entry.path
        headline = f"{variable} gives {words.whos(victims)} the wrong {shadow.name}"
        how = f"{variable} brings in {words.file(winner.file)}."
        fix = f"take {culprit} out of {variable}, or unset it"
    elif link and link.via in evidence.world.loader.variables_used():
        headline = f"{link.via} gives {words.whos(victims)} the wrong {shadow.name}"
        how = f"{link.via} leads to {words.file(winner.file)}."
        culprit = os.path.dirname(winner.path)
        fix = f"take {culprit} out of {link.via}, or unset it"
    elif (intruder := lead.failure.requester) and (
        via := _variable_behind(intruder, lead, evidence)
    ):
        headline = f"{via} mixes {words.who(intruder.file)} into {words.who(winner.file)}"
        how = f"{via} leads to {words.file(intruder.file)}, but {shadow.name} is in use already."
        culprit = os.path.dirname(intruder.path)
        fix = f"take {culprit} out of {via}, or unset it"
    elif winner.parent:
        subject = winner.parent.file
        headline = f"{words.who(subject)} loads a {shadow.name} that breaks {words.whos(victims)}"
        how = f"{words.file(subject)} pulls in {words.file(winner.file)}{_skipped(subject, link)}."
        fix = f"load {words.who(victims[0])} before {words.who(subject)}, or {preload}"
    else:
        headline = f"An earlier {shadow.name} breaks {words.whos(victims)}"
        how = f"{words.file(winner.file)} is loaded first, and keeps the name."
        fix = f"load {words.path(shadow.loser)} in its place"
    effect = words.effect(lead)
    if lead.working_run:
        effect = (
            f"{sentence(words.order(lead.run))} fails, and {words.order(lead.working_run)} works."
        )
        fix = f"{words.reorder(lead.working_run)}, or {preload}"
    elif lead.reach is Reach.CONDITIONAL and lead.run.steps[1:] and lead.load.certain:
        effect = f"{sentence(words.order(lead.run))} fails."
    if is_one_of_many and not culprit:
        culprit = _rivals(shadow, evidence)
        rivals = words.whos([winner.file, shadow.loser])
        fix = f"keep only one of {rivals}, or use them in separate processes"
    return Draft(
        severity=group[0].severity,
        subject=subject,
        lines=[
            headline,
            how,
            f"{words.files(victims)} then {verb('get', victims)} that copy, which "
            f"lacks {lacks}, in place of {words.file(shadow.loser)}.",
            effect,
            f"To see it: {words.load_command(lead.run)}"
            if lead.working_run and lead.reach is not Reach.NAMED
            else None,
        ],
        fix=fix,
        identity=[shadow.name],
        fault=lead,
        culprit=culprit,
        symbols=symbols,
        related=[
            (winner.file, "wins"),
            (shadow.loser, "is shadowed"),
            *((file, "is harmed") for file in victims),
            *((file, "pulls in the winner") for file in pullers),
        ],
    )


def _doubtful(group: list[Case[DoubtfulCopy]], evidence: Evidence) -> Draft:
    words, lead = Words(evidence), group[0].failure
    victims = requesters(group)
    return Draft(
        severity=group[0].severity,
        subject=lead.winner,
        lines=[
            f"{words.whos(victims)} may get the wrong {lead.name}",
            f"{words.files(victims)} {verb('get', victims)} {words.file(lead.winner)}.",
            lead.reason,
        ],
        fix=f"load {words.path(lead.loser) if lead.loser else words.who(victims[0])} first, or "
        f"upgrade or remove {words.who(lead.winner)}",
        identity=[lead.name],
        fault=group[0].fault,
        related=[
            *([(lead.loser, "is shadowed")] if lead.loser else []),
            *((file, "is harmed") for file in victims),
        ],
    )


def _symbols(failure: Failure) -> list[str]:
    if isinstance(failure, SymbolsNotFound):
        return failure.requester.binary.imports.names(failure.rows)
    return failure.symbols() if isinstance(failure, VersionNotFound) else []


def _preloaded(image: Image | None, evidence: Evidence) -> Image | None:
    """The entry of LD_PRELOAD that is `image`, or that pulled it in."""
    loader = evidence.world.loader
    names = re.findall(r"[^\s:]+", loader.machine.variables.get(loader.PRELOAD or "", ""))
    while image and not any(map(image.path.endswith, names)):
        image = image.parent
    return image


def _variable_behind(image: Image, fault: Fault, evidence: Evidence) -> str | None:
    """The variable, if any, that brought a file from outside the environment into the process."""
    if image.parent is None or evidence.environment.contains(image.file.path):
        return None
    ways = (link.via for link in fault.links.get(image.parent, ()) if link.image is image)
    return next((via for via in ways if via in evidence.world.loader.variables_used()), None)


def _first_link(case: Case[Failure], shadow: Shadow) -> Link | None:
    """The dependency through which the winner entered the process."""
    parent = shadow.winner.parent
    links = case.fault.links.get(parent, ()) if parent else ()
    return next((link for link in links if link.image is shadow.winner), None)


def _skipped(puller: NativeFile, link: Link | None) -> str:
    is_by_default = link is not None and link.owner is None
    has_runpath = puller.binary and any(p.tag == "RUNPATH" for p in puller.binary.search_paths)
    return ", as its RUNPATH turns off the program's RPATH" if has_runpath and is_by_default else ""


RULE = Rule(
    name="shadowed-library",
    summary="Two files answer to one library name, and the one that wins does harm",
    explanation=(
        "A process holds one library for each name. An earlier import, or a variable such as "
        "LD_LIBRARY_PATH, brought in a copy that lacks what a later file needs, though the copy "
        "that the file would have found by itself has it."
    ),
    remedy="Change the order of the imports, preload the right copy, or unset the variable.",
    check=check,
)
