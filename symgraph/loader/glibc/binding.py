"""Where each reference binds.

The first image in scope with a matching definition wins, with three exceptions. A copy relocation
passes over the program that holds it. A file's references to its own protected symbols stay with
it. And a lookup that lands on an STB_GNU_UNIQUE definition goes through one table for the whole
process, in which the first definition ever looked up under that name stays for good. So bindings
depend on history, and the table is rebuilt by replaying the process's relocations in order.
"""

from collections.abc import Callable, Sequence
from functools import cache

import numpy as np

from symgraph.binary.record import Binary
from symgraph.binary.symbols import Mask, Rows, Trait
from symgraph.loader.glibc.load import Load
from symgraph.loader.glibc.matching import choose, choose_strong
from symgraph.loader.image import Image
from symgraph.loader.lookup import Unbound
from symgraph.loader.process import Binding

UniqueTable = dict[int, tuple[Image, int]]
"""From the key of a name to the image and the row of exports that stand for it."""

Selector = Callable[[Binary], Mask]


def every_row(binary: Binary) -> Mask:
    return np.ones(len(binary.imports), np.bool_)


def calls(binary: Binary) -> Mask:
    return binary.imports.has(Trait.LAZY)


def all_but_calls(binary: Binary) -> Mask:
    return ~calls(binary)


class Binder:
    def __init__(self, dynamic_weak: bool) -> None:
        self._dynamic_weak = dynamic_weak
        self._groups = cache(self._group)
        self._unique_rows = cache(_unique_rows)

    def look_up(self, image: Image, select: Selector, scope: Sequence[Image]) -> list[Binding]:
        """The selected imports' bindings, before the table of unique symbols has its say."""
        bindings = []
        for trait, unbound, strong in self._groups(image.binary, select):
            places = scope
            if trait is Trait.PROTECTED:
                places = [image]
            elif trait is Trait.COPY:
                places = [other for other in scope if other is not image]
            if strong:
                found, rest = strong.bind(places)
                bindings += found
                unbound = Unbound(image.binary.imports, rest.rows, choose)
            bindings += unbound.bind(places)[0]
        return bindings

    def replay(self, load: Load, stop: tuple[Image, int] | None, table: UniqueTable) -> None:
        """Enter the unique symbols that `load` looked up, as far as the import where it failed."""
        offered = [
            self._unique_rows(image.binary) for image in (*load.global_scope, *load.local_scope)
        ]
        if not any(map(len, offered)):
            return
        for image in load.relocation_order:
            last_row = stop[1] if stop and stop[0] is image else len(image.binary.imports)
            select = all_but_calls if load.defers_calls(image) else every_row
            for row, provider, export in self._unique(
                self.look_up(image, select, load.scope(image))
            ):
                if row >= last_row:
                    break
                _enter(table, image, row, provider, export)
            if stop and stop[0] is image:
                break
        if stop and not load.starting:
            for key in [key for key, (owner, _) in table.items() if owner in load.links]:
                del table[key]

    def through(self, table: UniqueTable, image: Image, bindings: list[Binding]) -> list[Binding]:
        """`bindings` as the table of unique symbols redirects them, one for each provider."""
        imports = image.binary.imports
        moved: dict[int, tuple[Image, int]] = {}
        for row, provider, _ in self._unique(bindings):
            entry = table.get(int(imports.keys[row]))
            if entry and entry[0] is not provider and not int(imports.traits[row]) & _STAYS:
                moved[row] = entry
        parts: dict[Image, list[tuple[Rows, Rows]]] = {}
        for binding in bindings:
            kept = ~np.isin(binding.imports, list(moved)) if moved else slice(None)
            parts.setdefault(binding.provider, []).append(
                (binding.imports[kept], binding.exports[kept])
            )
        for row, (provider, export) in moved.items():
            parts.setdefault(provider, []).append((np.array([row]), np.array([export])))
        merged = (
            Binding(provider, *(np.concatenate(column) for column in zip(*pairs, strict=True)))
            for provider, pairs in parts.items()
        )
        return [binding for binding in merged if len(binding.imports)]

    def _unique(self, bindings: list[Binding]) -> list[tuple[int, Image, int]]:
        """(import, provider, export) where a unique definition was found, in relocation order."""
        found = []
        for binding in bindings:
            provider = binding.provider
            if len(self._unique_rows(provider.binary)):
                unique = (
                    provider.binary.exports.traits[binding.exports] & np.uint16(Trait.UNIQUE) != 0
                )
                pairs = zip(
                    binding.imports[unique].tolist(), binding.exports[unique].tolist(), strict=True
                )
                found += [(row, provider, export) for row, export in pairs]
        return sorted(found, key=lambda triple: triple[0])

    def _group(
        self, binary: Binary, select: Selector
    ) -> list[tuple[Trait | None, Unbound, Unbound | None]]:
        """The selected imports, set apart by where they are looked up."""
        imports, selected = binary.imports, select(binary)
        copies = imports.has(Trait.COPY)
        protected = imports.has(Trait.PROTECTED) & imports.has(Trait.OWN) & ~copies
        masks = {None: ~(copies | protected), Trait.COPY: copies, Trait.PROTECTED: protected}
        groups = []
        for trait, mask in masks.items():
            if len(rows := np.flatnonzero(mask & selected)):
                strong = Unbound(imports, rows, choose_strong) if self._dynamic_weak else None
                groups.append((trait, Unbound(imports, rows, choose), strong))
        return groups


_STAYS = int(Trait.COPY | Trait.PROTECTED)


def _unique_rows(binary: Binary) -> Rows:
    return np.flatnonzero(binary.exports.has(Trait.UNIQUE))


def _enter(table: UniqueTable, image: Image, row: int, provider: Image, export: int) -> None:
    imports = image.binary.imports
    key = int(imports.keys[row])
    if key in table:
        return
    table[key] = provider, export
    if int(imports.traits[row]) & int(Trait.COPY):
        # The program's copy is the one that everybody must share.
        for own in image.binary.exports.find(imports.name(row))[:1]:
            table[key] = image, int(own)
