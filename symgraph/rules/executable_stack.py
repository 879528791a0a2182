"""executable-stack: the loader will not make the stack executable for a library."""

import shlex
from collections.abc import Iterator

from symgraph.analysis.evidence import Evidence
from symgraph.loader.failures import ExecutableStackRefused
from symgraph.rules import remedies
from symgraph.rules.grouping import cases, grouped, party
from symgraph.rules.rule import Draft, Rule
from symgraph.rules.wording import Words, verb


def check(evidence: Evidence) -> Iterator[Draft]:
    words = Words(evidence)
    refused = cases(evidence, ExecutableStackRefused)
    for group in grouped(refused, lambda case: party(case.failure.file, evidence)):
        files = list(dict.fromkeys(case.failure.file for case in group))
        owner = evidence.environment.owner(files[0])
        newer = f"try a newer build with {remedies.upgrade(owner)}, or " if owner else ""
        yield Draft(
            severity=group[0].severity,
            subject=files[0],
            lines=[
                f"{words.who(files[0])} asks for an executable stack",
                f"{words.files(files)} {verb('ask', files)} for one, which dlopen refuses "
                "from glibc 2.41 on.",
                words.effect(group[0].fault),
            ],
            fix=f"{newer}clear the flag: `patchelf --clear-execstack {shlex.quote(files[0].path)}`",
            fault=group[0].fault,
            related=[(file, "asks for one too") for file in files[1:]],
        )


RULE = Rule(
    name="executable-stack",
    summary="A library asks for an executable stack, which glibc 2.41 and later refuse",
    explanation=(
        "The request is nearly always an accident: one assembly file without a .note.GNU-stack "
        "section marks the whole library."
    ),
    remedy="Upgrade the package, clear the flag with patchelf, or link with -Wl,-z,noexecstack.",
    check=check,
)
