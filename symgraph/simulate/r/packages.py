"""Starts R's process, and loads each R package in a copy of it."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import PurePath
from typing import Self

from symgraph.environment.environment import Environment
from symgraph.environment.filesystem import FileSystem, is_under
from symgraph.loader.process import Mode
from symgraph.model.package import Package
from symgraph.simulate.evidence import FailedLoad, HiddenCopy, Hiding
from symgraph.simulate.r.loads import RPackage, RRuntime, read_package
from symgraph.simulate.steps import Step
from symgraph.simulate.world import Run, World

_SYSTEM_PREFIXES = ("/usr", "/usr/local")


def find_r(
    environment: Environment, paths: Sequence[str], variables: Mapping[str, str]
) -> RRuntime | None:
    """The R in the environment or in `paths`, or else one whose library folders hold `paths`."""
    filesystem = environment.filesystem

    def installed_in(prefixes: Iterable[str | None]) -> Iterator[RRuntime]:
        for prefix in dict.fromkeys(filter(None, prefixes)):
            runtime = RRuntime.find(prefix, filesystem, variables)
            if runtime and environment.files.binary(runtime.program):
                yield runtime

    if own := next(installed_in((environment.prefix, *paths)), None):
        return own
    parents = (str(parent) for path in paths for parent in PurePath(path).parents)
    others = (*parents, variables.get("CONDA_PREFIX"), *map(filesystem.locate, _SYSTEM_PREFIXES))
    for runtime in installed_in(others):
        if any(is_under(path, f) for path in paths for f in runtime.library_folders):
            return runtime
    return None


def package_holding(path: str, filesystem: FileSystem) -> RPackage | None:
    """The installed R package whose `libs` folder holds `path`."""
    folder, name = os.path.split(os.path.dirname(path))
    return read_package(folder, filesystem) if name == "libs" else None


def with_required_libraries(world: World, steps: Sequence[Step]) -> list[Step]:
    """Before each library of an R package, add steps for the libraries that R would load first."""
    found: list[Step] = []
    for step in steps:
        named = {each.name for each in (*steps, *found)}
        found += [*(each for each in _required(world, step) if each.name not in named), step]
    return found


def _required(world: World, step: Step) -> list[Step]:
    filesystem = world.environment.filesystem
    path = filesystem.real(os.path.abspath(step.name)) if "/" in step.name else None
    package = package_holding(path, filesystem) if path and not step.script else None
    r = RProcess.find(world, [package.folder]) if package else None
    if not (package and r and r.start is world.start and r.start.then(step).result.error):
        return []
    result = r.runtime.load_package(r.start.process.fork(), package)
    needs_global = any(is_under(each.path, package.folder) for each in result.unchecked)
    mode = Mode.GLOBAL if needs_global else Mode.NOW  # as R code may have opened them
    others = (load.name for load in result.loads if not is_under(load.name, package.folder))
    return [] if result.error else [Step(name, mode=mode) for name in others]


def adopt(package: RPackage, environment: Environment) -> None:
    environment.ownership.adopt(package.folder, Package(package.name, package.version, "R"))


@dataclass(frozen=True)
class RProcess:
    runtime: RRuntime
    start: Run

    @classmethod
    def find(cls, world: World, roots: Sequence[str]) -> Self | None:
        runtime = find_r(world.environment, roots, world.loader.machine.variables)
        if runtime is None:
            return None
        if world.program == runtime.program:
            return cls(runtime, world.start)
        return cls(
            runtime, world.running(runtime.program).with_machine(variables=runtime.variables).start
        )

    def holds(self, path: str) -> bool:
        """Whether `path` is in R's home or library folders, so that R is what loads it."""
        return any(is_under(path, f) for f in (self.runtime.home, *self.runtime.library_folders))

    def package_runs(self, roots: Sequence[str]) -> Iterator[Run]:
        """`library(NAME)` for each package that is under one of `roots`, or that contains one."""
        for package in self.runtime.packages():
            adopt(package, self.start.world.environment)
            if any(is_under(package.folder, r) or is_under(r, package.folder) for r in roots):
                process = self.start.process.fork()
                yield replace(
                    self.start,
                    process=process,
                    result=self.runtime.load_package(process, package),
                    action=f"`library({package.name})`",
                    name=package.name,
                    before=self.start,
                )

    def hiding(self, failed_loads: Iterable[FailedLoad]) -> dict[FailedLoad, Hiding]:
        """The failures in packages that hide a working copy in a later library folder."""
        environment, found = self.start.world.environment, {}
        for failed in (each for each in failed_loads if each.run.before is self.start):
            if not (first := package_holding(failed.load.name, environment.filesystem)):
                continue
            folder = os.path.dirname(first.folder)
            others = [each for each in self.runtime.library_folders if each != folder]
            runtime = self.runtime.searching([*others, folder])
            hidden = runtime.package(first.name)
            if hidden and hidden != first and first == self.runtime.package(first.name):
                adopt(hidden, environment)
                if not runtime.load_package(self.start.process.fork(), hidden).error:
                    copies = (HiddenCopy(first.name, first.folder, hidden.folder),)
                    found[failed] = Hiding(folder, copies, is_folder_needed=True)
        return found
