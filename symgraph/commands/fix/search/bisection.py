"""The order in which to try a package's releases.

If a release fails exactly as the installed one does, we assume that all between them do too, since
a symbol or a library is added or dropped only once. So we move outwards in growing steps until the
result changes, and bisect back to where it does. Past that point nothing is known, so the next few
are tried one by one, not counting those that a requirement rules out.

A wrong guess can only miss a release, because the chosen one is always scanned.
"""

from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence
from itertools import chain, islice
from typing import TypeVar

from symgraph.commands.fix.result import TrialResult

_ONE_BY_ONE = 4
_FARTHEST = 40

T = TypeVar("T")
ReleaseTest = Callable[[T], TrialResult]


def best_working(
    newer: Sequence[T], older: Sequence[T], attempt: ReleaseTest[T], estimate: ReleaseTest[T]
) -> T | None:
    """Find a release that works. Both lists start next to the installed release.

    `estimate` is a cheaper `attempt`, whose "works" is no proof. Both must remember their answers.
    """

    def works(release: T) -> bool:
        return attempt(release) is TrialResult.WORKS

    def seems_to_fail(release: T) -> bool:
        return estimate(release) is not TrialResult.WORKS

    def upwards() -> Iterator[T]:
        for first in _promising(newer, estimate):
            last = bisect_left(newer, True, first + 1, len(newer) - 1, key=seems_to_fail) - 1
            yield from (newer[last], newer[first])

    def downwards() -> Iterator[T]:
        return (older[place] for place in _promising(older, estimate))

    # Most faults come from an outdated package, or from the last update.
    for likely in (*newer[-1:], *older[:1]):
        if works(likely):
            return likely
    is_unchanged = newer and estimate(newer[-1]) is TrialResult.SAME_PROBLEM
    directions = (downwards(), upwards()) if is_unchanged else (upwards(), downwards())
    return next(filter(works, chain(*directions)), None)


def _promising(releases: Sequence[T], estimate: ReleaseTest[T]) -> Iterator[int]:
    def differs(release: T) -> bool:
        return estimate(release) is not TrialResult.SAME_PROBLEM

    low, high = 0, 0
    while high < len(releases) and not differs(releases[high]):
        low = high + 1
        high = min(2 * high + 1, max(len(releases) - 1, low))
    start = bisect_left(releases, True, low, min(high, len(releases)), key=differs)
    ahead = range(start, min(start + _FARTHEST, len(releases)))
    allowed = (place for place in ahead if estimate(releases[place]) is not TrialResult.BREAKS_PIN)
    places = chain(islice(allowed, _ONE_BY_ONE), [high] if high < len(releases) else [])
    return (place for place in places if estimate(releases[place]) is TrialResult.WORKS)
