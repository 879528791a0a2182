"""A library exports its own copy of another project's code."""

from collections.abc import Iterator

from symgraph.faults.base.context import Context
from symgraph.faults.base.fault import Fault
from symgraph.faults.base.words import Wording, Words, roles, symbol_lines
from symgraph.faults.causes.stated import packaging
from symgraph.model.groups import grouped
from symgraph.model.text import count
from symgraph.simulate.audit_facts import Leak
from symgraph.simulate.evidence import Reach

_MOST_SYMBOLS = 100
"""A leak of LLVM has tens of thousands, and a sample tells as much."""


class SymbolsLeaked(Fault, frozen=True):
    rule = "leaked-symbols"

    leaks: tuple[Leak, ...]

    def describe(self, words: Words) -> Wording:
        lead, others = self.leaks[0], [leak.file for leak in self.leaks[1:]]
        return Wording(
            [
                f"{words.who(lead.file)} exports its own copy of {lead.project}",
                f"{words.file(lead.file)} exports {count(len(lead.symbols), 'symbol')} of it:",
                *symbol_lines(lead.symbols),
                f"The same goes for {words.files(others)}." if others else None,
                _danger(lead),
            ],
            "link with `-Wl,--exclude-libs,ALL`, or with a version script that exports only "
            "your own symbols",
            roles(others, "exports it too"),
        )


def _danger(leak: Leak) -> str:
    if leak.is_global:
        return "It is loaded with RTLD_GLOBAL, so packages that are imported later take these too."
    if leak.captured:
        return (
            f"It also links {leak.captured}. If it is the first to load that, the library then "
            "calls these in place of its own, for every package in the process."
        )
    return "If a process has another copy too, the code of the two can get mixed up."


def find(context: Context) -> Iterator[Fault]:
    if (audit := context.evidence.audit) is None:
        return
    for group in grouped(audit.leaks, lambda leak: leak.project):
        group.sort(key=lambda leak: -len(leak.symbols))
        yield SymbolsLeaked(
            tuple(group),
            subject=group[0].file,
            reach=Reach.CONDITIONAL,
            cause=packaging(audit.package, "hide-symbols"),
            identity=(group[0].project,),
            symbols=group[0].symbols[:_MOST_SYMBOLS],
        )
