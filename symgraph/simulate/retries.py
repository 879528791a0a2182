"""Collects the failed loads of each run, and tries each again with one thing changed.

A loader's error says what failed and not why. So the load is tried after another package's import,
alone in a clean process, or with nothing missing.
"""

import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cached_property

from symgraph.environment.files import NativeFile
from symgraph.loader.failures import (
    Failure,
    HostTooOld,
    LibraryNotFound,
    SymbolsNotFound,
    VersionNotFound,
)
from symgraph.loader.image import Image
from symgraph.loader.process import Outcome
from symgraph.model.finding import Unchecked
from symgraph.python.loads import Load
from symgraph.simulate.evidence import FailedLoad, Reach, Shadow
from symgraph.simulate.not_simulated import NotSimulated
from symgraph.simulate.steps import Step
from symgraph.simulate.world import Run, World

PYTHON_SYMBOL = re.compile(r"_{0,2}Py")
_MAX_PRELOADS = 3


class FailureCollector:
    """Keeps the runs that it examined, and what could not be checked in them."""

    def __init__(self, world: World, importers: Callable[[NativeFile], list[Run]]) -> None:
        """`importers` gives the top-level imports of a file's own package that load it."""
        self.runs: dict[Run, None] = {}
        self.unchecked: set[Unchecked] = set(world.environment.activation.unchecked)
        self._not_simulated = NotSimulated(world)
        self.unchecked.update(self._not_simulated.in_any_process())
        self._world = world
        self._environment = world.environment
        self._importers = importers
        self._made_global: dict[NativeFile, Image] = {}

    def examine(self, run: Run, reach: Reach, substitute: bool = True) -> list[FailedLoad]:
        """Record the last step of `run`, and return its failed loads.

        With `substitute`, report the failures that remain after importing a package that helps.
        """
        self.runs[run] = None
        if len(run.steps) == 1 and run.session:
            at_start = self._world.start.process.links
            self._made_global |= {
                i.file: i for i in run.process.global_images() if i not in at_start
            }
        self.unchecked.update(run.result.unchecked, self._not_simulated.in_run(run))
        for load in run.result.loads:
            self.unchecked.update(
                Unchecked(file.path, reason) for file, reason in load.outcome.unchecked
            )
        found = self.failed_loads(run, reach)
        retried = self._after_preload(run, found)
        if retried and (substitute or retried[0].preload):
            found = retried
        by_load = {failed.load: failed for failed in found}
        return found + [
            masked for failed in by_load.values() for masked in self._later_host_failures(failed)
        ]

    def failed_loads(self, run: Run, reach: Reach) -> list[FailedLoad]:
        return [
            replace(failed, shadow=self._shadow(failed))
            for failed in self._read_failures(run, reach)
        ]

    def _read_failures(self, run: Run, reach: Reach) -> Iterator[FailedLoad]:
        for load in run.result.loads:
            own_reach = reach
            if load.outcome.failures and (load.condition or not load.certain):
                own_reach = max(reach, Reach.CONDITIONAL)
            elif load.swallowed:
                own_reach = max(reach, Reach.CAUGHT)
            failures = () if load.recovered else load.outcome.failures
            for failure in (*failures, *load.outcome.warnings):
                if judged := self._without_python_symbols(failure, run):
                    is_fatal = failure in failures
                    yield FailedLoad(
                        failure=judged, reach=own_reach, run=run, load=load, is_fatal=is_fatal
                    )

    def _without_python_symbols(self, failure: Failure, run: Run) -> Failure | None:
        """Drop Python's own symbols if there is no interpreter to look them up in."""
        if not isinstance(failure, SymbolsNotFound) or run.world.program is not None:
            return failure
        names = failure.requester.binary.imports.names(failure.rows)
        others = [index for index, name in enumerate(names) if not PYTHON_SYMBOL.match(name)]
        if len(others) < len(names):
            reason = "uses Python's symbols, and no interpreter for it is known: pass --prefix"
            self.unchecked.add(Unchecked(failure.requester.file.path, reason))
        return replace(failure, rows=failure.rows[others]) if others else None

    def _after_preload(self, run: Run, found: list[FailedLoad]) -> list[FailedLoad]:
        """The failures that remain after first importing a package that has what is missing."""
        fatal = [failed for failed in found if failed.is_fatal and failed.failure.requester]
        if not fatal or run.session is None or not run.steps:
            return []
        holders = [file for failed in fatal for file in self._holders(failed.failure)]
        importers = dict.fromkeys(first for file in holders for first in self._importers(file))
        for first in list(importers)[:_MAX_PRELOADS]:
            module = first.steps[-1].name
            if run.session.has_imported(module) or first.steps[-1] in run.steps:
                continue
            retry = first
            for step in run.steps:
                retry = retry.then(step)
            names = {failed.load.name for failed in fatal}
            reach = min(failed.reach for failed in fatal)
            remaining = [f for f in self.failed_loads(retry, reach) if f.is_fatal]
            if not any(failed.load.name in names for failed in remaining):
                self.runs[retry] = None
                fixed = [replace(failed, preload=module, working_run=retry) for failed in fatal]
                return fixed + remaining
            if {f.failure.message for f in fatal} - {f.failure.message for f in remaining}:
                return remaining
        return []

    def _holders(self, failure: Failure) -> list[NativeFile]:
        """The files in the environment that have the missing library or symbol."""
        if isinstance(failure, LibraryNotFound):
            return self._environment.files_named(failure.name)
        if isinstance(failure, SymbolsNotFound):
            name = failure.requester.binary.imports.name(failure.rows[0])
            return [
                image.file
                for image in self._made_global.values()
                if len(image.binary.exports.find(name))
            ]
        return []

    def _shadow(self, failed: FailedLoad) -> Shadow | None:
        """Find a library that would have worked in a clean process, but lost to another copy."""
        failure = failed.failure
        if not isinstance(failure, VersionNotFound | SymbolsNotFound):
            return None
        needed = failed.links.get(failure.requester, ())
        if failed.reach is Reach.UNREACHED:
            # No import loads this file, so only a variable can be the cause.
            needed = tuple(x for x in needed if x.via in self._world.loader.variables_used())
        taken = {link.dependency.name: link.image for link in needed}
        if not taken:
            return None
        root = failed.load.outcome.root or failure.requester
        # The program itself may load the other copy, so the last try is without it.
        tries = [(failed.run.world.program, root), (failed.run.world.program, failure.requester)]
        for program, opened in dict.fromkeys([*tries, (None, root)]):
            outcome = _load_alone(self._clean, program, failed.load, opened.path)
            for image, links in outcome.links.items():
                for link in links if image.file is failure.requester.file else ():
                    winner, loser = taken.get(link.dependency.name), link.image
                    if not (winner and loser and _would_work(loser, winner, failure)):
                        continue
                    if program == failed.run.world.program or not self._is_meant(
                        failure, winner, loser
                    ):
                        return Shadow(link.dependency.name, winner, loser.file)
        return None

    def _is_meant(self, failure: Failure, winner: Image, loser: Image) -> bool:
        """An environment's files are meant to get its own libraries before the host's."""
        files = (image.file for image in (failure.requester, winner, loser) if image)
        return [*map(self._environment.is_host_file, files)] == [False, False, True]

    def _later_host_failures(self, failed: FailedLoad) -> list[FailedLoad]:
        """Find `HostTooOld` failures that the loader did not reach, as a library was missing."""
        root = failed.load.outcome.root
        if root is None or not isinstance(failed.failure, LibraryNotFound):
            return []
        if not (self._world.loader.machine.system_version or _lacks_a_version(failed)):
            return []
        outcome = _load_alone(self._lenient, failed.run.world.program, failed.load, root.path)
        load = replace(failed.load, outcome=outcome)
        return [
            FailedLoad(failure=failure, reach=failed.reach, run=failed.run, load=load)
            for failure in outcome.failures
            if isinstance(failure, HostTooOld)
        ]

    @cached_property
    def _clean(self) -> World:
        return self._world.with_machine(variables={})

    @cached_property
    def _lenient(self) -> World:
        return self._world.with_machine(is_assumed=lambda _: True)


def _load_alone(world: World, program: str | None, load: Load, path: str) -> Outcome:
    """Open `path` in a fresh process of `program`, or start that if `load` was its start."""
    start = (world if program == world.program else world.running(program)).start
    if load.name == program:
        return start.result.loads[0].outcome
    return start.then(Step(path, mode=load.mode)).result.loads[0].outcome


def _lacks_a_version(failed: FailedLoad) -> bool:
    return any(
        need.library == link.dependency.name
        and link.image is not None
        and need.version not in link.image.binary.version_definitions
        for image, links in failed.load.outcome.links.items()
        for need in image.binary.version_needs
        for link in links
    )


def _would_work(loser: Image, winner: Image, failure: VersionNotFound | SymbolsNotFound) -> bool:
    if loser.file is winner.file:
        return False
    if isinstance(failure, VersionNotFound):
        return winner is failure.provider and failure.version in loser.binary.version_definitions
    return loser.binary.exports.exports_any(failure.requester.binary.imports, failure.rows)
