"""The cases that the loaders' models leave out. A load that meets one is reported as unchecked."""

import os
import stat
from collections.abc import Iterator
from contextlib import suppress

import numpy as np

from symgraph.binary.record import Binary, Kind, Need
from symgraph.binary.symbols import Trait
from symgraph.environment.files import NativeFile
from symgraph.environment.frozen import holds_frozen_app
from symgraph.loader.failures import SymbolsNotFound
from symgraph.loader.glibc.host import LIBC, release_of
from symgraph.loader.image import Image
from symgraph.loader.process import Outcome
from symgraph.model.finding import Unchecked
from symgraph.model.text import dotted, listed, version_key
from symgraph.simulate.world import Run, World

_VARIABLES = {"glibc": "LD_AUDIT", "dyld": "DYLD_INSERT_LIBRARIES"}
_MODEL_LIMITS = {
    "Windows": "was judged without the registry, the working folder, signatures, side-by-side "
    "manifests and .NET. A DLL that seems missing may come from those, or from System32 if that "
    "is not on this disk",
    "dyld": "was judged without a test of signatures or quarantine, for which macOS may refuse it",
}
_FILTERS = (Need.FILTER, Need.AUXILIARY)
_SPARE_TLS_SLOTS = 14
"""Before glibc 2.22, static TLS fails after `dlopen` has loaded more files with TLS than this."""


class NotSimulated:
    def __init__(self, world: World) -> None:
        self._world, self._machine = world, world.loader.machine
        host = world.loader.describe()
        self._loader = host["loader"]
        self._glibc = version_key(host.get("version", "")) if self._loader == "glibc" else ()
        self._seen: set[NativeFile] = set()

    def in_any_process(self) -> Iterator[Unchecked]:
        python, program = self._world.environment.python, self._world.program or os.sep
        if self._machine.variables.get(name := _VARIABLES.get(self._loader, "")):
            yield Unchecked(program, f"runs with {name}, whose libraries can change any load")
        if reason := _MODEL_LIMITS.get(self._loader):
            yield Unchecked(program, reason)
        if python and python.platform == "win32" and python.version < (3, 8):
            yield Unchecked(
                program, "searches PATH for DLLs, and was judged as Python 3.8 or later"
            )

    def in_run(self, run: Run) -> Iterator[Unchecked]:
        so_far = [load.outcome for stage in run.history() for load in stage.result.loads]
        for outcome in so_far[:-1]:  # the last load has no later one to change
            if outcome.failures:
                yield from self._left_loaded(outcome)
        for outcome in (load.outcome for load in run.result.loads):
            for image in outcome.links:
                if image.file not in self._seen:
                    self._seen.add(image.file)
                    reasons = self._reasons(image, outcome, run)
                    yield from (Unchecked(image.file.path, reason) for reason in reasons)

    def _left_loaded(self, failed: Outcome) -> Iterator[Unchecked]:
        """Bound unique symbols keep a library loaded. Binding starts after all files are found."""
        if () < self._glibc < (2, 31) and isinstance(failed.failures[0], SymbolsNotFound):
            reason = "may stay loaded after a failed load before glibc 2.31, and change later loads"
            pinned = (each for each in failed.links if each.binary.exports.has(Trait.UNIQUE).any())
            yield from (Unchecked(each.file.path, reason) for each in pinned)

    def _reasons(self, image: Image, outcome: Outcome, run: Run) -> Iterator[str]:
        binary = image.binary
        if binary.kind is Kind.PROGRAM and self._is_frozen(image):
            yield "is a PyInstaller app. What is packed inside this file was not read"
        if binary.kind is Kind.PROGRAM and self._ignores_its_paths(image):
            yield "is set-user-ID or set-group-ID, so the loader may ignore variables and $ORIGIN"
        filtered = (link.image for link in outcome.links[image] if link.dependency.need in _FILTERS)
        if any(each and _is_filter(each.binary) for each in filtered):
            yield "is a filter of a filter. A cycle of those crashes the loader"
        if run.steps and () < self._glibc < (2, 22) and _has_static_tls(binary):
            added = run.process.links.keys() - run.world.start.process.links.keys()
            if sum(bool(each.binary.elf.tls_size) for each in added) > _SPARE_TLS_SLOTS:
                yield "uses static TLS after many other files, which glibc before 2.22 may refuse"
        if names := self._newer_than_simulated(image, run):
            glibc = dotted(self._glibc)
            yield f"uses {listed(names)} with no version, which glibc {glibc} may lack"

    def _is_frozen(self, image: Image) -> bool:
        """Check for a dlopen import first, because reading the end of every program is slow."""
        openers = ("dlopen", "_dlopen", "LoadLibraryExW")
        opens = any(len(image.binary.imports.find(name)) for name in openers)
        return opens and holds_frozen_app(image.file.path, self._machine.files.filesystem)

    def _ignores_its_paths(self, image: Image) -> bool:
        folders = (folder for path in image.binary.search_paths for folder in path.folders)
        if self._world.loader.variables_used() or any("$" in folder for folder in folders):
            with suppress(OSError):
                mode = self._machine.files.filesystem.status(image.file.path).st_mode
                return bool(mode & (stat.S_ISUID | stat.S_ISGID))
        return False

    def _newer_than_simulated(self, image: Image, run: Run) -> list[str]:
        """Under `--glibc`, a symbol with no version is still found in this machine's glibc."""
        if not (self._machine.system_version and self._glibc):
            return []
        if self._machine.is_host_file(image.file):
            return []
        imports, names = image.binary.imports, list[str]()
        rows = np.flatnonzero((imports.libraries == 0) & ~imports.has(Trait.WEAK | Trait.OWN))
        loaded = (each.binary for each in run.process.links)
        for exports in (each.exports for each in loaded if each.soname in (LIBC, "libm.so.6")):
            first: dict[str, tuple[int, ...]] = {}
            for row in exports.join(imports.keys[rows])[1].tolist():
                name, release = exports.name(row), release_of(exports.version(row)) or ()
                first[name] = min(release, first.get(name, release))
            names += (name for name in first if first[name][:2] > self._glibc)
        return sorted(names)


def _is_filter(binary: Binary) -> bool:
    return any(dependency.need in _FILTERS for dependency in binary.dependencies)


def _has_static_tls(binary: Binary) -> bool:
    uses_it = binary.elf.own_static_tls or binary.imports.has(Trait.STATIC_TLS).any()
    return bool(binary.elf.tls_size and uses_it)
