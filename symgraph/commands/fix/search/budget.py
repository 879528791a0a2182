"""Limits on a search, so that it ends even if there is no fix."""

import os

from symgraph.model.text import count

MAX_SCANS, MAX_SCANS_IN_A_TURN = 40, 12
MAX_MINUTES, MAX_MINUTES_IN_A_TURN = 5, 2
"""Minutes of processor time, so that a slow download or a busy machine cannot change the plan."""


class OutOfBudgetError(Exception):
    """Its text names the limit."""


class Budget:
    """Each search strategy gets a share, called a turn, so that no single one uses it all."""

    def __init__(self) -> None:
        self._scans = 0
        self._start = _minutes()
        self.start_turn()

    def start_turn(self) -> None:
        self._scans_before, self._turn_start = self._scans, _minutes()

    def check_time(self) -> None:
        for start, most in ((self._start, MAX_MINUTES), (self._turn_start, MAX_MINUTES_IN_A_TURN)):
            if _minutes() - start >= most:
                raise OutOfBudgetError(f"{most} minutes of processor time")

    def spend_scan(self) -> None:
        self.check_time()
        for before, most in ((0, MAX_SCANS), (self._scans_before, MAX_SCANS_IN_A_TURN)):
            if self._scans - before >= most:
                raise OutOfBudgetError(count(most, "simulation"))
        self._scans += 1


def _minutes() -> float:
    times = os.times()
    return (times.user + times.system + times.children_user + times.children_system) / 60
