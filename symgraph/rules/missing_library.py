"""missing-library: a dependency is not found."""

import os
from collections.abc import Callable, Hashable, Iterable, Iterator

from symgraph.analysis.evidence import Evidence, Reach
from symgraph.loader.failures import LibraryNotFound
from symgraph.loader.image import Attempt
from symgraph.model.finding import Severity
from symgraph.model.text import listed
from symgraph.rules.absent_modules import absent_steps, deleted_libraries
from symgraph.rules.grouping import Case, cases, grouped, party, requesters, skipped_file
from symgraph.rules.rule import Draft, Place, Rule
from symgraph.rules.whereabouts import comes_with, is_machines, whereabouts
from symgraph.rules.wording import Words, verb

Missing = Case[LibraryNotFound]
_MOST_NAMES = 8


def check(evidence: Evidence) -> Iterator[Draft]:
    found = [c for c in cases(evidence, LibraryNotFound) if not skipped_file(c, evidence)]
    by_name = [
        sorted(group, key=lambda case: _severity(case, evidence).rank)
        for group in grouped(found, lambda case: case.failure.name)
    ]

    def cause(group: list[Missing]) -> Hashable:
        """Libraries that one package lacks together were most likely lost together."""
        lead, requester = group[0], group[0].failure.requester
        is_note = _severity(lead, evidence) is Severity.NOTE
        if not is_note and (culprit := whereabouts(lead.failure, evidence).culprit):
            return culprit
        who = party(requester.file, evidence) if requester else lead.fault.load.source
        return _severity(lead, evidence), who or lead.failure.name

    by_name.sort(key=lambda group: _severity(group[0], evidence).rank)
    for groups in grouped(by_name, cause):
        yield _draft([case for group in groups for case in group], evidence)
    yield from deleted_libraries(evidence)
    yield from absent_steps(evidence)


def _severity(case: Missing, evidence: Evidence) -> Severity:
    environment, name, reach = evidence.environment, case.failure.name, case.fault.reach
    lies_elsewhere = bool(environment.files_named(name))
    if reach is not Reach.NAMED and is_machines(case.failure, evidence):
        return Severity.NOTE
    is_probe = case.failure.requester is None and case.severity is not Severity.ERROR
    if is_probe and not environment.ownership.lost_files(name):
        return Severity.NOTE
    if reach is Reach.UNREACHED and lies_elsewhere and case.fault.run.steps:
        lacks = (f.name for f in case.fault.load.outcome.failures if isinstance(f, LibraryNotFound))
        return Severity.NOTE if any(map(comes_with, lacks)) else Severity.WARNING
    return case.severity


def _draft(group: list[Missing], evidence: Evidence) -> Draft:
    words, lead = Words(evidence), group[0]
    by_name = grouped(group, lambda case: case.failure.name)
    names = [words.path(same[0].failure.name) for same in by_name]
    needers, source = requesters(group), lead.fault.load.source
    cause = whereabouts(lead.failure, evidence)
    headline = f"{words.whos(requesters(by_name[0]))} cannot find {listed(names, 2)}"
    if not needers:
        headline, details = f"{listed(names, 2)} cannot be found", [words.effect(lead.fault)]
    elif len(needers) == 1 or len(names) == 1:
        need = f"{verb('need', needers)} {'it' if len(names) == 1 else 'them'}"
        details = [f"{words.files(needers)} {need}. {words.effect(lead.fault)}"]
    else:
        details = [
            f"  {name}, for {words.path(users[0])}"
            + f" and {len(users) - 1} more" * bool(users[1:])
            for name, users in zip(names[:_MOST_NAMES], map(requesters, by_name), strict=False)
            if users
        ]
        details.append(words.effect(lead.fault))
    subject: Place = source.file if source else evidence.environment.root_for(lead.failure.name)
    tried = places_tried(lead.failure.attempts, lambda step: _in_brief(step, evidence))
    return Draft(
        severity=_severity(lead, evidence),
        subject=needers[0] if needers else subject,
        lines=[
            headline,
            *details,
            cause.explanation,
            "The loader tried:" if tried else None,
            *(f"  {line}" for line in tried),
        ],
        fix=cause.fix,
        identity=[evidence.environment.portable(same[0].failure.name) for same in by_name],
        fault=lead.fault,
        related=[
            *cause.related,
            *(
                (c.failure.requester.file, f"needs {c.failure.name}")
                for c in group
                if c.failure.requester
            ),
        ],
    )


def places_tried(
    attempts: Iterable[Attempt], spell: Callable[[list[Attempt]], str] | None = None
) -> tuple[str, ...]:
    """A line for each step of the loader's search. `spell` words its places, by default in full."""
    lines = []
    for step in grouped(attempts, lambda attempt: (attempt.via, attempt.owner)):
        of = f" of {os.path.basename(step[0].owner.path)}" if step[0].owner else ""
        places = spell(step) if spell else ", ".join(_remarked(a.folder, a.remark) for a in step)
        lines.append(f"{step[0].via}{of}: {places}".rstrip(": "))
    return tuple(lines)


def _in_brief(step: list[Attempt], evidence: Evidence) -> str:
    words, places = Words(evidence), []
    for attempt in step:
        folder, remark = attempt.folder, attempt.remark
        if folder and not remark and not evidence.environment.is_there(folder):
            remark = "not there"
        places.append(_remarked(folder and words.folder(folder), remark))
    return listed([*dict.fromkeys(places)], 4)


def _remarked(folder: str | None, remark: str | None) -> str:
    return f"{folder} ({remark})" if folder and remark else folder or remark or ""


RULE = Rule(
    name="missing-library",
    summary="A dependency is not found",
    explanation=(
        "The loader searched every folder that it is told to and found no library of this name. "
        "The finding lists those folders, and says where the library does lie, if anywhere."
    ),
    remedy=(
        "Install or reinstall the package that provides the library. If it lies in the environment "
        "already, load it first or give the file that needs it a search path that leads there."
    ),
    check=check,
)
