"""The second phase of a load: bind each import of an image.

A two-level import is looked up only in the library that it names and in its re-exports. A flat one
goes to the first visible image, in load order, that exports it. Weak definitions are coalesced:
among the visible images that have weak definitions, the first strong definition wins, or else the
first weak one. Linking to a library gives that library no priority in this lookup.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from symgraph.binary.record import Binary, Lookup, Need
from symgraph.binary.symbols import Rows, SymbolTable, Trait
from symgraph.loader.dyld import system
from symgraph.loader.emulation import path_of
from symgraph.loader.image import ASSUMED, Image, Links
from symgraph.loader.lookup import Unbound
from symgraph.loader.process import Binding
from symgraph.loader.two_level import (
    OFF_DISK,
    ImportGroup,
    LookupScope,
    UnboundGroup,
    by_library,
    resolve,
)


@dataclass(frozen=True)
class LookupCache:
    """The lookups that all processes of one loader share."""

    wanted: dict[Binary, dict[str, ImportGroup]] = field(default_factory=dict)
    seeking_strong: dict[Binary, Unbound] = field(default_factory=dict)
    seeking_weak: dict[Unbound, Unbound] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class MissingImports:
    """Imports from one library that are not weak, and that nothing on this disk satisfies."""

    library: str
    rows: Rows
    scope: tuple[Image, ...]


@dataclass
class BindResult:
    bindings: list[Binding] = field(default_factory=list)
    missing: list[MissingImports] = field(default_factory=list)
    undecided: int = 0
    """Flat imports that only a library which is not on this disk can satisfy."""


@dataclass(frozen=True)
class DyldBinder:
    """Binds images in a process whose libraries are all mapped."""

    lookups: LookupCache
    program: Image
    links: Links
    hidden: set[Image]
    has_off_disk_library: bool
    """The process holds a library that is neither on this disk nor the system's."""

    def bind(self, image: Image) -> BindResult:
        if image.binary not in self.lookups.wanted:
            self.lookups.wanted[image.binary] = by_library(image.binary)
        bound = BindResult()
        for library, wanted in self.lookups.wanted[image.binary].items():
            if library == Lookup.COALESCED:
                bindings, unbound = self._coalesce(image, wanted.rows)
            else:
                bindings, unbound = resolve(wanted, self._scope(image, library), self._scope)
            bound.bindings += bindings
            for each in unbound:
                self._record_unbound(image, library, each, bound)
        return bound

    def _record_unbound(
        self, image: Image, library: str, unbound: UnboundGroup, bound: BindResult
    ) -> None:
        imports = image.binary.imports
        rows = unbound.rows[imports.traits[unbound.rows] & np.uint16(Trait.WEAK) == 0]
        if not unbound.scope.complete or not len(rows):
            return
        if library in (Lookup.FLAT, Lookup.COALESCED):
            names = imports.names(rows)
            left = [at for at, name in enumerate(names) if not self._is_supplied(name)]
            sure = [at for at in left if self._is_surely_missing(names[at], image, library)]
            bound.undecided += len(left) - len(sure)
            rows = rows[sure]
        if len(rows):
            bound.missing.append(MissingImports(library, rows, unbound.scope.images))

    def _is_supplied(self, name: str) -> bool:
        """Whether any real process has this symbol, though no file here does."""
        if system.INTERPRETER.match(name):
            return path_of(self.program) is None
        return bool(system.RUNTIMES.match(name))

    def _is_surely_missing(self, name: str, image: Image, library: str) -> bool:
        if self.has_off_disk_library or (system.FRAMEWORKS.match(name) and self._has_framework()):
            return False
        # A two-level file names the library of each symbol that the linker found in the system.
        if image.binary.macho.two_level and library == Lookup.FLAT:
            return True
        return bool(system.NEVER_IN_SYSTEM.match(name))

    def _has_framework(self) -> bool:
        assumed = (link for links in self.links.values() for link in links if link.via == ASSUMED)
        return any(".framework/" in link.dependency.name for link in assumed)

    def _scope(self, image: Image, library: str) -> LookupScope:
        if library == Lookup.FLAT:
            return LookupScope(tuple(self._visible(image)))
        if library == Lookup.SELF:
            return self._with_reexports(image)
        if library == Lookup.PROGRAM:
            return self._with_reexports(self.program) if path_of(self.program) else OFF_DISK
        link = next(link for link in self.links[image] if link.dependency.name == library)
        if link.image is None:
            return OFF_DISK if link.via == ASSUMED else LookupScope()
        return self._with_reexports(link.image)

    def _with_reexports(self, library: Image) -> LookupScope:
        images: dict[Image, None] = {}
        stack, complete = [library], True
        while stack:
            image = stack.pop()
            if image in images:
                continue
            images[image] = None
            for link in reversed(self.links[image]):
                if link.dependency.need is not Need.REEXPORTED:
                    continue
                if link.image is None:
                    complete = False
                else:
                    stack.append(link.image)
        return LookupScope(tuple(images), complete)

    def _visible(self, requester: Image) -> Iterator[Image]:
        return (image for image in self.links if image is requester or image not in self.hidden)

    def _coalesce(self, image: Image, rows: Rows) -> tuple[list[Binding], list[UnboundGroup]]:
        imports, lookups = image.binary.imports, self.lookups
        visible = (each for each in self.links if each not in self.hidden)
        scope = tuple(each for each in visible if each.binary.macho.weak_definitions)
        if image.binary not in lookups.seeking_strong:
            lookups.seeking_strong[image.binary] = Unbound(imports, rows, _strong)
        strong, rest = lookups.seeking_strong[image.binary].bind(scope)
        if rest not in lookups.seeking_weak:
            lookups.seeking_weak[rest] = Unbound(imports, rest.rows, _defined)
        # Unlike in a flat lookup, a hidden image tries its own definition last.
        last = (image,) if image in self.hidden else ()
        weak, rest = lookups.seeking_weak[rest].bind((*scope, *last))
        return strong + weak, [UnboundGroup(rest.rows, LookupScope(scope))]


def _strong(_imports: SymbolTable, _rows: Rows, exports: SymbolTable, rows: Rows) -> Rows:
    weak = exports.traits[rows] & np.uint16(Trait.WEAK) != 0
    return np.flatnonzero(~weak & (exports.libraries[rows] == 0))


def _defined(_imports: SymbolTable, _rows: Rows, exports: SymbolTable, rows: Rows) -> Rows:
    return np.flatnonzero(exports.libraries[rows] == 0)
