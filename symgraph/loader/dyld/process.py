"""A process under dyld."""

import posixpath
from collections.abc import Mapping

import numpy as np

from symgraph.binary.record import Lookup
from symgraph.binary.symbols import Rows, Trait
from symgraph.environment.files import NativeFile
from symgraph.loader.dyld import search
from symgraph.loader.dyld.binding import DyldBinder, LookupCache, MissingImports
from symgraph.loader.dyld.mapping import DyldMapper, newer_than_os
from symgraph.loader.failures import Failure, SymbolsNotFound
from symgraph.loader.image import ASSUMED, Image, Link
from symgraph.loader.process import Binding, Machine, Mode, Outcome, Process

_RTLD_LAZY, _RTLD_NOW, _RTLD_LOCAL, _RTLD_GLOBAL = 1, 2, 4, 8


class DyldProcess(Process):
    def __init__(
        self,
        program: Image,
        machine: Machine,
        version: tuple[int, ...] | None,
        variables: Mapping[str, str],
        lookups: LookupCache,
    ) -> None:
        super().__init__(program)
        self._machine = machine
        self._version = version
        self._lookups = lookups
        self._paths = search.DyldSearch(machine.files.filesystem, program, variables)
        self._loaded: dict[str | NativeFile, Image] = {}
        self._hidden: set[Image] = set()
        self._bindings: dict[Image, list[Binding]] = {}
        self._has_off_disk_library = False

    def launch(self) -> Outcome:
        """Load the program and its libraries, which stay even if that fails."""
        mapper = self._mapper([self.program], "dyld: ")
        mapper.add(self.program)
        return self._load(self.program, mapper, "dyld: ", lazy=True, hidden=False)

    def open(self, name: str, mode: Mode = Mode.NOW, caller: Image | None = None) -> Outcome:
        flags = self._flags(name, mode)
        prefix = f"dlopen({name}, {flags:#06x}): "
        mapper = self._mapper([caller or self.program, self.program], prefix)
        root = mapper.open(name)
        if root in self.links:
            if not flags & _RTLD_LOCAL:
                self._hidden.discard(root)
            return Outcome(root=root)
        if Mode.NOLOAD in mode:
            return Outcome(root=None)
        if root is None:
            return mapper.outcome(None)
        return self._load(root, mapper, prefix, Mode.LAZY in mode, bool(flags & _RTLD_LOCAL))

    def bindings(self, image: Image) -> list[Binding]:
        return self._bindings.get(image, [])

    def global_images(self) -> list[Image]:
        return [image for image in self.links if image not in self._hidden]

    def _flags(self, name: str, mode: Mode) -> int:
        """A library is global unless the caller says RTLD_LOCAL: ctypes does, import does not."""
        flags = _RTLD_LAZY if Mode.LAZY in mode else _RTLD_NOW
        if Mode.GLOBAL in mode:
            return flags | _RTLD_GLOBAL
        module, _, suffix = posixpath.basename(name).partition(".")
        if suffix.endswith("so") and "/" in name:
            binary = self._machine.files.binary(name)
            entries = (f"_PyInit_{module}", f"_PyModExport_{module}")
            if binary is None or any(len(binary.exports.find(entry)) for entry in entries):
                return flags
        return flags | _RTLD_LOCAL

    def _mapper(self, callers: list[Image], prefix: str) -> DyldMapper:
        return DyldMapper(self._machine, self._version, self._paths, self._loaded, callers, prefix)

    def _load(
        self, root: Image, mapper: DyldMapper, prefix: str, lazy: bool, hidden: bool
    ) -> Outcome:
        mapper.descend(root)
        binder = DyldBinder(
            self._lookups,
            self.program,
            self.links | mapper.links,
            self._hidden | {root} if hidden else self._hidden,
            self._has_off_disk_library or any(map(_has_off_disk_library, mapper.links.values())),
        )
        bindings = {} if mapper.failures else self._bind(binder, mapper, prefix, lazy)
        if root is self.program or not mapper.failures:
            self.links.update(mapper.links)
            self._bindings.update(bindings)
            self._loaded, self._hidden = mapper.loaded, binder.hidden
            self._has_off_disk_library = binder.has_off_disk_library
        return mapper.outcome(root)

    def _bind(
        self, binder: DyldBinder, mapper: DyldMapper, prefix: str, lazy: bool
    ) -> dict[Image, list[Binding]]:
        bindings = {}
        for image in mapper.links:
            bound = binder.bind(image)
            bindings[image] = bound.bindings
            if bound.undecided:
                reason = f"takes {bound.undecided} of its symbols from libraries not on this disk"
                mapper.unchecked.append((image.file, reason))
            for missing in bound.missing:
                rows = missing.rows
                later = image.binary.imports.traits[rows] & np.uint16(Trait.LAZY * lazy) != 0
                for some, into in ((rows[~later], mapper.failures), (rows[later], mapper.warnings)):
                    if len(some):
                        into.append(self._failure(image, missing, some, mapper, prefix))
        return bindings

    def _failure(
        self, image: Image, missing: MissingImports, rows: Rows, mapper: DyldMapper, prefix: str
    ) -> Failure:
        symbol = image.binary.imports.name(int(rows[0]))
        if missing.library == Lookup.FLAT:
            message = f"{prefix}symbol not found in flat namespace '{symbol}'"
        else:
            needed = image.binary.macho.minimum_os
            too_new = self._version is not None and needed > self._version
            suffix = f" ({newer_than_os(needed)})" if too_new else ""
            if missing.library == Lookup.COALESCED:
                expected = "Expected as weak-def export from some loaded dylib"
            else:
                where = missing.scope[0].path if missing.scope else "unknown"
                expected = f"Expected in: {where}"
            message = (
                f"{prefix}Symbol not found: {symbol}\n"
                f"  Referenced from: {image.path}{suffix}\n  {expected}"
            )
        if miss := mapper.absent_weak.get((image, missing.library)):
            return miss.failure(image, message)
        return SymbolsNotFound(message=message, requester=image, rows=rows, scope=missing.scope)


def _has_off_disk_library(links: tuple[Link, ...]) -> bool:
    return any(
        link.via == ASSUMED
        and not search.in_system(link.dependency.name)
        and not search.is_system_name(link.dependency.name)
        for link in links
    )
