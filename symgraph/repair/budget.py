"""How much work a search may do, so that one for a fault with no fix ends."""

import os

from symgraph.model.text import count

MAX_SCANS, MAX_SCANS_FOR_ONE = 40, 16
MAX_MINUTES, MAX_MINUTES_FOR_ONE = 5, 3
"""Of processor time: a slow download or a busy machine must not change the plan."""


class OutOfBudgetError(Exception):
    """Its text names the limit."""


class Budget:
    """Each finding has a share, so that one with no fix leaves a turn for the others."""

    def __init__(self) -> None:
        self._scans = 0
        self._start = _minutes()
        self.start_finding()

    def start_finding(self) -> None:
        self._scans_before, self._finding_start = self._scans, _minutes()

    def check_time(self) -> None:
        for start, most in ((self._start, MAX_MINUTES), (self._finding_start, MAX_MINUTES_FOR_ONE)):
            if _minutes() - start >= most:
                raise OutOfBudgetError(f"{most} minutes of processor time")

    def spend_scan(self) -> None:
        self.check_time()
        for before, most in ((0, MAX_SCANS), (self._scans_before, MAX_SCANS_FOR_ONE)):
            if self._scans - before >= most:
                raise OutOfBudgetError(count(most, "simulation"))
        self._scans += 1


def _minutes() -> float:
    times = os.times()
    return (times.user + times.system + times.children_user + times.children_system) / 60
