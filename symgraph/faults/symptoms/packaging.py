"""A package's requirements do not match what it links, or it exports what it should hide."""

from collections.abc import Iterator

from symgraph.faults.cause import Cause
from symgraph.faults.context import Context
from symgraph.faults.fault import Fault
from symgraph.model.action import manual
from symgraph.model.groups import grouped
from symgraph.model.package import Package
from symgraph.simulate.audit_facts import Audit, Leak, LooseRange, Undeclared, Unused
from symgraph.simulate.evidence import Reach

_MOST_SYMBOLS = 100
"""A leak of LLVM has tens of thousands, and a sample tells as much."""


class DependencyUndeclared(Fault, frozen=True):
    found: Undeclared


class DependencyUnused(Fault, frozen=True):
    found: Unused


class RangeTooLoose(Fault, frozen=True):
    found: LooseRange
    package: Package


class SymbolsLeaked(Fault, frozen=True):
    leaks: tuple[Leak, ...]


def packaging(audit: Audit, advice: str) -> Cause:
    return Cause(kind="packaging", package=audit.package, actions=(manual(advice),))


def find(context: Context) -> Iterator[Fault]:
    if (audit := context.evidence.audit) is None:
        return
    for loose in audit.loose:
        yield RangeTooLoose(
            loose,
            audit.package,
            subject=context.evidence.files[0],
            reach=Reach.ENTRY,
            cause=Cause(
                kind="packaging", package=loose.failing[-1], actions=(manual("add-requirement"),)
            ),
            identity=(loose.failing[-1].name,),
        )
    for found in audit.undeclared:
        yield DependencyUndeclared(
            found,
            subject=found.needs[0][0],
            reach=Reach.CONDITIONAL if found.may_arrive else Reach.ENTRY,
            cause=packaging(audit, "add-requirement"),
            identity=(found.provider.name,),
        )
    for unused in audit.unused:
        yield DependencyUnused(
            unused,
            subject=(unused.linked_by or context.evidence.files)[0],
            reach=Reach.UNREACHED
            if unused.has_programs and not unused.linked_by
            else Reach.CONDITIONAL,
            cause=packaging(audit, "drop-requirement"),
            identity=(unused.dependency.name,),
        )
    for group in grouped(audit.leaks, lambda leak: leak.project):
        group.sort(key=lambda leak: -len(leak.symbols))
        yield SymbolsLeaked(
            tuple(group),
            subject=group[0].file,
            reach=Reach.CONDITIONAL,
            cause=packaging(audit, "hide-symbols"),
            identity=(group[0].project,),
            symbols=group[0].symbols[:_MOST_SYMBOLS],
        )
