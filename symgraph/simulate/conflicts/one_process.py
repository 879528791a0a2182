"""The conflicts of symbols in a process that the user named, or that really ran."""

from collections.abc import Iterator
from dataclasses import replace

from symgraph.model.stack import RealFailure
from symgraph.simulate.conflicts.crashes import CrashRanking
from symgraph.simulate.conflicts.interposition import Interposition, Proof, Reason
from symgraph.simulate.conflicts.orders import Orders
from symgraph.simulate.imports import Imports
from symgraph.simulate.world import Run

_MOST_SUSPECTS = 2


def interpositions(run: Run, failure: RealFailure | None = None) -> list[Interposition]:
    """One for each pair of files. With `failure`, the likeliest cause of it comes first."""
    imports = Imports(run.world)
    orders = Orders(run.world, imports)
    conflicts = orders.conflicts(run)
    pairs = conflicts.pairs()
    blamed = []
    if failure:
        ranked = CrashRanking(conflicts, failure, imports).ranked(pairs)
        blamed = list(_likeliest(filter(None, map(orders.judged, ranked))))
    known = {(each.winner, each.loser) for each in blamed}
    rest = (conflicts.joined(p) for p in pairs if (p[0].winner.file, p[0].loser) not in known)
    judged = ((each.split and orders.judged(each)) or replace(each, split=None) for each in rest)
    return [*blamed, *(each for each in judged if each.split or _is_worth_a_note(each, run))]


def _likeliest(ranked: Iterator[Interposition]) -> Iterator[Interposition]:
    """Once the stack points at a pair, mere suspects are left out."""
    is_seen, unsplit = False, 0
    for found in ranked:
        if is_seen and not (found.split and found.proof is Proof.CRASH):
            return
        is_seen |= found.proof is Proof.CRASH
        yield found
        if (unsplit := unsplit + (not found.split)) == _MOST_SUSPECTS:
            return


def _is_worth_a_note(found: Interposition, run: Run) -> bool:
    """One package runs another's code, and neither was linked against the other."""
    environment, process = run.world.environment, run.process
    images = [image for image in process.links if image.file in (found.winner, found.loser)]
    if not found.names or found.reason is Reason.SONAME or len(images) != 2:
        return False
    owners = [environment.owner(image.file) or image for image in images]
    first, second = images
    if (
        owners[0] == owners[1]
        or first in process.closure(second)
        or second in process.closure(first)
    ):
        return False
    are_identical = environment.filesystem.are_identical
    return bool(found.differing) or not are_identical(found.winner.path, found.loser.path)
