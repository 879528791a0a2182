"""Two copies of a runtime, such as OpenMP's, are in one process."""

from collections.abc import Iterator

from symgraph.environment.files import NativeFile
from symgraph.faults.cause import Cause
from symgraph.faults.context import Context
from symgraph.faults.fault import Fault
from symgraph.model.action import manual
from symgraph.model.groups import grouped
from symgraph.simulate.evidence import Reach, Runtimes


class RuntimeDuplicated(Fault, frozen=True):
    runtimes: Runtimes
    all_copies: tuple[NativeFile, ...]
    """In any process."""


def find(context: Context) -> Iterator[Fault]:
    found = sorted(context.evidence.runtimes, key=lambda r: (r.reach, len(r.run.process.links)))
    for group in grouped(found, lambda each: each.kind):
        lead, last = group[0], group[0].copies[-1]
        yield RuntimeDuplicated(
            lead,
            tuple({copy: None for each in group for copy in each.copies}),
            subject=last,
            reach=max(lead.reach, Reach.CONDITIONAL),  # it loads, and may well work
            cause=Cause(
                kind="conflict", package=context.owner(last), actions=(manual("one-source"),)
            ),
            identity=tuple(context.environment.portable(copy.path) for copy in lead.copies),
            run=lead.run,
        )
