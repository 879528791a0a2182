"""Symbol lookup, remembered across processes.

A scan simulates a thousand processes, and the same library meets the same providers in most of
them. So a lookup is a walk in a tree: a node holds the imports that are still unbound, and an edge
is one more provider. Each edge is computed once, on whole columns.
"""

from collections.abc import Callable, Iterable
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from symgraph.binary.record import Binary
from symgraph.binary.symbols import Rows, SymbolTable
from symgraph.loader.image import Image
from symgraph.loader.process import Binding

Chooser = Callable[[SymbolTable, Rows, SymbolTable, Rows], Rows]
"""A loader's matching rule. Given (imports, rows, exports, rows) paired by equal names, it returns
the positions of the pairs that bind, at most one for each import."""


class Unbound:
    """Some imports of one binary that no provider has satisfied yet."""

    def __init__(self, imports: SymbolTable, rows: Rows, choose: Chooser) -> None:
        self.rows = rows
        self._imports = imports
        self._choose = choose
        self._edges: dict[Binary, tuple[Rows, Rows, Unbound] | None] = {}

    def bind(self, scope: Iterable[Image]) -> tuple[list[Binding], "Unbound"]:
        """Give each import to the first image in `scope` that has it. Also returns the rest."""
        bindings, unbound = [], self
        for image in scope:
            if not len(unbound.rows):
                break
            if edge := unbound._edge(image.binary):
                imports, exports, unbound = edge
                bindings.append(Binding(image, imports, exports))
        return bindings, unbound

    def after(self, scope: Iterable[Image]) -> "Unbound":
        """The imports that no image in `scope` defines."""
        return self.bind(scope)[1]

    def _edge(self, provider: Binary) -> tuple[Rows, Rows, "Unbound"] | None:
        if provider not in self._edges:
            self._edges[provider] = self._match(provider.exports)
        return self._edges[provider]

    @cached_property
    def _sorted_keys(self) -> tuple[Rows, NDArray[np.uint64]]:
        """The keys in order: searching for sorted keys makes better use of the CPU cache."""
        keys = self._imports.keys[self.rows]
        order = keys.argsort()
        return order, keys[order]

    def _match(self, exports: SymbolTable) -> tuple[Rows, Rows, "Unbound"] | None:
        order, keys = self._sorted_keys
        places, export_rows = exports.join(keys)
        if not len(places):
            return None
        by_row = order[places].argsort(kind="stable")
        positions, export_rows = order[places][by_row], export_rows[by_row]
        chosen = self._choose(self._imports, self.rows[positions], exports, export_rows)
        if not len(chosen):
            return None
        left = np.ones(len(self.rows), np.bool_)
        left[positions[chosen]] = False
        rest = Unbound(self._imports, self.rows[left], self._choose)
        return self.rows[positions[chosen]], export_rows[chosen], rest
