"""Tries an edit without installing it: lays it over the environment, and scans again."""

import gc
from collections.abc import Mapping

from symgraph.commands.fix.result import Trial, TrialResult
from symgraph.commands.fix.search.budget import Budget
from symgraph.commands.fix.search.harm import failed_loads, losses, newly_broken
from symgraph.commands.fix.search.staging import StagedReleases
from symgraph.commands.fix.search.state import (
    Edit,
    EnvironmentState,
    Scanner,
    left_to_fix,
    result_of,
)
from symgraph.commands.fix.solving.sources import ReleaseSources, requires
from symgraph.environment.overlay import Changes
from symgraph.faults.base.problem import Problem
from symgraph.indexes.release import FetchError
from symgraph.installers.commands import Commands
from symgraph.installers.shell import changed_variables
from symgraph.model.action import Action


class Prover:
    def __init__(
        self,
        scanner: Scanner,
        commands: Commands,
        sources: ReleaseSources,
        variables: Mapping[str, str],
    ) -> None:
        """`variables` are those of the simulated process."""
        self.trials: list[Trial] = []
        self.budget = Budget()
        self._scanner = scanner
        self._sources = sources
        self.staged_releases = StagedReleases(commands, sources)
        self._variables = variables
        self._platform = commands.setup.platform

    def attempt(
        self, target: Problem, before: EnvironmentState, edit: Edit, label: Action
    ) -> tuple[TrialResult, EnvironmentState | None]:
        """Scan with `edit`, and record it as `label`. The state is None if it is of no use."""
        self.budget.spend_scan()
        try:
            after = self.simulate(before, edit)
        except FetchError as error:
            return self.unavailable(target, label, error), None
        result, flaw = _evaluate(target, before, after)
        detail = flaw or next(
            (each.finding.headline for each in left_to_fix(target, before, after)), None
        )
        is_same = result is TrialResult.SAME_PROBLEM
        self.trials.append(Trial(target.id, label, result, True, None if is_same else detail))
        if flaw or is_same:
            self.discard(edit)
            return result, None
        return result, after

    def simulate(self, before: EnvironmentState, edit: Edit) -> EnvironmentState:
        return self._scan(before, edit, self.staged_releases.overlay((before.edit + edit).changes))

    def rescan(self, start: EnvironmentState, edit: Edit) -> EnvironmentState:
        """The environment as it is, once the edit's packages have really been changed."""
        return self._scan(start, edit, None)

    def _scan(
        self, before: EnvironmentState, edit: Edit, overlay: Changes | None
    ) -> EnvironmentState:
        gc.collect()  # the command line turns collection off, and each scan leaves much behind
        steps = (before.edit + edit).variables
        variables = changed_variables(self._variables, steps, self._platform)
        return before.after(edit, self._scanner(overlay, variables))

    def discard(self, edit: Edit) -> None:
        self.staged_releases.discard(edit.changes)

    def rule_out(
        self, target: Problem, label: Action, result: TrialResult, detail: str | None = None
    ) -> TrialResult:
        self.trials.append(Trial(target.id, label, result, False, detail))
        return result

    def unavailable(self, target: Problem, label: Action, error: FetchError) -> TrialResult:
        self._sources.notes.add(error)
        return self.rule_out(target, label, TrialResult.UNAVAILABLE)


def _evaluate(
    target: Problem, before: EnvironmentState, after: EnvironmentState
) -> tuple[TrialResult, str | None]:
    """The result, and the flaw that makes `after` useless even as a first step."""
    result = result_of(target, before, after)
    if result is TrialResult.SAME_PROBLEM:
        return result, None
    if loss := next(losses(before, after), None):
        return TrialResult.OTHER_PROBLEM, loss
    if pin := newly_broken(before, after):
        return TrialResult.BREAKS_PIN, requires(pin)
    if result is TrialResult.WORKS:
        for failure in failed_loads(target, before.origin or before, after):
            return TrialResult.OTHER_PROBLEM, failure
    return result, None
