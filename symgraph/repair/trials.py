"""Tries an edit on paper: lays it over the environment, and scans again."""

import gc
from collections.abc import Mapping

from symgraph.environment.overlay import Changes
from symgraph.model.action import Action
from symgraph.model.finding import Finding
from symgraph.model.plan import Trial, TrialResult
from symgraph.repair.budget import Budget
from symgraph.repair.commands import Commands
from symgraph.repair.harm import failed_loads, losses, newly_broken
from symgraph.repair.indexes.release import FetchError
from symgraph.repair.shell import changed_variables
from symgraph.repair.sources import Sources, requires
from symgraph.repair.staging import Stage
from symgraph.repair.state import Edit, Examine, State, left_to_fix, result_of


class Prover:
    def __init__(
        self, examine: Examine, commands: Commands, sources: Sources, variables: Mapping[str, str]
    ) -> None:
        """`variables` are those of the simulated process."""
        self.trials: list[Trial] = []
        self.budget = Budget()
        self._examine = examine
        self._sources = sources
        self.stage = Stage(commands, sources)
        self._variables = variables
        self._platform = commands.setup.platform

    def attempt(
        self, target: Finding, before: State, edit: Edit, label: Action
    ) -> tuple[TrialResult, State | None]:
        """`label` stands for the edit in the record. The state is given if it is of any use."""
        self.budget.spend_scan()
        try:
            after = self.simulate(before, edit)
        except FetchError as error:
            return self.unavailable(target, label, error), None
        result, flaw = _judged(target, before, after)
        detail = flaw or next((each.headline for each in left_to_fix(target, before, after)), None)
        is_same = result is TrialResult.SAME_PROBLEM
        self.trials.append(Trial(target.id, label, result, True, None if is_same else detail))
        if flaw or is_same:
            self.discard(edit)
            return result, None
        return result, after

    def simulate(self, before: State, edit: Edit) -> State:
        return self._scan(before, edit, self.stage.overlay((before.edit + edit).changes))

    def rescan(self, start: State, edit: Edit) -> State:
        """The environment as it is, once the edit's packages have really been changed."""
        return self._scan(start, edit, None)

    def _scan(self, before: State, edit: Edit, overlay: Changes | None) -> State:
        gc.collect()  # the command line turns collection off, and each scan leaves much behind
        steps = (before.edit + edit).variables
        variables = changed_variables(self._variables, steps, self._platform)
        return before.after(edit, self._examine(overlay, variables))

    def discard(self, edit: Edit) -> None:
        self.stage.discard(edit.changes)

    def rule_out(
        self, target: Finding, label: Action, result: TrialResult, detail: str | None = None
    ) -> TrialResult:
        self.trials.append(Trial(target.id, label, result, False, detail))
        return result

    def unavailable(self, target: Finding, label: Action, error: FetchError) -> TrialResult:
        self._sources.catalog.traffic.note(error)
        return self.rule_out(target, label, TrialResult.UNAVAILABLE)


def _judged(target: Finding, before: State, after: State) -> tuple[TrialResult, str | None]:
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
