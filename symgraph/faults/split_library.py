"""A package gets another's copy of a bundled library, and with it two copies of a second one."""

from collections.abc import Iterator

from symgraph.faults.base.cause import either
from symgraph.faults.base.context import Context
from symgraph.faults.base.fault import Fault
from symgraph.faults.base.words import Wording, Words
from symgraph.faults.causes.stated import Conflict
from symgraph.model.action import manual, reorder_imports, upgrade
from symgraph.model.groups import grouped
from symgraph.simulate.evidence import SplitLibrary


class LibrarySplit(Fault, frozen=True):
    rule = "shadowed-library"
    order = 2

    split: SplitLibrary

    def describe(self, words: Words) -> Wording:
        split = self.split
        first, second = words.who(split.winner), words.who(split.loser)
        fixes = [words.reorder(split.working_run)] if split.working_run else []
        advice = "try newer releases, which may not share that name"
        upgrades = [words.by(advice, action) for action in self.cause.actions if action.package]
        moved = split.harmed_in_reverse
        return Wording(
            [
                f"{first} and {second} each bring a different {split.name}",
                f"With {words.order(split.run)}, {words.file(split.user)} gets "
                f"{words.file(split.winner)} in place of its own copy.",
                f"It then uses two copies of one library, {words.path(split.own)} and "
                f"{words.path(split.other)}. The imports work, but calls can fail or crash, "
                "as neither copy knows the other's objects.",
                f"The other order does the same to {words.file(moved)}." if moved else None,
            ],
            ", or ".join([*fixes, *(upgrades or [advice]), "use them in separate processes"]),
            [
                (split.loser, "is shadowed"),
                (split.user, "gets the wrong copy"),
                (split.own, "is one copy"),
                (split.other, "is the other copy"),
            ],
        )


def find(context: Context) -> Iterator[Fault]:
    def rivals(split: SplitLibrary) -> frozenset[object]:
        return frozenset(map(context.package_or_file, (split.winner, split.loser)))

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
            cause=Conflict(package=second, actions=actions),
            identity=(split.name,),
            run=split.run,
        )
