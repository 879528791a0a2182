"""Where each reference binds.

The first image in scope with a matching definition wins, with three exceptions. A copy relocation
skips the program that holds it. A file's references to its own protected symbols bind to that file.
And an STB_GNU_UNIQUE definition goes through one table for the whole process, which keeps the first
definition ever looked up under each name. So bindings depend on history, and the table is rebuilt
by replaying the process's relocations in order.
"""

from collections.abc import Callable, Sequence
from functools import cache

import numpy as np

from symgraph.binary.record import Binary
from symgraph.binary.symbols import Mask, Rows, Trait
from symgraph.loader.glibc.load import GlibcLoad
from symgraph.loader.glibc.matching import choose, choose_strong
from symgraph.loader.image import Image
from symgraph.loader.lookup import Unbound
from symgraph.loader.process import Binding

SymbolDefinition = tuple[Image, int]
"""An image and a row of its exports."""
UniqueTable = dict[int, SymbolDefinition]
"""The unique symbols of a process, by the key of each name."""
Selector = Callable[[Binary], Mask]
"""Picks some of a file's imports."""

_UNIQUE = np.uint16(Trait.UNIQUE)


def every_row(binary: Binary) -> Mask:
    return np.ones(len(binary.imports), np.bool_)


def calls(binary: Binary) -> Mask:
    return binary.imports.has(Trait.LAZY)


def all_but_calls(binary: Binary) -> Mask:
    return ~calls(binary)


class GlibcBinder:
    def __init__(self, dynamic_weak: bool) -> None:
        self._dynamic_weak = dynamic_weak
        self._groups = cache(self._group)
        self._has_unique = cache(_has_unique)

    def bind(
        self, image: Image, select: Selector, scope: Sequence[Image], table: UniqueTable
    ) -> list[Binding]:
        """Where the selected imports of `image` bind."""
        imports, bindings = image.binary.imports, self._search(image, select, scope)
        moved: dict[int, SymbolDefinition] = {}
        for row, (provider, _) in self._on_unique(bindings) if table else ():
            entry = table.get(int(imports.keys[row]))
            if entry and entry[0] is not provider and not _is_copy(image, row):
                moved[row] = entry
        moved |= self._protected(image, bindings, scope)
        return _redirected(bindings, moved) if moved else bindings

    def replay(self, load: GlibcLoad, stop: tuple[Image, int] | None, table: UniqueTable) -> None:
        """Add the unique symbols that `load` looked up to `table`, up to where it failed."""
        if not any(self._has_unique(image.binary) for image in load.scope(load.root)):
            return
        for image in load.relocation_order:
            select = all_but_calls if load.defers_calls(image) else every_row
            for row, definition in self._on_unique(
                self._search(image, select, load.providers(image))
            ):
                if stop and stop[0] is image and stop[1] < row:
                    break
                _enter(table, image, row, definition)
            if stop and stop[0] is image:
                break
        if stop:
            for key in [key for key, (owner, _) in table.items() if owner in load.links]:
                del table[key]

    def _search(self, image: Image, select: Selector, scope: Sequence[Image]) -> list[Binding]:
        """The first match in `scope` for each selected import."""
        bindings = []
        for copies, unbound in self._groups(image.binary, select):
            places = [other for other in scope if other is not image] if copies else scope
            found, rest = unbound.bind(places)
            bindings += found
            if self._dynamic_weak:
                bindings += Unbound(image.binary.imports, rest.rows, choose).bind(places)[0]
        return bindings

    def _group(self, binary: Binary, select: Selector) -> list[tuple[bool, Unbound]]:
        """The selected imports, with copy relocations set apart."""
        rule = choose_strong if self._dynamic_weak else choose
        selected, copies = select(binary), binary.imports.has(Trait.COPY)
        return [
            (kind, Unbound(binary.imports, rows, rule))
            for kind in (False, True)
            if len(rows := np.flatnonzero(selected & (copies == kind)))
        ]

    def _on_unique(self, bindings: list[Binding]) -> list[tuple[int, SymbolDefinition]]:
        """The imports that found a unique definition, in order of relocation."""
        found = []
        for binding in bindings:
            provider = binding.provider
            if self._has_unique(provider.binary):
                unique = provider.binary.exports.traits[binding.exports] & _UNIQUE != 0
                rows, exports = binding.imports[unique].tolist(), binding.exports[unique].tolist()
                found += [(row, (provider, e)) for row, e in zip(rows, exports, strict=True)]
        return sorted(found, key=lambda pair: pair[0])

    def _protected(
        self, image: Image, bindings: list[Binding], scope: Sequence[Image]
    ) -> dict[int, SymbolDefinition]:
        """The references of `image` to its own protected symbols, which bind to `image`.

        The program's canonical PLT entry still wins if it stands for this very definition.
        """
        own = self._search(image, _own_protected, [image])
        if not own:
            return {}
        selected: set[int] = set()
        for binding in bindings:
            rows = set(binding.imports.tolist())
            stubs = binding.provider.binary.exports.has(Trait.STUB)[binding.exports]
            if stubs.any():
                rest = [other for other in scope if other is not binding.provider]
                for behind in self._search(image, _own_protected, rest):
                    if behind.provider is image:
                        rows -= set(np.intersect1d(behind.imports, binding.imports[stubs]).tolist())
            selected |= rows
        pairs = (
            pair for b in own for pair in zip(b.imports.tolist(), b.exports.tolist(), strict=True)
        )
        return {row: (image, export) for row, export in pairs if row in selected}


def _own_protected(binary: Binary) -> Mask:
    return binary.imports.has(Trait.PROTECTED) & binary.imports.has(Trait.OWN)


def _has_unique(binary: Binary) -> bool:
    return bool(binary.exports.has(Trait.UNIQUE).any())


def _is_copy(image: Image, row: int) -> bool:
    return bool(int(image.binary.imports.traits[row]) & int(Trait.COPY))


def _enter(table: UniqueTable, image: Image, row: int, definition: SymbolDefinition) -> None:
    imports = image.binary.imports
    key = int(imports.keys[row])
    if key in table:
        return
    table[key] = definition
    if _is_copy(image, row):
        # The program's copy of a variable is the one that everybody must share.
        for own in image.binary.exports.find(imports.name(row)).tolist():
            table[key] = image, own


def _redirected(bindings: list[Binding], moved: dict[int, SymbolDefinition]) -> list[Binding]:
    """`bindings`, with the rows in `moved` given to other definitions."""
    parts: dict[Image, list[Rows]] = {}
    for binding in without(bindings, np.array(list(moved))):
        parts.setdefault(binding.provider, []).append(np.stack([binding.imports, binding.exports]))
    for row, (provider, export) in moved.items():
        parts.setdefault(provider, []).append(np.array([[row], [export]]))
    return [Binding(provider, *np.hstack(pairs)) for provider, pairs in parts.items()]


def without(bindings: list[Binding], rows: Rows) -> list[Binding]:
    """`bindings` with the imports in `rows` left out."""
    return [
        Binding(binding.provider, binding.imports[kept], binding.exports[kept])
        for binding in bindings
        if (kept := ~np.isin(binding.imports, rows)).any()
    ]
