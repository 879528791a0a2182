"""undeclared-dependency: a package links a library of one that it does not require."""

import os
from collections.abc import Iterator

from symgraph.analysis.evidence import Evidence
from symgraph.model.finding import Severity
from symgraph.model.text import listed
from symgraph.rules.rule import Draft, Rule
from symgraph.rules.wording import Words, verb


def check(evidence: Evidence) -> Iterator[Draft]:
    audit, words = evidence.audit, Words(evidence)
    if audit is None:
        return
    for found in audit.undeclared:
        files = list(dict.fromkeys(file for file, _ in found.needs))
        libraries = list(dict.fromkeys(library for _, library in found.needs))
        names = [os.path.basename((f.binary and f.binary.soname) or f.path) for f in libraries]
        provider = found.provider.name
        where = "run requirements" if audit.package.manager == "conda" else "dependencies"
        yield Draft(
            severity=Severity.WARNING if found.may_arrive else Severity.ERROR,
            subject=files[0],
            lines=[
                f"{audit.package.name} uses {provider}, and does not require it",
                f"{words.files(files)} {verb('need', files)} {listed(names)} of {found.provider}.",
                "Another dependency may bring it along, but in any version, and need not go on to."
                if found.may_arrive
                else f"Installing {audit.package.name} alone does not install it.",
            ],
            fix=f"add {provider} to its {where}",
            identity=[provider],
            related=[
                *((library, "is needed") for library in libraries),
                *((file, "also needs it") for file in files[1:]),
            ],
        )


RULE = Rule(
    name="undeclared-dependency",
    summary="A package links a library of a package that it does not require",
    explanation=(
        "It works where the other package happens to be installed. Nothing makes an installer "
        "bring that package, or keeps it to a version that fits."
    ),
    remedy="Add the package to the requirements, with the versions that it was built for.",
    check=check,
)
