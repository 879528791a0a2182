"""Tries an edit on paper: lays it over the environment, and scans again."""

import gc
import os
from collections.abc import Mapping

from symgraph.environment.environment import Environment
from symgraph.environment.filesystem import is_under
from symgraph.environment.records import canonical
from symgraph.model.action import Action
from symgraph.model.finding import Finding
from symgraph.model.package import Package
from symgraph.model.plan import Trial, TrialResult
from symgraph.repair.budget import Budget
from symgraph.repair.commands import Commands
from symgraph.repair.indexes.release import FetchError
from symgraph.repair.shell import changed_variables
from symgraph.repair.sources import Sources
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
        self._stage = Stage(commands, sources)
        self._variables = variables
        self._platform = commands.setup.platform

    def attempt(
        self, target: Finding, before: State, edit: Edit, label: Action
    ) -> tuple[TrialResult, State | None]:
        """`label` stands for the edit in the record. The state is given if it is of any use."""
        self.budget.spend_scan()
        whole = before.edit + edit
        try:
            overlay = self._stage.overlay(whole.changes)
        except FetchError as error:
            return self.unavailable(target, label, error), None
        gc.collect()  # the command line turns collection off, and each scan leaves much behind
        variables = changed_variables(self._variables, whole.variables, self._platform)
        after = before.after(edit, self._examine(overlay, variables))
        result = result_of(target, before, after)
        detail = next((each.headline for each in left_to_fix(target, before, after)), None)
        loss = _loss(edit, before, after) if result is not TrialResult.SAME_PROBLEM else None
        result = TrialResult.OTHER_PROBLEM if loss else result
        shown = (loss or detail) if result is TrialResult.OTHER_PROBLEM else None
        self.trials.append(Trial(target.id, label, result, True, shown))
        if loss or result is TrialResult.SAME_PROBLEM:
            self.discard(edit)
            return result, None
        return result, after

    def discard(self, edit: Edit) -> None:
        self._stage.discard(edit.changes)

    def rule_out(
        self, target: Finding, label: Action, result: TrialResult, detail: str | None = None
    ) -> TrialResult:
        self.trials.append(Trial(target.id, label, result, False, detail))
        return result

    def unavailable(self, target: Finding, label: Action, error: FetchError) -> TrialResult:
        self._sources.catalog.traffic.note(error)
        return self.rule_out(target, label, TrialResult.UNAVAILABLE)


def _loss(edit: Edit, before: State, after: State) -> str | None:
    """A finding also goes away with its package, or when a file is not read. That is no fix."""
    now = after.environment
    for old, new in edit.changes:
        if old is None:
            continue
        sites = _sites(old, before)
        there = {n.partition(".")[0] for site in sites for n in now.filesystem.entries(site)}
        is_replaced = bool(new or now.ownership.named(old.name))
        if lost := _modules(old, before.environment, sites, is_replaced) - there:
            return f"the module {min(lost)} would be gone"
        if not is_replaced:
            needs = (pin for pin in before.requirements.on(old) if not pin.is_constraint)
            if pin := next((p for p in needs if not after.edit.touches(p.requirer)), None):
                return f"{pin.requirer} requires {pin}"
    added = {canonical(change.new.package.name) for change in edit.changes if change.new}
    known = {each.path for each in before.report.unchecked}
    for each in after.report.unchecked:
        owner = now.ownership.owner(each.path)
        is_binary = not each.path.endswith(".py") and each.path not in known
        if is_binary and owner and canonical(owner.name) in added:
            return f"{os.path.basename(each.path)} {each.reason}"
    return None


def _sites(package: Package, state: State) -> set[str]:
    """Where its modules may be. A `.pth` file's code can add a site folder inside another."""
    python, files = state.environment.python, state.environment.ownership.installed[package].files
    found = {"".join(path.rpartition(f"{os.sep}site-packages{os.sep}")[:2])[:-1] for path in files}
    found.add(os.path.dirname(state.requirements.record_path(package) or ""))
    return found.union(python.site_folders if python else ()) - {""}


def _modules(
    package: Package, environment: Environment, sites: set[str], only_native: bool
) -> set[str]:
    """Its top-level modules. Another release may drop one of pure Python, such as `tests`."""
    record = environment.ownership.installed[package]
    suffixes = (".so", ".pyd") if only_native else (".so", ".pyd", ".py")
    tops = {
        os.path.relpath(path, site).partition(os.sep)[0]
        for site in sites
        for path in record.files
        if path.endswith(suffixes) and is_under(path, site)
    }
    names = (top.partition(".")[0] if top.endswith(suffixes) else top for top in tops)
    return {name for name in names if name.isidentifier()}
