"""Searches for the smallest edit that fixes one problem.

It tries, in order: edits that need no search; another release of one package; another release with
whatever the solver must change too; a variable that works around the cause. The first edit that a
scan proves is taken. If an edit only uncovers another problem, that one is searched for next.

Small packages are tried before large frameworks. Before an old library is brought back, a newer
release of the package that needs it is tried.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, cached_property, partial
from typing import TypeVar

from symgraph.binary.store import Store
from symgraph.commands.fix.result import TrialResult
from symgraph.commands.fix.search import proposals
from symgraph.commands.fix.search.bisection import best_working
from symgraph.commands.fix.search.budget import OutOfBudgetError
from symgraph.commands.fix.search.candidates import Candidates, nearest_first, other_releases
from symgraph.commands.fix.search.preview import Preview
from symgraph.commands.fix.search.state import (
    Change,
    Edit,
    EnvironmentState,
    left_to_fix,
    packages_in,
)
from symgraph.commands.fix.search.steps import step_for
from symgraph.commands.fix.search.trials import Prover
from symgraph.commands.fix.solving.solver import Solver
from symgraph.commands.fix.solving.sources import ReleaseSources, requires
from symgraph.environment.records import canonical
from symgraph.environment.requirements import Pin
from symgraph.faults.base.problem import Problem
from symgraph.indexes.release import FetchError, Release, is_allowed
from symgraph.installers.commands import Commands
from symgraph.model.action import Action, ActionKind, CaveatKind
from symgraph.model.package import Package
from symgraph.model.text import listed

T = TypeVar("T")

MAX_DEPTH = 3
"""How many problems may hide behind each other."""
MAX_CHANGES = 30
_MOST_PACKAGES = 4
_MOST_HALFWAY = 2
_MOST_CHANGES_FORWARD = 10
_OFFLINE = "With --offline, no other release was tried"
_BLOCKING_CAVEATS = (CaveatKind.BAD_NAME, CaveatKind.LOCKED, CaveatKind.SYSTEM_PYTHON)


@dataclass(frozen=True)
class Tools:
    commands: Commands
    sources: ReleaseSources
    prover: Prover
    store: Store


class ProblemSearch:
    def __init__(
        self, tools: Tools, state: EnvironmentState, target: Problem, depth: int = 1
    ) -> None:
        self._tools = tools
        self._state = state
        self._target = target
        self._depth = depth
        self._packages = proposals.packages_to_search(target, state, tools.store)
        self._solver = Solver(state, tools.sources, [*self._packages, *packages_in(target)])
        self._tried: dict[Edit, tuple[TrialResult, EnvironmentState | None]] = {}
        self._promising: set[Edit] = set()
        """The edits that a preview found nothing against."""
        self._halfway: list[EnvironmentState] = []
        """States in which the problem is fixed, but another one has appeared."""
        self._further: dict[EnvironmentState, ProblemSearch] = {}
        self._no_other_release: list[str] = []

    def run(self) -> EnvironmentState | None:
        ways = (
            self._direct_edit,
            self._one_release,
            self._two_releases,
            self._with_solver,
            self._last_resorts,
        )
        found, sources = _first(map(self.in_turn, ways)), self._tools.sources
        if found and self._brings_back_a_library(found):
            found = self.in_turn(self._upgrade_instead) or found
        if not found and self._no_other_release and self._depth == 1:
            none = (
                f"No other release of {listed(self._no_other_release)} was found for this machine"
            )
            sources.notes.add(_OFFLINE if sources.is_offline else none)
        return found

    def in_turn(self, way: Callable[[], EnvironmentState | None]) -> EnvironmentState | None:
        self._tools.prover.budget.start_turn()
        try:
            return self._or_note_fetch_error(way)
        except OutOfBudgetError as limit:
            self._note_limit(limit)
            return None

    def _note_limit(self, limit: OutOfBudgetError) -> None:
        self._tools.sources.notes.add(f"A search stopped at its limit of {limit}")

    def with_conda_packages(self) -> EnvironmentState | None:
        """Install conda packages in place of the libraries that the host lacks."""
        names, tools = proposals.conda_packages_for(self._target), self._tools
        if not names or not tools.commands.conda() or tools.sources.is_offline:
            return None
        changes = self._or_note_fetch_error(partial(self._solver.add_from_conda, names))
        return self._finished(self._attempt(Edit(tuple(changes)))[1]) if changes else None

    def with_headless_build(self) -> EnvironmentState | None:
        old = self._target.package
        other = proposals.headless_build(old)
        release = (
            self._or_note_fetch_error(partial(self._tools.sources.same_release, other))
            if other
            else None
        )
        if release is None:
            return None
        return self._finished(self._attempt(Edit((Change(old, None), Change(None, release))))[1])

    def _direct_edit(self) -> EnvironmentState | None:
        ways = proposals.direct_ways(self._target, self._packages, self._state.environment)
        return _first(self._or_note_fetch_error(partial(self._try_option, way)) for way in ways)

    def _one_release(self) -> EnvironmentState | None:
        packages = sorted(self._changeable, key=self._frameworks.__contains__)
        return _first(
            self._or_note_fetch_error(partial(self._other_release, p, 1)) for p in packages
        )

    def _brings_back_a_library(self, found: EnvironmentState) -> bool:
        target, changes = self._target, self._changes_in(found)
        others = (change for change in changes if change.old != target.package)
        return bool(target.lead.missing_libraries) and any(map(self._goes_back, others))

    def _upgrade_instead(self) -> EnvironmentState | None:
        """Try upgrades only, since an old library such as OpenSSL 1.0 gets no security fixes."""
        package = self._target.package
        if package is None or package not in self._changeable or package in self._frameworks:
            return None
        alone = self._other_release(package, 1, only_forward=True)
        return alone or self._other_release(package, _MOST_CHANGES_FORWARD, only_forward=True)

    def _is_step_forward(self, edit: Edit) -> bool:
        large = proposals.frameworks(
            [each.package for each in edit.changes], self._state.environment
        )
        return not large and not any(map(self._goes_back, edit.changes))

    def _goes_back(self, change: Change) -> bool:
        old, new = change
        key = self._tools.sources.index(change.package).version_key
        with suppress(ValueError):
            return bool(old and new and key(new.package.version) < key(old.version))
        return False

    def _two_releases(self) -> EnvironmentState | None:
        """Try one more release on top of the first halfway state.

        The solver would be slower, and no better.
        """
        search = self._search_uncovered(self._halfway[0]) if self._halfway else None
        found = search._one_release() if search else None
        return found if found and not left_to_fix(self._target, self._state, found) else None

    def _last_resorts(self) -> EnvironmentState | None:
        workarounds = proposals.workarounds(self._target)
        return _first(map(self._finished, self._halfway)) or _first(
            map(self._try_option, workarounds)
        )

    def _with_solver(self) -> EnvironmentState | None:
        """Try another release of each package with the solver, and keep the smallest fix."""
        best, most = None, MAX_CHANGES
        for package in self._changeable:
            search = partial(self._other_release, package, most)
            if most > 1 and (found := self.in_turn(search)):
                best = self.in_turn(partial(self._without_the_first, found)) or found
                most = len(self._changes_in(best)) - 1
        return best

    def _without_the_first(self, found: EnvironmentState) -> EnvironmentState | None:
        """Try only the solver's extra changes, without the release. They may be the whole fix."""
        rest = self._changes_in(found)[1:]
        if not rest or self._solver.broken_by(rest):
            return None
        result, state = self._attempt(Edit(rest))
        return state if result is TrialResult.WORKS else None

    def _changes_in(self, state: EnvironmentState) -> tuple[Change, ...]:
        return state.edit.changes[len(self._state.edit.changes) :]

    def _or_note_fetch_error(self, search: Callable[[], T]) -> T | None:
        try:
            return search()
        except FetchError as error:
            self._tools.sources.notes.add(error)
            return None

    def _try_option(self, way: proposals.FixOption) -> EnvironmentState | None:
        changes = []
        for step in (step for step in way if step.package):
            old = proposals.installed_as(step, self._state.environment)
            if old is None or not self._may_change(old):
                return None
            is_removal = step.kind is ActionKind.REMOVE
            new = None if is_removal else self._tools.sources.same_release(old)
            if not is_removal and new is None:
                self._tools.prover.rule_out(self._target, step, TrialResult.UNAVAILABLE)
                return None
            changes.append(Change(old, new))
        edit = Edit(tuple(changes), tuple(step for step in way if step.variable))
        return None if edit in self._tried else self._finished(self._attempt(edit)[1])

    def _finished(self, state: EnvironmentState | None) -> EnvironmentState | None:
        """`state`, with further changes for whatever it uncovered."""
        while state and left_to_fix(self._target, self._state, state):
            search = self._search_uncovered(state)
            state = search.run() if search else None
        return state

    def _search_uncovered(self, state: EnvironmentState) -> "ProblemSearch | None":
        """The search for the first problem that `state` uncovered."""
        if state not in self._further and self._depth < MAX_DEPTH:
            uncovered = state.problems_with(left_to_fix(self._target, self._state, state))[0]
            self._further[state] = ProblemSearch(self._tools, state, uncovered, self._depth + 1)
        return self._further.get(state)

    def _attempt(self, edit: Edit) -> tuple[TrialResult, EnvironmentState | None]:
        if edit not in self._tried:
            label = self._label(edit.changes[0]) if edit.changes else edit.variables[0]
            self._tried[edit] = self._tools.prover.attempt(self._target, self._state, edit, label)
        return self._tried[edit]

    def _other_release(
        self, package: Package, most_changes: int, only_forward: bool = False
    ) -> EnvironmentState | None:
        def guarded(test: Callable[[Release], TrialResult]) -> Callable[[Release], TrialResult]:
            @cache
            def run(release: Release) -> TrialResult:
                try:
                    return test(release)
                except FetchError as error:
                    label = self._label(self._change(package, release))
                    return self._tools.prover.unavailable(self._target, label, error)

            return run

        @cache
        def prepare(release: Release) -> Edit | TrialResult:
            edit = self._edit_for(package, release, most_changes)
            is_unfit = only_forward and isinstance(edit, Edit) and not self._is_step_forward(edit)
            return TrialResult.NO_SOLUTION if is_unfit else edit

        @guarded
        def attempt(release: Release) -> TrialResult:
            edit = prepare(release)
            return self._attempt_release(edit) if isinstance(edit, Edit) else edit

        @guarded
        def estimate(release: Release) -> TrialResult:
            edit = prepare(release)
            is_promising = edit in self._promising and edit not in self._tried
            return TrialResult.WORKS if is_promising else attempt(release)

        same, newer, older = self._candidates(package, is_alone=most_changes == 1)
        builds = (release for release in same if attempt(release) is TrialResult.WORKS)
        tried_before = len(self._tried)
        try:
            best = next(builds, None) or best_working(
                newer, () if only_forward else older, attempt, estimate
            )
        except OutOfBudgetError as limit:  # perhaps while it looked for a newer one that works too
            results = [*self._tried.values()][tried_before:]
            proven = [state for result, state in results if result is TrialResult.WORKS]
            if not proven:
                raise
            self._note_limit(limit)
            return proven[-1]
        edit = prepare(best) if best else None
        return self._tried[edit][1] if isinstance(edit, Edit) else None

    def _edit_for(
        self, package: Package, release: Release, most_changes: int
    ) -> Edit | TrialResult:
        """The edit that installs a release, or the reason why it is not worth a scan."""
        self._tools.prover.budget.check_time()
        self._tools.sources.catalog.listener.show(f"Trying {release.package}")
        changes: Sequence[Change] = [self._change(package, release)]
        rule_out = partial(self._tools.prover.rule_out, self._target, self._label(changes[0]))
        if most_changes > 1 and self._solver.broken_by(changes):
            changes = self._solver.solve(package, release) or []
        is_possible = all(self._may_change(change.package) for change in changes)
        if not is_possible or not 0 < len(changes) <= most_changes:
            return rule_out(TrialResult.NO_SOLUTION)
        if pin := self._solver.broken_by(changes):
            return rule_out(TrialResult.BREAKS_PIN, requires(pin))
        changes = [*changes, *self._reinstalls_for(changes)]
        edit = Edit(tuple(changes))
        if len(changes) == 1 and edit not in self._tried and edit not in self._promising:
            seems = self._preview.result(package, release)
            if seems is TrialResult.WORKS:
                self._promising.add(edit)
            elif seems:
                self._tried[edit] = (rule_out(seems), None)
        return edit

    def _reinstalls_for(self, changes: Sequence[Change]) -> Iterator[Change]:
        """Replacing a package deletes the files that it shares, so their owners are reinstalled."""
        ownership, edit = self._state.environment.ownership, Edit(tuple(changes))
        paths = (path for old, _ in changes if old for path in ownership.installed[old].files)
        owners = (owner for clash in ownership.clashes(paths) for owner in clash.claims)
        for owner in dict.fromkeys(owners):
            is_free = not edit.touches(owner) and self._may_change(owner)
            if is_free and (release := self._tools.sources.same_release(owner)):
                yield Change(owner, release)

    def _attempt_release(self, edit: Edit) -> TrialResult:
        if edit in self._tried:
            return self._tried[edit][0]
        result, state = self._attempt(edit)
        if state and result is TrialResult.OTHER_PROBLEM:
            if state.still_has([self._target]) or len(self._halfway) >= _MOST_HALFWAY:
                self._tools.prover.discard(edit)
                self._tried[edit] = (result, None)
            else:
                self._halfway.append(state)
        return result

    def _candidates(self, package: Package, is_alone: bool) -> Candidates:
        solver = self._solver
        pins = solver.pins_on(package)
        if not is_alone:  # the solver may move the others, and only the problem's are searched
            pins = [p for p in pins if p.requirer in self._packages] + solver.fixed_pins_on(package)
        pins += [
            Pin(package, package.name, step.specifier)
            for step in self._target.actions
            if step.specifier and canonical(step.package or "") == canonical(package.name)
        ][:1]
        every = other_releases(package, solver)
        releases = [release for release in every if is_allowed(release, pins)]
        if not every and is_alone:
            self._no_other_release.append(package.name)
        if every and not releases and is_alone:
            self._edit_for(package, every[0], 1)  # records why no release is allowed
        if is_alone and package.manager == "conda":  # its requirements need no download
            releases = [r for r in releases if not solver.broken_by([self._change(package, r)])]
        return nearest_first(package, releases, self._tools.sources)

    def _may_change(self, package: Package) -> bool:
        return not self._state.edit.touches(package) and may_change(package, self._tools.commands)

    def _change(self, package: Package, release: Release) -> Change:
        is_installed = package in self._state.environment.ownership.installed
        return Change(package if is_installed else None, release)

    def _label(self, change: Change) -> Action:
        return step_for(change, self._tools.commands)

    @cached_property
    def _changeable(self) -> list[Package]:
        return [*filter(self._may_change, self._packages)][:_MOST_PACKAGES]

    @cached_property
    def _frameworks(self) -> list[Package]:
        return proposals.frameworks(self._packages, self._state.environment)

    @cached_property
    def _preview(self) -> Preview:
        return Preview(self._target, self._state, self._tools.sources, self._tools.store)


def may_change(package: Package, commands: Commands) -> bool:
    step = Action(kind=ActionKind.INSTALL, package=package.name, manager=package.manager)
    return not any(each.kind in _BLOCKING_CAVEATS for each in commands.complete(step).caveats)


def _first(states: Iterable[EnvironmentState | None]) -> EnvironmentState | None:
    return next(filter(None, states), None)
