from functools import cache

import pytest

from symgraph.commands.fix.result import TrialResult
from symgraph.commands.fix.search.bisection import best_working


@pytest.mark.parametrize("size", [0, 1, 2, 3, 7, 40])
def test_it_finds_the_newest_that_works_wherever_the_change_was(size):
    """The installed release is 0. Those from `change` outwards work."""
    newer, older = range(1, size + 1), range(-1, -size - 1, -1)
    for change in (*newer, *older, None):

        @cache
        def attempt(release, change=change):
            works = change is not None and release / change >= 1
            return TrialResult.WORKS if works else TrialResult.SAME_PROBLEM

        expected = change if change is None or change < 0 else size
        assert best_working(newer, older, attempt, attempt) == expected
        assert attempt.cache_info().misses <= 3 * size.bit_length() + 1


def test_it_finds_the_top_of_a_window():
    def attempt(release):
        if release < 9:
            return TrialResult.SAME_PROBLEM
        return TrialResult.WORKS if release <= 12 else TrialResult.OTHER_PROBLEM

    assert best_working(range(1, 30), [], attempt, attempt) == 12
