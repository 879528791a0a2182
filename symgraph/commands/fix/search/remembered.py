"""An environment's last plan, so that `--apply` runs what was shown, with no second search.

It is only a hint. Its files are looked up again, and it is simulated again.
"""

import time
from collections.abc import Sequence
from contextlib import suppress

import msgspec

from symgraph.binary.cache import code_stamp
from symgraph.commands.fix.result import Trial
from symgraph.commands.fix.search.harm import failed_loads, losses, newly_broken
from symgraph.commands.fix.search.search import Tools
from symgraph.commands.fix.search.state import Change, Edit, EnvironmentState
from symgraph.commands.fix.solving.solver import Solver
from symgraph.faults.base.problem import Problem
from symgraph.indexes.release import FetchError, Release, is_allowed
from symgraph.model.action import Action
from symgraph.model.package import Package

_FRESH_SECONDS = 24 * 3600


class _File(msgspec.Struct):
    """No address is stored, as that may hold a password."""

    package: Package
    filename: str
    digest: tuple[str, str] | None


class _RememberedPlan(msgspec.Struct):
    made: float
    changes: list[tuple[Package | None, _File | None]]
    variables: list[Action]
    trials: list[Trial]
    problems: list[str]
    fixed: list[str]


def remember(
    start: EnvironmentState, end: EnvironmentState, targets: Sequence[Problem], tools: Tools
) -> None:
    plan = _RememberedPlan(
        made=time.time(),
        changes=[
            (old, _File(new.package, new.filename, new.digest) if new else None)
            for old, new in end.edit.changes
        ],
        variables=[*end.edit.variables],
        trials=tools.prover.trials,
        problems=[*tools.sources.notes],
        fixed=[target.id for target in targets if not end.remains_of(target)],
    )
    with suppress(UnicodeError):  # a path that is not UTF-8
        tools.store.cache.put(_key(start, targets, tools), msgspec.json.encode(plan))


def recall(
    start: EnvironmentState, targets: Sequence[Problem], tools: Tools
) -> EnvironmentState | None:
    """The state that the plan leads to, if it still holds."""
    with suppress(msgspec.DecodeError, FetchError, LookupError):
        stored = tools.store.cache.get(_key(start, targets, tools)) or b""
        plan = msgspec.json.decode(stored, type=_RememberedPlan)
        if time.time() - plan.made > _FRESH_SECONDS:
            return None
        changes = (
            Change(old, _release(old, new, start, tools) if new else None)
            for old, new in plan.changes
        )
        end = tools.prover.simulate(start, Edit(tuple(changes), tuple(plan.variables)))
        fixed = [target for target in targets if target.id in plan.fixed]
        if (
            any(end.remains_of(each) or any(failed_loads(each, start, end)) for each in fixed)
            or any(each.needs_fixing for each in end.worse_than(start))
            or any(losses(start, end))
            or newly_broken(start, end)
        ):
            return None
        tools.prover.trials += plan.trials
        for note in plan.problems:
            tools.sources.notes.add(note)
        return end
    return None


def _release(old: Package | None, file: _File, start: EnvironmentState, tools: Tools) -> Release:
    package = old or Package(file.package.name, "", file.package.manager)
    is_reinstall = package.version == file.package.version
    pins = [] if is_reinstall else Solver(start, tools.sources, ()).fixed_pins_on(package)
    for release in tools.sources.releases(package):
        is_same = (release.filename, release.digest) == (file.filename, file.digest)
        if is_same and (not pins or is_allowed(release, pins)):
            return release
    raise LookupError(file.filename)


def _key(start: EnvironmentState, targets: Sequence[Problem], tools: Tools) -> str:
    facts = (start.environment.prefix, sorted(start.packages), tools.sources.platform)
    return f"plan:{code_stamp(__file__)}:{facts}:{sorted(target.id for target in targets)}"
