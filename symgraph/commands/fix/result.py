"""What `fix` found. Field names are the keys of the JSON report."""

from collections.abc import Callable
from dataclasses import dataclass, field
from enum import StrEnum

from symgraph.model.action import Action
from symgraph.model.finding import Finding, Severity
from symgraph.model.report import Report

INTERRUPTED = "The search was interrupted"

# The causes that say that what is installed is damaged or does not fit together. Working
# environments have warnings of the others, such as an optional module that lacks a library.
_MISFITS = (
    "changed-file",
    "conflict",
    "damaged-file",
    "dead-link",
    "deleted-file",
    "executable-stack",
    "hidden-copy",
    "host-too-old",
    "isolated-build",
    "other-machine",
    "other-python",
    "other-variant",
    "overwritten-file",
    "stale-build",
    "string-abi",
    "variable",
    "version-skew",
)
_RISKS = ("clobbered-file", "duplicate-runtime")
"""The rules that find a misfit though no load fails and no code is mixed up."""


def needs_fixing(finding: Finding) -> bool:
    """Whether `fix` takes it on without being asked to."""
    if finding.severity is not Severity.WARNING:
        return finding.severity is Severity.ERROR
    cause = finding.cause
    if cause is None or cause.kind not in _MISFITS or finding.rule in _RISKS:
        return False
    others = {other.package for other in finding.related}
    if cause.kind == "version-skew" and others == {finding.package} == {cause.package}:
        return False  # a package that nothing has changed, whose own files do not match
    if finding.loader_message is not None:
        return True
    # No load is known to fail. Code may name a library and never open it.
    is_only_named = finding.rule == "missing-library" and cause.kind == "version-skew"
    is_hosts_copy = cause.kind == "conflict" and None in others
    return not is_only_named and not is_hosts_copy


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
    _last: str = ""
    """A closing line that says how to run the plan."""
    _line: Callable[[Action], str | None] = field(repr=False, compare=False)
    """Gives an action as a line for the target's shell."""
