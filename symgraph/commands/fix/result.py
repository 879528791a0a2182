"""What `fix` found. Field names are the keys of the JSON report."""

from collections.abc import Callable
from dataclasses import dataclass, field
from enum import StrEnum

from symgraph.model.action import Action
from symgraph.model.report import Report

INTERRUPTED = "The search was interrupted"


class TrialResult(StrEnum):
    WORKS = "works"
    SAME_PROBLEM = "same-problem"
    OTHER_PROBLEM = "other-problem"
    """A part of the problem stays, or a new one appears."""
    BREAKS_PIN = "breaks-pin"
    NO_SOLUTION = "no-solution"
    """The solver found no set of packages that has this release."""
    UNAVAILABLE = "unavailable"


@dataclass(frozen=True)
class Trial:
    """One change that was considered."""

    finding: str
    """The id of the finding that it was meant for."""
    action: Action
    result: TrialResult
    simulated: bool = False
    """False if it was ruled out without a scan, by its requirements or a few of its files."""
    detail: str | None = None
    """The pin that it breaks, or the headline of the problem that it brings."""


@dataclass(frozen=True, kw_only=True)
class Plan:
    actions: tuple[Action, ...] = ()
    """In order. Packages that one command changes together each have that command."""
    proven: bool = False
    """In the simulation, each load that was to be fixed works, and all that worked still does."""
    resolves: tuple[str, ...] = ()
    """The ids of the findings that are gone in the simulation."""
    remaining: tuple[str, ...] = ()
    alternatives: tuple[Action, ...] = ()
    """Simulated ways to do without the host's libraries. `--apply` takes none of them."""
    undo: tuple[Action, ...] = ()
    """The actions that undo the plan after `--apply`."""
    trials: tuple[Trial, ...] = ()
    problems: tuple[str, ...] = ()
    """What limited the search, and the requirements that stay broken."""
    interrupted: bool = False
    fetched_bytes: int = 0


@dataclass(frozen=True)
class RealImport:
    """Steps that `--apply` really ran, with their error before and after the change, if any."""

    steps: tuple[str, ...]
    before: str | None
    after: str | None

    def __str__(self) -> str:
        is_library = any("/" in step for step in self.steps)
        return (
            f"loading {', '.join(self.steps)}"
            if is_library
            else f"`import {', '.join(self.steps)}`"
        )


@dataclass(frozen=True, kw_only=True)
class FixReport(Report):
    """`findings` describe the environment as it is when the command ends."""

    plan: Plan
    applied: bool | None = None
    """Whether the change was made and kept. None if it was not started."""
    unexpected: tuple[str, ...] = ()
    """If the change was kept: the ids of findings that are new, or that it should have fixed."""
    imports: tuple[RealImport, ...] = ()
    saved: str | None = None
    """The folder with the files for an undo."""
    _saved_bytes: int = 0
    _failure: str = ""
    """What went wrong as the plan was applied."""
    _closing_line: str = ""
    """A closing line that says how to run the plan."""
    _line: Callable[[Action], str | None] = field(repr=False, compare=False)
    """Gives an action as a line for the target's shell."""
