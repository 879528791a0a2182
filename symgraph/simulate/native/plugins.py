"""Tries each file that compiled code opens with dlopen, in the process that would open it."""

import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from fnmatch import filter as matching
from functools import cached_property

from symgraph.environment.files import NativeFile
from symgraph.loader.failures import LibraryNotFound, SymbolsNotFound, VersionNotFound
from symgraph.simulate.evidence import FailedLoad, Reach
from symgraph.simulate.native.known_plugins import Driver, drivers, plugins
from symgraph.simulate.retries import FailureCollector
from symgraph.simulate.steps import Step
from symgraph.simulate.world import Run, World

_MAX_HOSTS = 3


class Hosts:
    """The working imports, as processes that may open plugins. Create it after all imports ran."""

    def __init__(self, world: World, collector: FailureCollector) -> None:
        self._world = world
        self._environment = world.environment
        self._collector = collector

    def needed_plugins(self, files: Sequence[NativeFile]) -> Iterator[Run]:
        """The loads of the plugins that an everyday task depends on."""
        for plugin in plugins():
            hosts = [file for file in self._runs if plugin.is_host(file)]
            for file in plugin.among(files, self._world.loader.machine.variables) if hosts else ():
                # The host is the copy that the plugin links to. If there are several, take the
                # nearest.
                names = file.needed_names
                linked = [host for host in hosts if host.binary and host.binary.soname in names]
                linked = linked if plugin.is_linked else hosts
                if host := max(linked, key=lambda h: _common_path_length(h, file), default=None):
                    run = self._open(file, self._runs[host][0])
                    yield replace(run, action=plugin.task, is_task=True)

    def best_try(self, file: NativeFile, alone: Run) -> Run:
        """If `alone`, the load after the package's import, fails, try the file in likely hosts."""
        if not alone.result.error:
            return alone
        tries = (self._open(file, before) for before in self._hosts_of(file, alone))
        return min([alone, *tries], key=_failure_rank)

    def opener_of(self, file: NativeFile) -> NativeFile | None:
        """A loaded file of the same package that calls dlopen, and names `file`."""
        openers = self._openers.get(os.path.basename(file.path), ())
        return next((each for each in openers if self._in_same_package(each, file)), None)

    def _hosts_of(self, file: NativeFile, alone: Run) -> list[Run]:
        """The imports of the same package that name `file`, or that load the libraries it lacks."""
        failures = alone.result.loads[0].outcome.failures
        lacking = {each.name for each in failures if isinstance(each, LibraryNotFound)}
        held: dict[Run, int] = defaultdict(int)
        for name in sorted(lacking):
            for copy in self._environment.files_named(name):
                for run in self._runs.get(copy, ()) if self._in_same_package(copy, file) else ():
                    held[run] += 1
        opener = self.opener_of(file)
        hosts = sorted(held, key=lambda run: -held[run])[:_MAX_HOSTS]
        hosts += self._preload_renamed(sorted(lacking), file, alone)
        return [*(self._runs[opener][:1] if opener else ()), *hosts]

    def _preload_renamed(self, names: list[str], file: NativeFile, alone: Run) -> list[Run]:
        """If a package stores libX.so.1 as libX.so, it must open that file first, by its path."""
        run = alone.before
        for name in names:
            for copy in self._environment.files_named(name.partition(".so.")[0] + ".so"):
                has_soname = copy.binary and copy.binary.soname == name
                if run and has_soname and self._in_same_package(copy, file):
                    run = self._open(copy, run)
        return [run] if run and run is not alone.before else []

    def _open(self, file: NativeFile, before: Run) -> Run:
        return before.then(Step(self._environment.found_at(file)))

    def _in_same_package(self, first: NativeFile, second: NativeFile) -> bool:
        """Also true for different wheels that install into one top-level folder."""
        environment = self._environment
        owner = environment.owner(first)
        if owner and (owner == environment.owner(second) or owner.manager == "conda"):
            return owner == environment.owner(second)
        tops = {environment.short(file.path).partition("/")[0] for file in (first, second)}
        return len(tops) == 1 and owner is not None

    @cached_property
    def _runs(self) -> dict[NativeFile, list[Run]]:
        """For each file, the imports that bring it in, the smallest process first."""
        runs = defaultdict(list)
        imports = (run for run in self._collector.runs if run.steps and run.steps[-1].is_module)
        for run in sorted(imports, key=lambda run: len(run.process.links)):
            for load in () if run.result.error else run.result.loads:
                for image in () if load.outcome.failures else load.outcome.links:
                    runs[image.file].append(run)
        return dict(runs)

    @cached_property
    def _openers(self) -> dict[str, list[NativeFile]]:
        openers = defaultdict(list)
        for file in self._runs:
            for name in file.binary.texts.libraries if file.binary else ():
                openers[name].append(file)
        return openers


def broken_drivers(world: World, collector: FailureCollector) -> Iterator[FailedLoad]:
    """The host's drivers that fail because they are given a library of the environment."""
    if not (world.program and world.runtime) or world.start.result.error:
        return
    environment = world.environment
    start = world.start.process
    has_rpath = any(path.tag == "RPATH" for path in start.program.binary.search_paths)
    if not (has_rpath or world.loader.variables_used()):
        return  # a host library cannot find libraries in the environment
    for driver in drivers():
        for path in _driver_files(driver, world):
            run = replace(world.start.then(Step(path)), action=driver.task)
            failures = [
                replace(failed, shadow=None)  # the fix is a newer copy, not another order
                for failed in collector.failed_loads(run, Reach.CONDITIONAL)
                if isinstance(failed.failure, VersionNotFound | SymbolsNotFound)
                if failed.shadow and environment.contains(failed.shadow.winner.file.path)
            ]
            if failures:
                yield from failures
                break


def _driver_files(driver: Driver, world: World) -> Iterator[str]:
    process, _ = world.with_machine(variables={}).loader.start(None)
    front = process.open(driver.front).root
    for glob in driver.files if front else ():
        assert front
        folder, name = os.path.split(os.path.join(os.path.dirname(front.path), glob))
        for found in sorted(matching(world.environment.filesystem.entries(folder), name)):
            yield os.path.join(folder, found)


def _common_path_length(first: NativeFile, second: NativeFile) -> int:
    return len(os.path.commonpath([first.path, second.path]))


def _failure_rank(run: Run) -> tuple[bool, int]:
    """Lower is better. Missing libraries fail first, so any other failure means more progress."""
    failures = run.result.loads[0].outcome.failures
    return bool(failures), sum(isinstance(each, LibraryNotFound) for each in failures)
