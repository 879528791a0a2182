"""R's process, and each of its packages in a copy of it."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Self

from symgraph.analysis.world import Run, World
from symgraph.environment.filesystem import is_under
from symgraph.model.package import Package
from symgraph.runtime.r import RRuntime


@dataclass(frozen=True)
class RProcess:
    runtime: RRuntime
    start: Run

    @classmethod
    def find(cls, world: World, roots: Sequence[str]) -> Self | None:
        """The R of the environment, or of a folder that is being scanned."""
        environment, variables = world.environment, world.loader.machine.variables
        for prefix in dict.fromkeys(filter(None, (environment.prefix, *roots))):
            runtime = RRuntime.find(prefix, environment.filesystem, variables)
            if runtime and environment.files.binary(runtime.program):
                return cls(
                    runtime, world.running(runtime.program).but(variables=runtime.variables).start
                )
        return None

    def holds(self, path: str) -> bool:
        """Whether a file lies in R's home folder, and so is for R to load."""
        return is_under(path, self.runtime.program.removesuffix(os.path.join("bin", "exec", "R")))

    def package_runs(self, roots: Sequence[str]) -> Iterator[Run]:
        """`library(NAME)` for each package under `roots`, or around one of them."""
        ownership = self.start.world.environment.ownership
        for package in self.runtime.packages():
            ownership.adopt(package.folder, Package(package.name, package.version, "R"))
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
