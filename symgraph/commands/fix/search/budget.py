"""How much work a search may do, so that one for a fault with no fix ends."""

import os

from symgraph.model.text import count

MAX_SCANS, MAX_SCANS_IN_A_TURN = 40, 12
MAX_MINUTES, MAX_MINUTES_IN_A_TURN = 5, 2
"""Of processor time: a slow download or a busy machine must not change the plan."""


class OutOfBudgetError(Exception):
    """Its text names the limit."""


class Budget:
    """Each way to search gets a turn, so that one that leads nowhere leaves some for the others."""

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
