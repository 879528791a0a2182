"""leaked-symbols: a library exports its private copy of another project's code."""

from collections.abc import Iterator

from symgraph.analysis.evidence import Evidence
from symgraph.model.finding import Severity
from symgraph.model.text import count
from symgraph.rules.grouping import grouped
from symgraph.rules.rule import Draft, Rule
from symgraph.rules.wording import Words, symbol_lines

_MOST_SYMBOLS = 100
"""A leak of LLVM has tens of thousands, and a sample tells as much."""


def check(evidence: Evidence) -> Iterator[Draft]:
    audit, words = evidence.audit, Words(evidence)
    if audit is None:
        return
    for group in grouped(audit.leaks, lambda leak: leak.project):
        lead, *rest = sorted(group, key=lambda leak: -len(leak.symbols))
        yield Draft(
            severity=Severity.WARNING,
            subject=lead.file,
            lines=[
                f"{audit.package.name} exports its own copy of {lead.project}",
                f"{words.file(lead.file)} exports {count(len(lead.symbols), 'symbol')} of it:",
                *symbol_lines(lead.symbols),
                f"The same goes for {words.files([each.file for each in rest])}." if rest else None,
                "Another copy in the same process can bind to these, or these to it.",
            ],
            fix="link with `-Wl,--exclude-libs,ALL`, or with a version script that exports only "
            "your own symbols",
            identity=[lead.project],
            symbols=lead.symbols[:_MOST_SYMBOLS],
            related=[(leak.file, "exports it too") for leak in rest],
        )


RULE = Rule(
    name="leaked-symbols",
    summary="A library exports its private copy of LLVM, protobuf, ATen or the C++ runtime",
    explanation=(
        "Code from a static library is exported unless the linker is told otherwise. When another "
        "package brings another version, and either is loaded globally, calls cross from one "
        "copy to the other and the process crashes."
    ),
    remedy="Link with -Wl,--exclude-libs,ALL, or list your own exports in a version script.",
    check=check,
)
