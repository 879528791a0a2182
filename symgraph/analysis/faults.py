"""Turns the failed loads of a run into faults, and asks what each would take to go away.

A loader's error says what failed and not why. The why comes from trying again with one thing
changed: after another package's import, alone in a clean process, or with nothing missing.
"""

import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cached_property

from symgraph.analysis.evidence import Evidence, Fault, Reach, Shadow
from symgraph.analysis.steps import Step
from symgraph.analysis.world import Run, World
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
from symgraph.runtime.loads import Load

PYTHON_SYMBOL = re.compile(r"_{0,2}Py")
_MOST_PRELOADS = 3


class Investigator:
    """Adds runs to the evidence, with their faults."""

    def __init__(self, evidence: Evidence, importers: Callable[[NativeFile], list[Run]]) -> None:
        """`importers` gives the top-level imports of a file's own package that load it."""
        self._evidence = evidence
        self._environment = evidence.environment
        self._importers = importers

    def examine(self, run: Run, reach: Reach, substitute: bool = True) -> list[Fault]:
        """Record the last step of `run`, and return its faults without recording those.

        With `substitute`, a fault that another import would only change gives way to what remains.
        """
        self._evidence.runs.append(run)
        self._evidence.unchecked.update(run.result.unchecked)
        for load in run.result.loads:
            self._evidence.unchecked.update(
                Unchecked(file.path, reason) for file, reason in load.outcome.unchecked
            )
        faults = self.faults_of(run, reach)
        retried = self._after_preload(run, faults)
        if retried and (substitute or retried[0].preload):
            faults = retried
        by_load = {fault.load: fault for fault in faults}
        return faults + [masked for fault in by_load.values() for masked in self._masked(fault)]

    def faults_of(self, run: Run, reach: Reach) -> list[Fault]:
        return [replace(fault, shadow=self._shadow(fault)) for fault in self._faults(run, reach)]

    def _faults(self, run: Run, reach: Reach) -> Iterator[Fault]:
        for load in run.result.loads:
            own_reach = reach
            if load.outcome.failures and not load.certain:
                own_reach = max(reach, Reach.CONDITIONAL)
            elif load.swallowed:
                own_reach = max(reach, Reach.SWALLOWED)
            failures = () if load.recovered else load.outcome.failures
            for failure in (*failures, *load.outcome.warnings):
                if judged := self._without_unknowable(failure, run):
                    is_fatal = failure in failures
                    yield Fault(
                        failure=judged, reach=own_reach, run=run, load=load, is_fatal=is_fatal
                    )

    def _without_unknowable(self, failure: Failure, run: Run) -> Failure | None:
        """With no interpreter to ask, Python's own symbols are neither missing nor there."""
        if not isinstance(failure, SymbolsNotFound) or run.world.program is not None:
            return failure
        names = failure.requester.binary.imports.names(failure.rows)
        others = [index for index, name in enumerate(names) if not PYTHON_SYMBOL.match(name)]
        if len(others) < len(names):
            reason = "uses Python's symbols, and no interpreter for it is known: pass --prefix"
            self._evidence.unchecked.add(Unchecked(failure.requester.file.path, reason))
        return replace(failure, rows=failure.rows[others]) if others else None

    def _after_preload(self, run: Run, faults: list[Fault]) -> list[Fault]:
        """The faults that remain after importing a package that holds what is lacking."""
        fatal = [fault for fault in faults if fault.is_fatal and fault.failure.requester]
        if not fatal or run.session is None or not run.steps:
            return []
        holders = [file for fault in fatal for file in self._holders(fault.failure)]
        importers = dict.fromkeys(first for file in holders for first in self._importers(file))
        for first in list(importers)[:_MOST_PRELOADS]:
            module = first.steps[-1].name
            if run.session.has_imported(module) or first.steps[-1] in run.steps:
                continue
            retry = first
            for step in run.steps:
                retry = retry.then(step)
            names = {fault.load.name for fault in fatal}
            reach = min(fault.reach for fault in fatal)
            remaining = [f for f in self.faults_of(retry, reach) if f.is_fatal]
            if not any(fault.load.name in names for fault in remaining):
                self._evidence.runs.append(retry)
                cured = [replace(fault, preload=module, working_run=retry) for fault in fatal]
                return cured + remaining
            if {f.failure.message for f in fatal} - {f.failure.message for f in remaining}:
                return remaining
        return []

    def _holders(self, failure: Failure) -> list[NativeFile]:
        """The files in the environment that have what a failure lacks."""
        if isinstance(failure, LibraryNotFound):
            return self._environment.files_named(failure.name)
        if isinstance(failure, SymbolsNotFound):
            name = failure.requester.binary.imports.name(failure.rows[0])
            return [
                image.file for image in self._made_global() if len(image.binary.exports.find(name))
            ]
        return []

    def _made_global(self) -> list[Image]:
        at_start = set(self._evidence.world.start.process.links)
        imports = [run for run in self._evidence.runs if len(run.steps) == 1 and run.session]
        images = {
            i.file: i for run in imports for i in run.process.global_images() if i not in at_start
        }
        return list(images.values())

    def _shadow(self, fault: Fault) -> Shadow | None:
        """The copy that would have served in a clean process, where another was taken."""
        failure = fault.failure
        if not isinstance(failure, VersionNotFound | SymbolsNotFound):
            return None
        if fault.reach is Reach.UNREACHED:
            return None  # there is no process of its own to compare with
        taken = {
            link.dependency.name: link.image for link in fault.links.get(failure.requester, ())
        }
        root = fault.load.outcome.root or failure.requester
        # The program itself may be what holds the name, so the last try is without it.
        tries = [(fault.run.world.program, root), (fault.run.world.program, failure.requester)]
        for program, opened in dict.fromkeys([*tries, (None, root)]):
            outcome = _alone(self._clean, program, fault.load, opened.path)
            for image, links in outcome.links.items():
                for link in links if image.file is failure.requester.file else ():
                    winner, loser = taken.get(link.dependency.name), link.image
                    if winner and loser and _serves_better(loser, winner, failure):
                        return Shadow(link.dependency.name, winner, loser.file)
        return None

    def _masked(self, fault: Fault) -> list[Fault]:
        """A host that is too old matters even if the loader stops earlier, at a missing library."""
        root = fault.load.outcome.root
        if root is None or not isinstance(fault.failure, LibraryNotFound):
            return []
        if not (self._evidence.world.loader.machine.system_version or _lacks_a_version(fault)):
            return []
        outcome = _alone(self._lenient, fault.run.world.program, fault.load, root.path)
        load = replace(fault.load, outcome=outcome)
        return [
            Fault(failure=failure, reach=fault.reach, run=fault.run, load=load)
            for failure in outcome.failures
            if isinstance(failure, HostTooOld)
        ]

    @cached_property
    def _clean(self) -> World:
        return self._evidence.world.but(variables={})

    @cached_property
    def _lenient(self) -> World:
        return self._evidence.world.but(is_assumed=lambda _: True)


def _alone(world: World, program: str | None, load: Load, path: str) -> Outcome:
    """Open `path` in a fresh process of `program`, or start that if `load` was its start."""
    start = (world if program == world.program else world.running(program)).start
    if load.name == program:
        return start.result.loads[0].outcome
    return start.then(Step(path, mode=load.mode)).result.loads[0].outcome


def _lacks_a_version(fault: Fault) -> bool:
    return any(
        need.library == link.dependency.name
        and link.image is not None
        and need.version not in link.image.binary.version_definitions
        for image, links in fault.load.outcome.links.items()
        for need in image.binary.version_needs
        for link in links
    )


def _serves_better(loser: Image, winner: Image, failure: VersionNotFound | SymbolsNotFound) -> bool:
    if loser.file is winner.file:
        return False
    if isinstance(failure, VersionNotFound):
        return winner is failure.provider and failure.version in loser.binary.version_definitions
    wanted = failure.requester.binary.imports.keys[failure.rows]
    return bool(len(loser.binary.exports.join(wanted)[0]))
