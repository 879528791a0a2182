"""unloadable-file: the file is there, and cannot be loaded."""

import os
from collections.abc import Hashable, Iterator
from dataclasses import dataclass

from symgraph.analysis.evidence import Evidence, Fault, Misfit, Reach
from symgraph.binary.record import DAMAGE, Kind, Unreadable
from symgraph.environment.files import NativeFile
from symgraph.environment.filesystem import is_under
from symgraph.loader.failures import FileRefused, LibraryNotFound
from symgraph.model.finding import Severity
from symgraph.model.text import count, dotted
from symgraph.rules import remedies
from symgraph.rules.grouping import SEVERITIES, cases, grouped, party, skipped_file
from symgraph.rules.rule import Draft, Rule
from symgraph.rules.wording import Words, sentence


@dataclass(frozen=True)
class _Refusal:
    file: NativeFile
    reason: str
    severity: Severity
    fault: Fault

    @property
    def is_damage(self) -> bool:
        content = self.file.content
        return isinstance(content, Unreadable) and content.defect in DAMAGE


def check(evidence: Evidence) -> Iterator[Draft]:
    refusals = sorted(_refusals(evidence), key=lambda refusal: refusal.severity.rank)
    by_file = [group[0] for group in grouped(refusals, lambda refusal: refusal.file)]

    def cause(refusal: _Refusal) -> Hashable:
        return party(refusal.file, evidence), refusal.is_damage

    for group in grouped(by_file, cause):
        yield _refused(group, evidence)
    misfits = sorted(evidence.misfits, key=lambda misfit: misfit.reach)
    for same in grouped(misfits, lambda misfit: party(misfit.file, evidence)):
        yield _misfit(same, evidence)


def _refusals(evidence: Evidence) -> Iterator[_Refusal]:
    foreign = evidence.world.loader.foreign
    for case in cases(evidence, FileRefused):
        file = case.failure.file
        refusal = _Refusal(file, foreign(file) or case.failure.reason, case.severity, case.fault)
        is_lone_library = case.fault.reach is Reach.UNREACHED and case.fault.run.steps
        if refusal.is_damage and is_lone_library:
            refusal = _Refusal(file, refusal.reason, Severity.WARNING, case.fault)
        yield refusal
    for missing in cases(evidence, LibraryNotFound):
        if skipped := skipped_file(missing, evidence):
            reason = foreign(skipped) or "is built for another machine"
            yield _Refusal(skipped, reason, missing.severity, missing.fault)


def _refused(group: list[_Refusal], evidence: Evidence) -> Draft:
    words, lead = Words(evidence), group[0]
    owner, requester = evidence.environment.owner(lead.file), lead.fault.failure.requester
    name = os.path.basename(lead.file.path)
    fix = remedies.reinstall(owner)
    if lead.is_damage:
        headline = f"{name} is damaged"
    elif requester is None and _is_no_library(lead.file, evidence):
        headline, fix = f"{name} is not a library", "name a shared library"
    else:
        headline = f"{name} cannot be loaded here"
        fix = f"install a build of {words.who(lead.file)} that is made for this machine"
        fix += f": {remedies.reinstall(owner)}" if owner else ""
    needed_by = f"{words.path(requester.file)} needs it. " if requester else ""
    is_skipped = isinstance(lead.fault.failure, LibraryNotFound)
    return Draft(
        severity=lead.severity,
        subject=lead.file,
        lines=[
            headline,
            f"{words.file(lead.file)} {lead.reason}.",
            "The loader skips such a file, then says that it does not exist."
            if is_skipped
            else None,
            f"{needed_by}{words.effect(lead.fault)}",
            f"The same goes for {count(len(group) - 1, 'other file')} of its package."
            if group[1:]
            else None,
        ],
        fix=fix,
        identity=[evidence.environment.portable(refusal.file.path) for refusal in group],
        fault=lead.fault,
        related=[
            *([(requester.file, "needs it")] if requester else []),
            *((refusal.file, refusal.reason) for refusal in group[1:]),
        ],
    )


def _is_no_library(file: NativeFile, evidence: Evidence) -> bool:
    is_own_kind = evidence.world.loader.foreign(file) is None
    return is_own_kind and (file.binary is None or file.binary.kind is Kind.PROGRAM)


def _misfit(group: list[Misfit], evidence: Evidence) -> Draft:
    words, lead, python = Words(evidence), group[0], evidence.environment.python
    assert python
    files = list(dict.fromkeys(misfit.file for misfit in group))
    tag = os.path.basename(lead.file.path).split(".")[1]
    owner = evidence.environment.owner(lead.file)
    action = sentence(lead.run.action) if lead.run and lead.reach <= Reach.ENTRY else "Importing it"
    # The tag also names the processor and the C library.
    foreign = evidence.world.loader.foreign(lead.file)
    fix = "install it again with this environment's Python"
    fix += f": {remedies.reinstall(owner)}" if owner else ""
    if entry := _python_path_to(lead.file, evidence):
        fix = f"take {entry} out of PYTHONPATH, or unset it"
    return Draft(
        severity=SEVERITIES[lead.reach],
        subject=lead.file,
        lines=[
            f"{words.who(lead.file)} was built for another {'machine' if foreign else 'Python'}",
            f"{words.path(lead.file)} {foreign}." if foreign else None,
            f"{words.files(files)} {'are' if files[1:] else 'is'} tagged {tag}. "
            f"This is Python {dotted(python.version)}, "
            f"which looks for {python.extension_suffixes[0]}.",
            "PYTHONPATH leads to it." if entry else None,
            f"{action} fails with: No module named '{lead.module}'.",
        ],
        fix=fix,
        culprit=entry,
        identity=[tag],
        run=lead.run,
        source=lead.source,
        related=[(file, "is built for another Python too") for file in files[1:]],
    )


def _python_path_to(file: NativeFile, evidence: Evidence) -> str | None:
    """The entry of PYTHONPATH that brings `file` in from outside the environment."""
    environment, variables = evidence.environment, evidence.world.loader.machine.variables
    entries = filter(None, variables.get("PYTHONPATH", "").split(os.pathsep))
    holders = (entry for entry in entries if is_under(file.path, environment.root_for(entry)))
    return None if environment.contains(file.path) else next(holders, None)


RULE = Rule(
    name="unloadable-file",
    summary="A file is damaged, or built for another machine, system, C library or Python",
    explanation=(
        "The file is there, but it is cut short, is not a binary, or is made for something else. "
        "The error that this causes often misleads: a bus error, or a claim that no such file or "
        "module exists."
    ),
    remedy="Reinstall its package, on this machine and with this environment's Python.",
    check=check,
)
