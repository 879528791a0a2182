"""missing-version: a library lacks a symbol version that another needs of it."""

import os
import re
from collections.abc import Iterator
from dataclasses import replace

from symgraph.analysis.evidence import Evidence
from symgraph.environment.files import NativeFile
from symgraph.loader.failures import VersionNotFound
from symgraph.model.text import listed, version_key
from symgraph.rules import remedies
from symgraph.rules.grouping import Case, cases, grouped, requesters
from symgraph.rules.rule import Draft, Rule
from symgraph.rules.skew import Skew
from symgraph.rules.wording import Words, verb


def check(evidence: Evidence) -> Iterator[Draft]:
    for group in grouped(cases(evidence, VersionNotFound), lambda case: case.failure.provider.file):
        yield _draft([case for case in group if case.severity is group[0].severity], evidence)


def _draft(group: list[Case[VersionNotFound]], evidence: Evidence) -> Draft:
    words, lead = Words(evidence), group[0].failure
    files, provider = requesters(group), lead.provider.file
    versions = sorted({case.failure.version for case in group}, key=version_key, reverse=True)
    family = re.sub(r"[\d._]+$", "", versions[0])
    has = [v for v in lead.provider.binary.version_definitions[1:] if v.startswith(family)]
    newest = max(has, key=version_key, default=None)

    def would_serve(file: NativeFile) -> bool:
        return file.binary is not None and lead.version in file.binary.version_definitions

    cause = Skew(lead.requester.file, provider, evidence, would_serve).cause()
    owner = evidence.environment.owner(provider)
    is_older = newest is not None and version_key(newest) < version_key(versions[0])
    if owner and is_older and not cause.explanation:
        cause = replace(cause, fix=remedies.upgrade(owner))
    name = os.path.basename(lead.provider.path)
    return Draft(
        severity=group[0].severity,
        subject=lead.requester.file,
        lines=[
            f"{name} is too old for {words.whos(files)}"
            if is_older
            else f"{name} is not the build that {words.whos(files)} expects",
            f"{words.files(files)} {verb('need', files)} {listed(versions)} of "
            f"{words.file(provider)}, "
            + (
                f"which goes up to {newest}."
                if is_older
                else f"which has {newest or 'no such versions'}."
            ),
            cause.explanation,
            words.effect(group[0].fault),
        ],
        fix=cause.fix,
        identity=versions,
        fault=group[0].fault,
        culprit=cause.culprit,
        symbols=[name for case in group for name in case.failure.symbols()],
        related=[
            (provider, "lacks the version"),
            *cause.related,
            *((file, "also needs it") for file in files[1:]),
        ],
    )


RULE = Rule(
    name="missing-version",
    summary="A library lacks a symbol version, such as GLIBCXX_3.4.30",
    explanation=(
        "The library was found, but it is older than the one that the file was built against, or "
        "another vendor's build of it."
    ),
    remedy="Upgrade the library that lacks the version, or use an older build of what needs it.",
    check=check,
)
