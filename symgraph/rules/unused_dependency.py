"""unused-dependency: a package requires libraries from which it takes no symbol."""

from collections.abc import Iterator

from symgraph.analysis.evidence import Evidence
from symgraph.model.finding import Severity
from symgraph.rules.rule import Draft, Rule
from symgraph.rules.wording import Words, verb


def check(evidence: Evidence) -> Iterator[Draft]:
    audit, words = evidence.audit, Words(evidence)
    if audit is None:
        return
    for found in audit.unused:
        name, linkers = found.dependency.name, found.linked_by
        fix = f"drop {name} from its requirements, unless it is loaded or run some other way"
        yield Draft(
            severity=Severity.NOTE if found.has_programs and not linkers else Severity.WARNING,
            subject=(linkers or evidence.files)[0],
            lines=[
                f"{audit.package.name} requires {name}, and does not seem to use it",
                f"None of its files takes a symbol from {words.files(found.libraries)}.",
                f"{words.files(linkers)} {verb('link', linkers)} it all the same."
                if linkers
                else None,
            ],
            fix=f"link with -Wl,--as-needed, then {fix}" if linkers else fix,
            identity=[name],
            related=[(library, "is not used") for library in found.libraries],
        )


RULE = Rule(
    name="unused-dependency",
    summary="A package requires a package of libraries, and takes no symbol from them",
    explanation=(
        "The requirement makes every install larger and harder to solve. Packages with Python "
        "code are never counted, nor are compilers' runtimes. A library that C code opens with "
        "dlopen cannot be seen, so this is a hint."
    ),
    remedy="Drop the requirement, and link with -Wl,--as-needed.",
    check=check,
)
