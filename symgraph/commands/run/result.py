"""What `run` saw of a real command."""

from dataclasses import dataclass

from symgraph.commands.explain.result import Conclusion
from symgraph.model.report import Report


@dataclass(frozen=True)
class ProcessSummary:
    pid: int
    program: str
    loaded: tuple[str, ...]
    """The paths as the real loader gave them, in its order, including files that were unloaded."""


@dataclass(frozen=True, kw_only=True)
class RunReport(Report):
    """`findings` cover all the command's processes, the likeliest cause first."""

    command: tuple[str, ...]
    status: int
    signal: str | None
    """The name of the signal that killed the command."""
    untraced: str | None
    """Why nothing was traced. The findings then rest on the command's errors and its ending."""
    processes: tuple[ProcessSummary, ...]
    disagreements: tuple[str, ...]
    """Where the simulated loader did not do what the real one did."""
    is_guess: bool
    """Nothing shows why the command failed, and the findings could account for it."""
    interrupted_load: str | None
    """The library that was being loaded or initialised when a failed command's trace ended."""
    last_not_found: str | None
    """What a failed command's last dlopen asked for, if the loader did not find it."""
    _unseen: tuple[tuple[str, str], ...] = ()
    """The programs that were not traced in full, and why. They are in `unchecked` too."""
    _lost_a_process: bool = False
    _conclusion: Conclusion | None = None
    """What `explain` made of the command's errors, if it was asked."""

    @property
    def has_failed(self) -> bool:
        return is_failure(self.status)

    @property
    def not_cleared(self) -> str | None:
        no_cause = "" if self.warnings else ", and no cause is shown"
        if self.status:
            return f"the command failed{no_cause}" if self.has_failed else "the command was stopped"
        if self._lost_a_process:
            return f"a process crashed or ended early{no_cause}"
        return "its loads were not checked" if self.untraced else None


def is_failure(status: int) -> bool:
    """SIGHUP, SIGINT, SIGPIPE and SIGTERM say that somebody stopped the command."""
    return status not in (0, 129, 130, 141, 143)
