"""The record of one start-up or dlopen, from which its scopes and bindings follow."""

from dataclasses import dataclass
from functools import cached_property

from symgraph.loader.glibc.order import Links, relocation_order, search_list
from symgraph.loader.image import Image, Link


@dataclass(frozen=True, eq=False, kw_only=True)
class Load:
    """Most loads succeed and are never asked about, so all else is worked out on demand."""

    root: Image
    links: Links
    """The images that it mapped."""
    earlier: Links
    """At least those that were there before."""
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

    def defers_calls(self, image: Image) -> bool:
        """Whether the functions that `image` calls are looked up only when it calls them."""
        return self.lazy and "NOW" not in image.binary.elf.flags
