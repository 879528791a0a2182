"""An environment as it would be after some changes, and how two such states compare."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from symgraph.commands.fix.result import TrialResult, needs_fixing
from symgraph.commands.fix.search.outcomes import Outcomes
from symgraph.commands.fix.solving.inventory import Inventory, identity
from symgraph.environment.archives.platforms import Platform
from symgraph.environment.environment import Environment
from symgraph.environment.overlay import Changes
from symgraph.indexes.release import Release
from symgraph.model.action import Action
from symgraph.model.finding import Finding, Severity, singles
from symgraph.model.package import Package
from symgraph.model.report import Report


class Change(NamedTuple):
    """With no `old` a package is added, and with no `new` it is removed."""

    old: Package | None
    new: Release | None

    @property
    def package(self) -> Package:
        package = self.old or (self.new and self.new.package)
        assert package
        return package


@dataclass(frozen=True)
class Edit:
    """Something to try."""

    changes: tuple[Change, ...] = ()
    variables: tuple[Action, ...] = ()

    def __add__(self, other: "Edit") -> "Edit":
        return Edit((*self.changes, *other.changes), (*self.variables, *other.variables))

    def touches(self, package: Package) -> bool:
        return any(identity(change.package) == identity(package) for change in self.changes)


class Examination(NamedTuple):
    """What a scan found, and where."""

    report: Report
    environment: Environment
    outcomes: Outcomes
    platform: Platform


Examine = Callable[[Changes | None, Mapping[str, str]], Examination]
"""Scans the environment under an overlay, with these variables."""


@dataclass(frozen=True, eq=False)
class EnvironmentState:
    edit: Edit
    """All that was changed since the start."""
    report: Report
    environment: Environment = field(repr=False)
    outcomes: Outcomes = field(default_factory=Outcomes, repr=False)
    origin: "EnvironmentState | None" = field(default=None, repr=False)
    """The environment as it was at the start, unless this is it."""

    def after(self, edit: Edit, scan: Examination) -> "EnvironmentState":
        origin = self.origin or self
        return EnvironmentState(
            self.edit + edit, scan.report, scan.environment, scan.outcomes, origin
        )

    @cached_property
    def inventory(self) -> Inventory:
        return Inventory(self.environment)

    @property
    def packages(self) -> list[Package]:
        return self.inventory.packages

    @cached_property
    def symptoms(self) -> list[Finding]:
        """Findings join by cause, and a change may join them in another way. Their parts stay."""
        return [symptom for finding in self.report.findings for symptom in singles(finding)]

    def alike(self, symptoms: Iterable[Finding]) -> list[Finding]:
        """Its symptoms that are one of these, whatever their severity."""
        marks = {mark for symptom in symptoms for mark in _marks(symptom)}
        return [now for now in self.symptoms if not marks.isdisjoint(_marks(now))]

    def still_has(self, symptoms: Sequence[Finding]) -> list[Finding]:
        """Its symptoms that are one of these. One that is now a note counts only if it was one.

        A file may have had two faults from the start. Neither is what is left of the other.
        """
        others = {old.id for old in (self.origin or self).symptoms} - {old.id for old in symptoms}
        limits = {
            mark: max(old.severity.rank, Severity.WARNING.rank)
            for old in symptoms
            for mark in _marks(old)
        }
        return [
            now
            for now in self.symptoms
            if now.id not in others
            and any(now.severity.rank <= limits.get(mark, -1) for mark in _marks(now))
        ]

    def remains_of(self, finding: Finding) -> list[Finding]:
        """Its symptoms that show that `finding` is not fixed.

        A broken pin is also blamed for optional modules that never loaded. Those stay, as harmless
        warnings, when the rest has gone.
        """
        symptoms = _main_symptoms(finding)
        left = self.still_has(symptoms)
        marks = {mark for now in left for mark in _marks(now)}
        has_improved = needs_fixing(finding) and any(marks.isdisjoint(_marks(s)) for s in symptoms)
        return [now for now in left if needs_fixing(now) or not has_improved]

    def worth_fixing(self, target: Finding) -> list[Finding]:
        """What is left of `target`, but not a warning that earlier changes have made harmless."""
        was_misfit = target.severity is Severity.WARNING and needs_fixing(target)
        left = self.findings_with(self.remains_of(target))
        return [finding for finding in left if needs_fixing(finding) or not was_misfit]

    def worse_than(self, before: "EnvironmentState") -> list[Finding]:
        """Its errors and warnings that `before` lacks or has less badly."""
        known: dict[object, int] = {}
        for old in sorted(before.symptoms, key=lambda symptom: -symptom.severity.rank):
            known.update(dict.fromkeys(_marks(old), old.severity.rank))
        return [
            now
            for now in self.symptoms
            if now.severity is not Severity.NOTE
            and all(known.get(mark, len(Severity)) > now.severity.rank for mark in _marks(now))
        ]

    def findings_with(self, symptoms: Sequence[Finding]) -> list[Finding]:
        ids = {symptom.id for symptom in symptoms}
        return [f for f in self.report.findings if any(s.id in ids for s in singles(f))]


def left_to_fix(
    target: Finding, before: EnvironmentState, after: EnvironmentState
) -> list[Finding]:
    """The symptoms that keep `after` from being a fix of `target`."""
    # A warning must not be traded for another of its kind.
    kind = target.rule if target.severity is not Severity.ERROR else None
    new = [each for each in after.worse_than(before) if needs_fixing(each) or each.rule == kind]
    # A file with a second fault still does not load, and one change may mend both.
    places = {(each.rule, each.path) for each in _main_symptoms(target)}
    same_file = (each for each in after.symptoms if (each.rule, each.path) in places)
    beside = [each for each in same_file if needs_fixing(each) and not needs_host(each)]
    return [*after.remains_of(target), *new, *beside]


def needs_host(target: Finding) -> bool:
    """Whether the diagnosis is that the host lacks something, which no other release changes."""
    return target.cause is not None and target.cause.kind == "host-library"


def result_of(target: Finding, before: EnvironmentState, after: EnvironmentState) -> TrialResult:
    left, lead = left_to_fix(target, before, after), singles(target)[0]
    if not left:
        return TrialResult.WORKS
    for now in after.still_has([lead]):
        if now.id == lead.id or set(lead.symbols) <= set(now.symbols):
            return TrialResult.SAME_PROBLEM
    return TrialResult.OTHER_PROBLEM


def _main_symptoms(finding: Finding) -> list[Finding]:
    """Those that must go for the finding to be fixed."""
    lead, *rest = singles(finding)
    return [lead, *(s for s in rest if needs_fixing(s) or s.severity is lead.severity)]


def packages_in(finding: Finding) -> list[Package]:
    """Those that could be changed: the one at fault, then the others that it concerns."""
    lead = singles(finding)[0]
    named = [finding.cause.package if finding.cause else None, *(r.package for r in lead.related)]
    return list(dict.fromkeys(filter(None, [*named, lead.package])))


def _marks(symptom: Finding) -> tuple[object, ...]:
    """An id changes with the missing symbols, so the same trouble in the same file counts too."""
    return symptom.id, (symptom.rule, symptom.path)
