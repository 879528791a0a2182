"""The two orders of a load: in which images are searched, and in which they are relocated.

Relocation goes from dependencies to dependents. Where that leaves a choice, the choice decides
which error is reported and which unique symbol wins, so both of glibc's sorts are followed exactly.
"""

from collections import deque
from collections.abc import Callable, Iterable, Mapping, Sequence

from symgraph.binary.record import Need
from symgraph.loader.image import Image, Link, Links

_MAX_MOVES = 20_000
"""The older sort is cubic. Past this, the newer one is used instead."""


def search_list(roots: Iterable[Image], links_of: Callable[[Image], Iterable[Link]]) -> list[Image]:
    """Breadth first, except that a filter's targets go just before it."""
    pending, required = deque(roots), Need.REQUIRED
    queued, expanded = set(pending), set()
    order: dict[Image, None] = {}
    while pending:
        image, targets = pending.popleft(), []
        if image not in expanded:
            expanded.add(image)
            for link in links_of(image):
                needed = link.image
                if needed is None or needed in expanded:
                    continue
                if link.dependency.need is not required:
                    targets.append(needed)
                elif needed not in queued:
                    queued.add(needed)
                    pending.append(needed)
        if targets:
            pending.extendleft([image, *reversed(targets)])
        else:
            order[image] = None
    return list(order)


def relocation_order(
    root: Image, links: Links, version: tuple[int, ...], starting: bool
) -> list[Image]:
    """The images that one load maps, which are the keys of `links`, in order of relocation."""
    needs = {
        image: [link.image for link in links[image] if link.image and link.image in links]
        for image in links
    }
    others = [image for image in links if image is not root]
    if version < (2, 27) and not starting and (order := _by_moving(list(links), needs, root)):
        return order
    order = (_by_moving(others, needs) if version < (2, 35) else None) or _depth_first(
        others, needs
    )
    return [*order, root] if root in links else order


def _depth_first(images: list[Image], needs: Mapping[Image, Sequence[Image]]) -> list[Image]:
    """From 2.35: post-order, starting from the end of the list."""
    order, unvisited = [], set(images)
    stack: list[tuple[Image | None, Iterable[Image]]] = [(None, reversed(images))]
    while stack:
        image, rest = stack[-1]
        following = next((other for other in rest if other in unvisited), None)
        if following:
            unvisited.remove(following)
            stack.append((following, iter(needs[following])))
            continue
        stack.pop()
        if image:
            order.append(image)
    return order


def _by_moving(
    images: list[Image], needs: Mapping[Image, Sequence[Image]], root: Image | None = None
) -> list[Image] | None:
    """Before 2.35: move each image after the last one that needs it, until a cycle is found."""
    images, count = list(images), len(images)
    needed_by: dict[Image, set[Image]] = {image: {root} if root else set() for image in needs}
    for image in images:
        for needed in needs[image]:
            needed_by[needed].add(image)
    position, visits = 0, dict.fromkeys(images, 0)
    for _ in range(_MAX_MOVES):
        if position >= count:
            return images[::-1]
        image = images[position]
        visits[image] += 1
        later = range(count - 1, position, -1)
        last = next((index for index in later if images[index] in needed_by[image]), None)
        if last is not None:
            images.insert(last, images.pop(position))
        if last is None or visits[images[position]] > count - position:
            position, visits = position + 1, dict.fromkeys(images, 0)
    return None
