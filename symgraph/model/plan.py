"""What `fix` found. Field names are the keys of the JSON report."""

from collections.abc import Callable
from dataclasses import dataclass, field
from enum import StrEnum

from symgraph.model.action import Action
from symgraph.model.finding import Finding, Severity
from symgraph.model.report import Report

# The warnings that working environments have: a part that is optional, or a risk.
_HARMLESS_RULES = ("clobbered-file", "duplicate-runtime", "needs-preload", "stale-rpath")
_HARMLESS_CAUSES = (
    "host-library",
    "import-order",
    "not-activated",
    "not-installed",
    "not-linked",
    "off-search-path",
    "plugin",
)


def needs_fixing(finding: Finding) -> bool:
    """Whether `fix` takes it on without being asked to."""
    if finding.severity is not Severity.WARNING:
        return finding.severity is Severity.ERROR
    if finding.rule == "missing-library" and finding.loader_message is None:
        return False  # no load fails: the code only names a library that it may open
    cause = finding.cause.kind if finding.cause else None
    return finding.rule not in _HARMLESS_RULES and cause not in _HARMLESS_CAUSES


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
    """Every action was simulated. One for the host never is."""
    resolves: tuple[str, ...] = ()
    """The ids of the findings that are gone in the simulation."""
    remaining: tuple[str, ...] = ()
    alternatives: tuple[Action, ...] = ()
    """Simulated ways to do without the host's libraries. `--apply` takes none of them."""
    undo: tuple[Action, ...] = ()
    trials: tuple[Trial, ...] = ()
    problems: tuple[str, ...] = ()
    """What limited the search, such as an index that did not answer."""
    interrupted: bool = False
    fetched_bytes: int = 0


@dataclass(frozen=True, kw_only=True)
class FixReport(Report):
    """Its findings are those of the environment as it is when the command ends."""

    plan: Plan
    applied: bool | None = None
    """Whether all the plan's commands ran and succeeded. None if they were not started."""
    unexpected: tuple[str, ...] = ()
    """After they ran, the ids of the findings that the plan was to fix, or that are new."""
    _last: str = ""
    """A closing line that says how to run the plan."""
    _line: Callable[[Action], str | None] = field(repr=False, compare=False)
    """Gives an action as a line for the target's shell."""
