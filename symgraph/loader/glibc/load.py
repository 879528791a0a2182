"""The record of one start-up or dlopen, from which its scopes and bindings follow."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from symgraph.binary.symbols import Rows
from symgraph.loader.glibc.order import relocation_order, search_list
from symgraph.loader.image import Image, Link, Links

_MIN_IMAGES_FOR_INDEX = 500
"""From this many images, an index is cheaper than searching every image for every other."""


@dataclass(frozen=True, eq=False, kw_only=True)
class GlibcLoad:
    """Most loads succeed and are never examined, so scopes and orders are computed lazily."""

    root: Image
    links: Links
    """The images that this load mapped."""
    earlier: Links
    """The images that were loaded before. Later ones may be here too."""
    global_scope: tuple[Image, ...]
    version: tuple[int, ...]
    starting: bool = False
    lazy: bool = False
    deepbind: bool = False

    @cached_property
    def local_scope(self) -> tuple[Image, ...]:
        """The root and all that it needs."""
        return (
            self.global_scope if self.starting else tuple(search_list([self.root], self.links_of))
        )

    @cached_property
    def relocation_order(self) -> list[Image]:
        return relocation_order(self.root, self.links, self.version, self.starting)

    def links_of(self, image: Image) -> tuple[Link, ...]:
        return self.links[image] if image in self.links else self.earlier[image]

    def scope(
        self, image: Image, global_scope: tuple[Image, ...] | None = None
    ) -> tuple[Image, ...]:
        """Where `image` looks for symbols: at this load, or with a later global scope."""
        shared = global_scope or self.global_scope
        if self.deepbind:
            return tuple(dict.fromkeys(self.local_scope + shared))
        first = (image,) if "SYMBOLIC" in image.binary.elf.flags else ()
        return tuple(dict.fromkeys(first + shared + self.local_scope))

    def providers(self, image: Image) -> tuple[Image, ...]:
        """The scope of `image`. In a huge load, images that export nothing for it are left out."""
        scope = self.scope(image)
        if len(self.local_scope) < _MIN_IMAGES_FOR_INDEX:
            return scope
        keys, owners = self._index
        wanted = image.binary.imports.keys
        spans = zip(keys.searchsorted(wanted), keys.searchsorted(wanted, "right"), strict=True)
        useful = {self.local_scope[owner] for start, end in spans for owner in owners[start:end]}
        useful.update(() if self.starting else self.global_scope)
        return tuple(filter(useful.__contains__, scope))

    def defers_calls(self, image: Image) -> bool:
        """Whether the functions that `image` calls are looked up only when it calls them."""
        return self.lazy and "NOW" not in image.binary.elf.flags

    @cached_property
    def _index(self) -> tuple[NDArray[np.uint64], Rows]:
        """Every key that the local scope exports, sorted, and the position of its image."""
        columns = [image.binary.exports.keys for image in self.local_scope]
        keys = np.concatenate(columns)
        order = np.argsort(keys)
        return keys[order], np.arange(len(columns)).repeat(list(map(len, columns)))[order]
