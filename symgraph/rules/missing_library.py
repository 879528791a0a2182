"""missing-library: a dependency is not found."""

import os
import re
import tomllib
from collections.abc import Hashable, Iterator
from fnmatch import fnmatch
from functools import cache
from importlib.resources import files

from symgraph.analysis.evidence import Evidence, Reach
from symgraph.environment.files import NativeFile
from symgraph.loader.failures import LibraryNotFound
from symgraph.model.finding import Severity
from symgraph.model.text import listed
from symgraph.rules import remedies
from symgraph.rules.grouping import Case, cases, grouped, party, requesters, skipped_file
from symgraph.rules.rule import Draft, Place, Rule
from symgraph.rules.wording import Words, sentence, verb

Missing = Case[LibraryNotFound]
_MOST_NAMES = 8
_VERSION_IN_NAME = re.compile(r"(-[0-9a-f]{8})*([-.]?\d[\d.]*)?\.(so|dylib|dll)(\.\d.*)?$", re.I)


def check(evidence: Evidence) -> Iterator[Draft]:
    found = [c for c in cases(evidence, LibraryNotFound) if not skipped_file(c, evidence)]
    by_name = [
        sorted(group, key=lambda case: _severity(case, evidence).rank)
        for group in grouped(found, lambda case: case.failure.name)
    ]

    def cause(group: list[Missing]) -> Hashable:
        """Libraries that one package lacks together were most likely lost together."""
        lead, requester = group[0], group[0].failure.requester
        who = party(requester.file, evidence) if requester else lead.fault.load.source
        return _severity(lead, evidence), who or lead.failure.name

    for groups in grouped(by_name, cause):
        yield _draft([case for group in groups for case in group], evidence)


def _severity(case: Missing, evidence: Evidence) -> Severity:
    environment, name, reach = evidence.environment, case.failure.name, case.fault.reach
    lies_elsewhere = bool(environment.files_named(name))
    if (
        reach is not Reach.NAMED
        and _comes_with(name)
        and not environment.ownership.lost_files(name)
    ):
        return Severity.NOTE
    is_probe = case.failure.requester is None and case.severity is not Severity.ERROR
    if is_probe and not environment.ownership.lost_files(name):
        return Severity.NOTE
    if reach is Reach.UNREACHED and lies_elsewhere and case.fault.run.steps:
        lacks = (f.name for f in case.fault.load.outcome.failures if isinstance(f, LibraryNotFound))
        return Severity.NOTE if any(map(_comes_with, lacks)) else Severity.WARNING
    return case.severity


def _draft(group: list[Missing], evidence: Evidence) -> Draft:
    words, lead = Words(evidence), group[0]
    by_name = grouped(group, lambda case: case.failure.name)
    names = [words.path(same[0].failure.name) for same in by_name]
    needers, source = requesters(group), lead.fault.load.source
    cause, fix, related = _diagnosis(lead, evidence)
    headline = f"{words.whos(requesters(by_name[0]))} cannot find {listed(names, 2)}"
    if not needers:
        headline, details = f"{listed(names, 2)} cannot be found", [words.effect(lead.fault)]
    elif len(needers) == 1 or len(names) == 1:
        need = f"{verb('need', needers)} {'it' if len(names) == 1 else 'them'}"
        details = [f"{sentence(words.files(needers))} {need}. {words.effect(lead.fault)}"]
    else:
        details = [
            f"  {name}, for {words.path(users[0])}"
            + f" and {len(users) - 1} more" * bool(users[1:])
            for name, users in zip(names[:_MOST_NAMES], map(requesters, by_name), strict=False)
            if users
        ]
        details.append(words.effect(lead.fault))
    subject: Place = source.file if source else os.path.abspath(lead.failure.name)
    return Draft(
        severity=_severity(lead, evidence),
        subject=needers[0] if needers else subject,
        lines=[headline, *details, cause, *_places(lead, words)],
        fix=fix,
        identity=[evidence.environment.portable(same[0].failure.name) for same in by_name],
        fault=lead.fault,
        related=[
            *related,
            *(
                (c.failure.requester.file, f"needs {c.failure.name}")
                for c in group
                if c.failure.requester
            ),
        ],
    )


def _diagnosis(
    case: Missing, evidence: Evidence
) -> tuple[str | None, str, list[tuple[Place, str]]]:
    """The cause if one can be told, the fix, and the files that have a part in it."""
    environment, words = evidence.environment, Words(evidence)
    name = os.path.basename(case.failure.name)
    for path, package in environment.ownership.lost_files(name).items():
        cause = f"{package} installed {words.path(path)}, and it is gone."
        return cause, remedies.reinstall(package), [(path, "is gone")]
    if copies := environment.files_named(name):
        cause = f"{name} lies off the search path, at {words.files(copies)}."
        return cause, _reach_fix(case, copies[0], words), [(copy, "lies here") for copy in copies]
    for path in environment.paths_named(name):
        if environment.filesystem.real(path) is None:
            owner = environment.ownership.owner(path)
            cause = f"{words.path(path)} is a link to a file that is not there."
            return cause, remedies.reinstall(owner), [(path, "is a dead link")]
    if supplier := _comes_with(name):
        return (
            f"It comes with {supplier}.",
            f"none, unless you need it: then install {supplier}",
            [],
        )
    stem = _VERSION_IN_NAME.sub("", name.lower())
    others = [n for n in environment.library_names() if _VERSION_IN_NAME.sub("", n) == stem != n]
    if relatives := [file for other in sorted(others) for file in environment.files_named(other)]:
        return _other_version(case, relatives[0], evidence)
    return None, f"install the package that provides {name}, here or on the host", []


def _other_version(
    case: Missing, relative: NativeFile, evidence: Evidence
) -> tuple[str, str, list[tuple[Place, str]]]:
    environment, words, requester = evidence.environment, Words(evidence), case.failure.requester
    provider = environment.owner(relative)
    user = environment.owner(requester.file) if requester else None
    cause = f"The environment has another version of it: {words.file(relative)}."
    fix = f"install the version of {words.who(relative)} that has {case.failure.name}"
    declared = environment.ownership.requirement(user, provider)
    if provider and declared and declared.rejects(provider.version):
        cause += f" {user} requires {declared.text}."
        fix = remedies.install(provider, declared)
    elif user and user != provider:
        fix += f", or a build of {user.name} made for this one: {remedies.upgrade(user)}"
    return cause, fix, [(relative, "is another version")]


def _reach_fix(case: Missing, copy: NativeFile, words: Words) -> str:
    requester = case.failure.requester
    if requester is None:
        return f"load it by its full path, {copy.path}"
    relative = os.path.relpath(os.path.dirname(copy.path), os.path.dirname(requester.file.path))
    name = os.path.basename(requester.file.path)
    folder = "its own folder" if relative == os.curdir else f"{relative}, relative to itself"
    return f"load {words.path(copy)} first, or give {name} a search path to {folder}"


def _places(case: Missing, words: Words) -> list[str]:
    """Where the loader looked, a line for each step of its search."""
    lines = []
    for attempts in grouped(case.failure.attempts, lambda attempt: (attempt.via, attempt.owner)):
        first = attempts[0]
        of = f" of {os.path.basename(first.owner.path)}" if first.owner else ""
        places = [words.place(a.folder) if a.folder else a.remark or "" for a in attempts]
        lines.append(f"  {first.via}{of}: {listed([*dict.fromkeys(places)], 4)}".rstrip(": "))
    return ["The loader tried:", *lines] if lines else []


def _comes_with(name: str) -> str | None:
    name = os.path.basename(name).lower()
    suppliers = _machine_libraries().items()
    return next(
        (who for who, globs in suppliers if any(fnmatch(name, g.lower()) for g in globs)), None
    )


@cache
def _machine_libraries() -> dict[str, list[str]]:
    return tomllib.loads(files(__package__).joinpath("machine_libraries.toml").read_text("utf-8"))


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
