"""Files of two packages that have much of the same code, in builds that differ."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import combinations

from symgraph.environment.files import NativeFile
from symgraph.simulate.conflicts.importers import Importers
from symgraph.simulate.conflicts.interposition import Overlap
from symgraph.simulate.conflicts.runtimes import are_interchangeable
from symgraph.simulate.conflicts.shared_code import MOST_DEFINERS, SharedCode, shared_by
from symgraph.simulate.conflicts.units import MANY_SYMBOLS, is_std


def overlaps(groups: Sequence[SharedCode], importers: Importers) -> Iterator[Overlap]:
    differing: Counter[tuple[NativeFile, NativeFile]] = Counter()
    for group in groups:
        if group.differing and len(group.files) <= MOST_DEFINERS:
            differing.update(dict.fromkeys(combinations(group.files, 2), group.differing))
    for (first, second), most in differing.items():
        if most >= MANY_SYMBOLS and not _belong_together(first, second, importers):
            shared = [each for each in shared_by(first, second) if not is_std(each.unit)]
            if (number := sum(each.differs for each in shared)) >= MANY_SYMBOLS:
                names = tuple(sorted({each.name for each in shared}))
                yield Overlap(winner=first, loser=second, names=names, differing=number)


def _belong_together(first: NativeFile, second: NativeFile, importers: Importers) -> bool:
    are_linked = any(
        image.file is other
        for file, other in ((first, second), (second, first))
        for arrival in importers.of.get(file, [])[:1]
        for image in arrival.run.process.closure(arrival.image)
    )
    is_one_package = importers.package_of(first) == importers.package_of(second)
    return are_linked or is_one_package or are_interchangeable(first, second)
