"""A package gets another's copy of a bundled library, and with it two copies of a second one."""

from collections.abc import Iterator

from symgraph.faults.cause import Cause, either
from symgraph.faults.context import Context
from symgraph.faults.fault import Fault
from symgraph.model.action import manual, reorder_imports, upgrade
from symgraph.model.groups import grouped
from symgraph.simulate.evidence import SplitLibrary


class LibrarySplit(Fault, frozen=True):
    split: SplitLibrary


def find(context: Context) -> Iterator[Fault]:
    def rivals(split: SplitLibrary) -> frozenset[object]:
        return frozenset(map(context.party, (split.winner, split.loser)))

    for same in grouped(context.evidence.splits, rivals):
        split = min(same, key=lambda each: (each.winner.path.lower(), each.user.path))
        first, second = context.owner(split.winner), context.owner(split.loser)
        order = split.working_run
        actions = either(
            reorder_imports(*map(str, order.steps)) if order else None,
            upgrade(first, second)
            if first and second and first.manager == second.manager
            else None,
            manual("separate-processes"),
        )
        yield LibrarySplit(
            split,
            subject=split.winner,
            reach=split.reach,
            cause=Cause(kind="conflict", package=second, actions=actions),
            identity=(split.name,),
            run=split.run,
        )
