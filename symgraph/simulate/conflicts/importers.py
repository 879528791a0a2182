"""Which of a scan's imports load each file, and how."""

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from symgraph.environment.files import NativeFile
from symgraph.loader.image import Image
from symgraph.python.loads import Load
from symgraph.simulate.conflicts.orders import is_private
from symgraph.simulate.world import Run, World


class Arrival(NamedTuple):
    run: Run
    load: Load
    image: Image
    place: int
    """Its position among the files of that load."""


class Importers:
    def __init__(self, world: World, runs: Iterable[Run]) -> None:
        self._environment = world.environment
        self.of: dict[NativeFile, list[Arrival]] = {}
        """For each file, the working imports that load it, the simplest first."""
        self.global_in: dict[NativeFile, list[Run]] = defaultdict(list)
        self.leaving_global_on: list[Run] = []
        start = world.start.process
        own = start.closure(start.program)
        self.preloads = [image.file for image in start.links if image not in own]
        imports = (
            run for run in runs if run.steps and run.steps[-1].is_module and run.result.loads
        )
        for run in sorted((run for run in imports if not run.result.error), key=_simplest_first):
            for image in run.process.global_images():
                if image not in start.links:
                    self.global_in[image.file].append(run)
            if run.session and run.session.global_flag_source():
                self.leaving_global_on.append(run)
            for load in run.result.loads:
                for place, image in enumerate(() if load.outcome.failures else load.outcome.links):
                    self.of.setdefault(image.file, []).append(Arrival(run, load, image, place))

    def run_for(self, file: NativeFile) -> Run:
        """The import to report for `file`: its own package's, if that loads it."""
        return self.own_first(file, [arrival.run for arrival in self.of[file]])

    def own_first(self, file: NativeFile, runs: list[Run]) -> Run:
        package = self._environment.short(file.path).partition("/")[0]
        return next((run for run in runs if run.steps[-1].name == package), runs[0])

    def runs_by_package(self, file: NativeFile) -> list[Run]:
        """One import that loads `file` for each package that pulls it in."""
        runs: dict[object, Run] = {}
        for arrival in self.of.get(file, ()):
            puller = (arrival.image.parent or arrival.image).file
            runs.setdefault(self._environment.owner(puller) or puller, arrival.run)
        return list(runs.values())


def _simplest_first(run: Run) -> tuple[bool, int, int]:
    module = run.steps[-1].name
    return is_private(module), module.count("."), len(run.process.links)
