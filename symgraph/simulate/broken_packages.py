"""Finds broken packages whose top-level import loads nothing, such as PyQt6 or Pillow.

Users import the submodules of such a package. It is broken if none of its extension modules loads,
if most of its public modules fail in the same way, or if the module named after the package fails.
"""

import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

from symgraph.environment.files import NativeFile
from symgraph.model.groups import grouped
from symgraph.simulate.evidence import FailedLoad, Reach, WrongAbiExtension
from symgraph.simulate.imports import Imports
from symgraph.simulate.retries import FailureCollector
from symgraph.simulate.steps import Step
from symgraph.simulate.world import Run, World

_SAMPLE_SIZE = 16
"""How many of a package's public modules are imported, spread over the alphabet."""
_MAX_SEARCH_BYTES = 64 << 20
_LOADS_A_LIBRARY = re.compile(rb"find_library|CDLL|cdll|\.dlopen\(")
_NOT_PUBLIC = {"test", "tests", "testing", "examples", "conftest", "setup", "version"}


class _Obstacle(NamedTuple):
    """What stops an import: the loader's error, or the name of a missing library or module."""

    text: str
    run: Run
    is_library: bool


class BrokenPackages:
    """Use this only after every extension module has been tried."""

    def __init__(self, world: World, imports: Imports, collector: FailureCollector) -> None:
        self._world = world
        self._environment = world.environment
        self._imports = imports
        self._collector = collector

    def failed_loads(self, found: Sequence[FailedLoad]) -> list[FailedLoad]:
        """`found`, with the failures that break a whole package raised to `Reach.ENTRY`."""
        breaking: set[FailedLoad] = set()
        shown: list[FailedLoad] = []
        optional = [f for f in found if f.reach is Reach.OPTIONAL and _ends_an_import(f)]
        for same in grouped(optional, lambda each: self._lazy_package(each.run.name)):
            if (package := self._lazy_package(same[0].run.name)) is None:
                continue
            errors = {each.load.outcome.error for each in same}
            common = {o.text: o.run for o in self._common_obstacles(package) if o.text in errors}
            has_no_working_extension = package not in self._with_working_extension
            breaking.update(
                f for f in same if has_no_working_extension or f.load.outcome.error in common
            )
            for run in dict.fromkeys(common.values()):
                if all(run.name != each.run.name for each in same):
                    shown += self._collector.examine(run, Reach.ENTRY)
        return [*shown, *(replace(f, reach=Reach.ENTRY) if f in breaking else f for f in found)]

    def import_bindings(self, packages: Iterable[str]) -> Iterator[FailedLoad]:
        """Import the submodules that use ctypes or cffi, and yield those that lack a library."""
        for package in filter(self._has_submodule_using_ffi, packages):
            for obstacle in self._common_obstacles(package):
                if obstacle.is_library:
                    yield from self._collector.examine(obstacle.run, Reach.ENTRY)

    def wrong_abi(self, found: Iterable[WrongAbiExtension]) -> Iterator[WrongAbiExtension]:
        for each in found:
            package = self._lazy_package(each.module) if each.reach is Reach.OPTIONAL else None
            has_no_working_extension = (
                package is not None and package not in self._with_working_extension
            )
            yield replace(each, reach=Reach.ENTRY) if has_no_working_extension else each

    def by_lost_module(self, modules: Iterable[str]) -> dict[str, Run]:
        """For each deleted extension module that breaks its package, an import that shows it."""
        found: dict[str, Run] = {}
        for same in grouped(modules, self._lazy_package):
            if package := self._lazy_package(same[0]):
                found |= {o.text: o.run for o in self._common_obstacles(package) if o.text in same}
        return found

    def _lazy_package(self, module: str) -> str | None:
        """The top-level package of `module`, if it imports without loading its extensions."""
        parts = module.split(".")
        parents = (".".join(parts[:length]) for length in range(1, len(parts)))
        package = next((name for name in parents if name in self._imports.locations), None)
        if package is None or _NOT_PUBLIC.intersection(parts):
            return None
        run = self._imports.run(package)
        return None if run.result.error or package in self._packages_loaded([run]) else package

    def _has_submodule_using_ffi(self, package: str) -> bool:
        """Whether a direct submodule that `import package` does not run uses ctypes or cffi."""
        folder, run = self._imports.locations[package], self._imports.run(package)
        if run.result.error or run.session is None:
            return False
        filesystem = self._environment.filesystem
        stems = (name[:-3] for name in filesystem.entries(folder) if name.endswith(".py"))
        left_out = (s for s in stems if not run.session.has_imported(f"{package}.{s}"))
        contents = (self._read(os.path.join(folder, f"{s}.py")) for s in left_out if s[:2] != "__")
        return any(map(_LOADS_A_LIBRARY.search, contents))

    def _read(self, path: str) -> bytes:
        filesystem = self._environment.filesystem
        with suppress(OSError), filesystem.open(path) as file:
            return file.read(_MAX_SEARCH_BYTES)
        return b""

    @cached_property
    def _with_working_extension(self) -> set[str | None]:
        """The packages with a working extension, and those they import from their distribution."""
        working = self._packages_loaded(self._collector.runs)
        for package in working & self._imports.locations.keys():
            run = self._imports.run(package or "")
            if run.session and not run.result.error and package in self._packages_loaded([run]):
                siblings = self._imports.siblings(run.name)
                working.update(name for name in siblings if run.session.has_imported(name))
        return working

    def _packages_loaded(self, runs: Iterable[Run]) -> set[str | None]:
        outcomes = (load.outcome for run in runs for load in run.result.loads)
        files = {each.root.file for each in outcomes if each.root and not each.failures}
        return {self._imports.module_holding(f) for f in files if self._imports.extension_name(f)}

    def _common_obstacles(self, package: str) -> list[_Obstacle]:
        """The errors that stop most public modules, each with the first import that has it."""
        modules = self._public_modules(package)
        main = f"{package}.{package.rpartition('.')[2]}"
        spread = list(modules)[:: len(modules) // _SAMPLE_SIZE + 1]
        sample = [*dict.fromkeys([main, *spread] if main in modules else spread)]
        needed = {name: self._extensions_named(modules[name], modules) for name in sample}
        obstacles = {
            name: self._obstacle(package, name)
            for name in dict.fromkeys([*sample, *(n for some in needed.values() for n in some)])
        }
        met = [next(filter(None, map(obstacles.get, [*needed[n], n])), None) for n in sample]
        counts = Counter(each.text for each in met if each)
        first = {each.text: each for each in reversed(met) if each}
        common = (first[text] for text, count in counts.items() if 2 * count > len(sample))
        if main in modules and met[0]:
            return [met[0]]
        return [self._at_direct_importer(package, each, modules) for each in common]

    def _public_modules(self, package: str) -> dict[str, str]:
        """The file of each public submodule, by the module's full name."""
        runtime, filesystem = self._world.runtime, self._environment.filesystem
        assert runtime
        stems = {n.partition(".")[0] for n in filesystem.entries(self._imports.locations[package])}
        public = (s for s in sorted(stems - _NOT_PUBLIC) if s.isidentifier() and s[0] != "_")
        files = {f"{package}.{stem}": runtime.find_module(f"{package}.{stem}") for stem in public}
        return {name: file for name, file in files.items() if file and self._is_module(file)}

    def _is_module(self, path: str) -> bool:
        if not _is_extension(path):
            return True
        file = self._environment.files.open(path)
        return isinstance(file, NativeFile) and self._imports.extension_name(file) is not None

    def _extensions_named(self, path: str, modules: dict[str, str]) -> list[str]:
        """The extension modules named in the file at `path`. Imports from C show as strings."""
        others = [n for n, file in modules.items() if file != path and _is_extension(file)]
        content = self._read(path) if others and _is_extension(path) else b""
        return [name for name in others if b"\0%s\0" % name.encode() in content]

    def _obstacle(self, package: str, module: str) -> _Obstacle | None:
        run = self._imports.run(package).then(Step(module, is_module=True))
        result = run.result
        errors = [x.outcome.error for x in result.loads if result.error and not x.swallowed]
        lookups = [each.name for each in result.missed_libraries if not each.swallowed]
        library = next(filter(None, (*reversed(errors), *lookups)), None)
        text = library or next((each.name for each in result.missed if not each.swallowed), None)
        return _Obstacle(text, replace(run, steps=run.steps[-1:]), bool(library)) if text else None

    def _at_direct_importer(
        self, package: str, obstacle: _Obstacle, modules: dict[str, str]
    ) -> _Obstacle:
        """Prefer the public module that directly imports what fails: users know it best."""
        result = obstacle.run.result
        sources = [load.source for load in result.loads if load.outcome.error == obstacle.text]
        sources += [each.source for each in result.missed if each.name == obstacle.text]
        sources += [each.source for each in result.missed_libraries if each.name == obstacle.text]
        files = {source.file for source in sources if source}
        names = (name for name, file in modules.items() if file in files)
        nearer = filter(None, (self._obstacle(package, name) for name in names))
        return next((each for each in nearer if each.text == obstacle.text), obstacle)


def _ends_an_import(failed: FailedLoad) -> bool:
    run = failed.run
    is_import = bool(run.steps) and run.steps[-1].is_module
    return is_import and failed.is_fatal and not failed.preload and run.result.error is not None


def _is_extension(path: str) -> bool:
    return os.path.splitext(path)[1] not in (".py", ".pyc")
