"""host-too-old: a file needs a newer C library or operating system than the host has."""

from collections.abc import Iterator

from symgraph.analysis.evidence import Evidence
from symgraph.binary.demangle import demangle
from symgraph.loader.failures import HostTooOld
from symgraph.model.finding import Severity
from symgraph.model.text import dotted, version_key
from symgraph.rules.grouping import Case, cases, grouped, party, requesters
from symgraph.rules.rule import Draft, Rule
from symgraph.rules.wording import Words, symbol_lines, verb

_SYSROOT_IS_NO_CURE = "The libm.so.6 and libc.so.6 in conda's sysroot cannot be used at run time."


def check(evidence: Evidence) -> Iterator[Draft]:
    found = cases(evidence, HostTooOld)
    for group in grouped(found, lambda case: party(case.failure.requester.file, evidence)):
        yield _draft(sorted(group, key=_floor, reverse=True), evidence)


def _floor(case: Case[HostTooOld]) -> tuple[tuple[int, ...], int]:
    return case.failure.needed, len(case.failure.rows)


def _draft(group: list[Case[HostTooOld]], evidence: Evidence) -> Draft:
    words, failure = Words(evidence), group[0].failure
    files, who = requesters(group), words.who(failure.requester.file)
    needed, present = (f"{failure.system} {dotted(v)}" for v in (failure.needed, failure.present))
    versions = {
        imports.name(row): imports.version(row)
        for case in reversed(group)
        for imports in [case.failure.requester.binary.imports]
        for row in case.failure.rows
    }
    names = sorted(sorted(versions), key=lambda name: version_key(versions[name]), reverse=True)
    is_conda = any(p.manager == "conda" for p in evidence.environment.ownership.installed)
    through = ", through:" if names else "."
    return Draft(
        severity=Severity.ERROR if group[0].fault.is_fatal else Severity.WARNING,
        subject=failure.requester.file,
        lines=[
            f"{who} needs {needed}, and the host has {present}",
            f"{words.files(files)} {verb('need', files)} more than the host has{through}",
            *symbol_lines([f"{demangle(name)}@{versions[name]}" for name in names]),
            _SYSROOT_IS_NO_CURE if failure.system == "glibc" and is_conda else None,
        ],
        fix=f"install a build of {who} made for {present} or older, or run on a host or in a "
        f"container with {needed} or newer",
        identity=[needed],
        fault=group[0].fault,
        symbols=names,
        related=[
            *([(failure.provider.file, "is too old")] if failure.provider else []),
            *((file, "also needs a newer host") for file in files[1:]),
        ],
    )


RULE = Rule(
    name="host-too-old",
    summary="A file needs a newer glibc or operating system than the host has",
    explanation=(
        "The file was built on a newer system and uses symbols that this one lacks. The C library "
        "belongs to the host: an environment cannot replace it, and the copy in conda's sysroot "
        "serves only the linker."
    ),
    remedy="Install a build made for the older system, or use a newer host or a container.",
    check=check,
)
