"""The top-level imports of an environment, each in a process of its own."""

import os
from functools import cached_property

from symgraph.environment.files import NativeFile
from symgraph.environment.filesystem import is_under
from symgraph.environment.names import is_library_name
from symgraph.model.package import Package
from symgraph.simulate.steps import Step
from symgraph.simulate.world import Run, World

_INITIALISERS = ("PyInit_", "_PyInit_", "PyModExport_", "_PyModExport_", "init")


class Imports:
    """Simulates each import when it is first asked for."""

    def __init__(self, world: World) -> None:
        self._world = world
        self._environment = world.environment
        self._runs: dict[str, Run] = {}

    @cached_property
    def locations(self) -> dict[str, str]:
        """Each top-level module's real file or folder."""
        real, runtime = self._environment.filesystem.real, self._world.runtime
        found = runtime.top_level_modules().items() if runtime else ()
        return {name: real(path) or path for name, path in found if self._is_module(path)}

    def run(self, module: str) -> Run:
        if module not in self._runs:
            self._runs[module] = self._world.start.then(Step(module, is_module=True))
        return self._runs[module]

    def module_holding(self, file: NativeFile) -> str | None:
        """The top-level module that `file` is, or lies in."""
        return self._module_at(self._environment.found_at(file)) or self._module_at(file.path)

    def is_in_hidden_copy(self, file: NativeFile) -> bool:
        """Whether `file` is in a package that is hidden by another copy."""
        runtime, path = self._world.runtime, self._environment.found_at(file)
        if runtime is None or self.modules_for(file):
            return False
        # A wheel keeps the libraries that it bundles in `NAME.libs`.
        sites = (site for site in runtime.python.site_folders if is_under(path, site))
        names = (os.path.relpath(path, site).split(os.sep)[0] for site in sites)
        return any(name.removesuffix(".libs") in self.locations for name in names)

    def modules_for(self, file: NativeFile) -> list[str]:
        """The top-level modules of the package that owns `file`, the most likely first."""
        owner = self._environment.owner(file)
        owned = self._by_owner.get(owner, []) if owner else []
        return list(dict.fromkeys(filter(None, (self.module_holding(file), *owned))))

    def siblings(self, module: str) -> list[str]:
        """All top-level modules of the packages that installed `module`."""
        return [name for names in self._by_owner.values() if module in names for name in names]

    def importers(self, file: NativeFile) -> list[Run]:
        """The imports that load `file`, among its own package and packages with a link to it."""
        linking = filter(None, map(self._module_at, self._environment.paths_named(file.path)))
        runs = map(self.run, dict.fromkeys([*self.modules_for(file), *linking]))
        return [run for run in runs if any(image.file is file for image in run.process.links)]

    def extension_name(self, file: NativeFile) -> str | None:
        """The name by which `file` would be imported, if it is an extension module."""
        runtime, path = self._world.runtime, self._environment.found_at(file)
        module = runtime.module_name(path) if runtime else None
        if module is None:
            return None
        leaf = module.rpartition(".")[2]
        if file.binary is None:
            return None if leaf.startswith("lib") and path.endswith(f"{leaf}.so") else module
        exports = file.binary.exports
        return module if any(len(exports.find(start + leaf)) for start in _INITIALISERS) else None

    def _is_module(self, path: str) -> bool:
        """False for a plain `libfoo.so`: Python could try to import it, but no code does."""
        file = self._environment.files.open(path) if is_library_name(path) else None
        return not isinstance(file, NativeFile) or self.extension_name(file) is not None

    def _module_at(self, path: str) -> str | None:
        while path and path not in self._by_location:
            path = path.rpartition(os.sep)[0]
        return self._by_location.get(path)

    @cached_property
    def _by_location(self) -> dict[str, str]:
        return {path: name for name, path in self.locations.items()}

    @cached_property
    def _by_owner(self) -> dict[Package, list[str]]:
        ownership = self._environment.ownership
        modules: dict[Package, list[str]] = {}
        # Public names first: users know PyYAML as `yaml`, not as `_yaml`.
        for path, name in sorted(
            self._by_location.items(), key=lambda item: item[1].startswith("_")
        ):
            initialiser = os.path.join(path, "__init__.py")
            for package in ownership.claimants(initialiser) or ownership.claimants(path):
                modules.setdefault(package, []).append(name)
        return modules
