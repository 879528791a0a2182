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
    """False if its requirements, or a look at a few of its files, ruled it out."""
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
    """What takes the plan back, once `--apply` has run it."""
    trials: tuple[Trial, ...] = ()
    problems: tuple[str, ...] = ()
    """What limited the search, and the requirements that stay broken."""
    interrupted: bool = False
    fetched_bytes: int = 0


@dataclass(frozen=True)
class RealImport:
    """Steps that `--apply` really took, with the error that ended them each time, if one did."""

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
    """Its findings are those of the environment as it is when the command ends."""

    plan: Plan
    applied: bool | None = None
    """Whether the change was made and kept. None if it was not started."""
    unexpected: tuple[str, ...] = ()
    """If it was kept, the ids of the findings that the plan was meant to fix, or that are new."""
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
