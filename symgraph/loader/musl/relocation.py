"""Binding under musl: the first definition in scope wins, whatever its version or binding."""

from collections.abc import Collection, Sequence
from functools import cache

import numpy as np

from symgraph.binary.record import Binary
from symgraph.binary.symbols import Rows, SymbolTable, Trait
from symgraph.loader.failures import Failure, StaticTlsExhausted, SymbolsNotFound
from symgraph.loader.image import Image, Link
from symgraph.loader.lookup import Unbound
from symgraph.loader.process import Binding

_NEVER_MATCH = np.uint16(Trait.HIDDEN_VERSION | Trait.INDIRECT)


class MuslBinder:
    def __init__(self) -> None:
        self._required = cache(_required)
        self._having = cache(_having)
        self._all_but_copies = cache(_all_but_copies)

    def missing(self, image: Image, links: tuple[Link, ...], scope: Sequence[Image]) -> Rows:
        """The imports that must be found and are not, in the order that musl meets them."""
        nearest = [image, *(link.image for link in links if link.image)]
        rows = self._required(image.binary).after(nearest).after(scope).rows
        copies = self._having(image.binary, Trait.COPY)
        if len(copies.rows):
            lacking = copies.after(other for other in scope if other is not image).rows
            rows = np.union1d(rows, lacking)
        return rows[np.argsort(place_in_order(image, rows))] if len(rows) else rows

    def bindings(
        self, image: Image, scope: Sequence[Image], later: Sequence[Image]
    ) -> list[Binding]:
        """`later` is where the imports that a lazy load had to defer are tried again."""
        found, rest = self._all_but_copies(image.binary).bind(scope)
        found += self._having(image.binary, Trait.COPY).bind(
            other for other in scope if other is not image
        )[0]
        put_off = np.intersect1d(rest.rows, self._required(image.binary).rows)
        return found + Unbound(image.binary.imports, put_off, choose).bind(later)[0]

    def dynamic_tls(
        self, image: Image, scope: Sequence[Image], from_start: Collection[Image]
    ) -> list[tuple[int, Failure]]:
        """Failures for initial-exec TLS in files loaded after start-up, with their positions."""
        uses = [(len(image.binary.imports), "", image)] if image.binary.elf.own_static_tls else []
        for binding in self._having(image.binary, Trait.STATIC_TLS).bind(scope)[0]:
            place = int(place_in_order(image, binding.imports)[0])
            uses.append(
                (place, image.binary.imports.name(int(binding.imports[0])), binding.provider)
            )
        return [
            (place, _dynamic_definition(image, name, definer))
            for place, name, definer in uses
            if definer not in from_start
        ]


def choose(imports: SymbolTable, rows: Rows, exports: SymbolTable, candidates: Rows) -> Rows:
    traits = exports.traits[candidates]
    stub = (traits & np.uint16(Trait.STUB) != 0) & imports.has(Trait.SKIPS_STUBS)[rows]
    usable = np.flatnonzero((traits & _NEVER_MATCH == 0) & ~stub)
    return usable[np.unique(rows[usable], return_index=True)[1]]


def place_in_order(image: Image, rows: Rows) -> Rows:
    """The position of each row in musl's relocation order, where DT_JMPREL comes first."""
    imports = image.binary.imports
    return rows + len(imports) * ~imports.has(Trait.LAZY | Trait.TLS_DESCRIPTOR)[rows]


def not_found(image: Image, rows: Rows, scope: Sequence[Image]) -> SymbolsNotFound:
    name = image.binary.imports.name(int(rows[0]))
    message = f"Error relocating {image.path}: {name}: symbol not found"
    return SymbolsNotFound(message=message, requester=image, rows=rows, scope=tuple(scope))


def _dynamic_definition(image: Image, name: str, definer: Image) -> Failure:
    text = f"initial-exec TLS resolves to dynamic definition in {definer.path}"
    message = f"Error relocating {image.path}: {name}: {text}"
    return StaticTlsExhausted(
        message=message, requester=image, image=definer, available=0, users=()
    )


def _required(binary: Binary) -> Unbound:
    """The imports that must be found. Own symbols count: musl skips IFUNCs and hidden versions."""
    imports = binary.imports
    required = (~imports.has(Trait.WEAK) | imports.has(Trait.OWN)) & ~imports.has(Trait.COPY)
    return Unbound(imports, np.flatnonzero(required), choose)


def _having(binary: Binary, trait: Trait) -> Unbound:
    return Unbound(binary.imports, np.flatnonzero(binary.imports.has(trait)), choose)


def _all_but_copies(binary: Binary) -> Unbound:
    return Unbound(binary.imports, np.flatnonzero(~binary.imports.has(Trait.COPY)), choose)
