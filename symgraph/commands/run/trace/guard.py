"""What the keeper does for an unattended command: no terminal, a time limit, and no survivors."""

import os
import resource
import signal
import time
from contextlib import suppress
from glob import glob
from pathlib import Path

from symgraph.commands.run.trace.recording import Unattended

_SECONDS_TO_DIE = 2


class Guard:
    def __init__(self, unattended: Unattended) -> None:
        """Cut this process off from the user's terminal. The command inherits that."""
        os.setsid()
        os.chdir(unattended.folder)
        os.environ["PATH"] = unattended.variables.get("PATH", os.defpath)  # to find the program
        nothing = os.open(os.devnull, os.O_RDWR)
        for stream in range(3):
            os.dup2(nothing, stream)
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        self.passed_limit: float | None = None
        self._seconds = unattended.seconds
        self._deadline = time.monotonic() + unattended.seconds

    def enforce(self, pid: int | None) -> float:
        """Stop the command if its time is up. Return the seconds until the next check."""
        if pid and time.monotonic() >= self._deadline:
            # On SIGABRT, Python's faulthandler first says where the program hangs.
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(pid, signal.SIGKILL if self.passed_limit else signal.SIGABRT)
            self.passed_limit = self._seconds
            self._deadline = time.monotonic() + _SECONDS_TO_DIE
        return max(0.0, self._deadline - time.monotonic())


def end_all(group: int) -> None:
    """Kill what the command left running. The keeper has adopted those that left its group."""
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(group, signal.SIGKILL)
    deadline = time.monotonic() + _SECONDS_TO_DIE
    with suppress(ChildProcessError):
        while time.monotonic() < deadline:
            if not os.waitpid(-1, os.WNOHANG)[0]:
                _kill_children()
                time.sleep(0.005)


def _kill_children() -> None:
    for path in glob("/proc/[0-9]*/stat"):
        with suppress(OSError):
            parent = Path(path).read_bytes().rpartition(b")")[2].split()[1]
            if int(parent) == os.getpid():
                os.kill(int(path.split("/")[2]), signal.SIGKILL)
