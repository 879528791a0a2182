"""Which of a scan's imports load each file, and how."""

from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property
from typing import NamedTuple

from symgraph.environment.files import NativeFile
from symgraph.loader.image import Image
from symgraph.model.groups import grouped
from symgraph.python.loads import Load
from symgraph.simulate.conflicts.orders import Orders, is_private, top_module
from symgraph.simulate.steps import Step
from symgraph.simulate.world import Run, World


class Arrival(NamedTuple):
    run: Run
    load: Load
    image: Image
    place: int
    """Its position among the files of that load."""


class Importers:
    def __init__(self, world: World, runs: Iterable[Run], orders: Orders) -> None:
        self.orders = orders
        self._world = world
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
            runs.setdefault(self.package_of(puller), arrival.run)
        return list(runs.values())

    def best_known(self, file: NativeFile) -> list[Run]:
        """Imports that load `file`, one for each package, those that people write first."""
        step = self.orders.import_of(file)
        own = [self.orders.run((step,))] if step else []
        others = sorted((a.run for a in self.of[file]), key=self.obscurity)
        return [self._public(same[0], file) for same in grouped([*own, *others], package_imported)]

    def _public(self, run: Run, file: NativeFile) -> Run:
        """`scipy.spatial` for `scipy.spatial._ckdtree`, if that loads `file` too."""
        name, runtime = run.steps[-1].name.partition("._")[0].lstrip("_"), self._world.runtime
        if name != run.steps[-1].name and runtime and runtime.find_module(name):
            shorter = self.orders.run((Step(name, is_module=True),))
            if any(image.file is file for image in shorter.process.links):
                return shorter
        return run

    def obscurity(self, run: Run) -> tuple[bool, bool, int, bool]:
        """Short, public names go first, and of those the packages with compiled code."""
        module, is_compiled = run.steps[-1].name, package_imported(run) in self._compiled
        return bool(run.result.any_error), is_private(module), module.count("."), not is_compiled

    def users_of(self, library: NativeFile) -> list[NativeFile]:
        """The files that ask for its name, whichever copy they get alone."""
        return self._users_by_name.get(library.binary.soname, []) if library.binary else []

    def package_of(self, file: NativeFile) -> object:
        return self._environment.owner(file) or file

    @cached_property
    def _users_by_name(self) -> dict[str | None, list[NativeFile]]:
        users: dict[str | None, list[NativeFile]] = defaultdict(list)
        for file in self.of:
            for name in file.needed_names:
                users[name].append(file)
        return users

    @cached_property
    def _compiled(self) -> set[str]:
        short, is_standard = self._environment.short, self._environment.standard_module
        paths = (short(file.path) for file in self.of if not is_standard(file))
        return {path.partition("/")[0].partition(".")[0] for path in paths}


def package_imported(run: Run) -> str:
    return top_module(run.steps[-1])


def _simplest_first(run: Run) -> tuple[bool, int, int]:
    module = run.steps[-1].name
    return is_private(module), module.count("."), len(run.process.links)
