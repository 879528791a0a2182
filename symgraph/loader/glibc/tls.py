"""The static thread-local area.

It is laid out once, at start-up, with a small surplus. A library loaded later takes from that
surplus if some code reaches its thread-local block by a fixed offset from the thread pointer.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace

from symgraph.loader.glibc.host import GlibcHost
from symgraph.loader.image import Image

_SURPLUS = 1664
_OPTIONAL = 512
"""The part of the surplus that TLS descriptors may use. They also work without it."""
_NAMESPACES = 4
_PER_NAMESPACE = 288
_RSEQ_AREA = 32


@dataclass(frozen=True, kw_only=True)
class StaticTls:
    below_pointer: bool
    """Whether blocks grow down from the thread pointer, as on x86."""
    used: int
    limit: int
    alignment: int
    optional: int
    from_start: frozenset[Image]
    users: tuple[Image, ...] = ()

    def taking(self, image: Image, optional: bool = False) -> "StaticTls | None":
        """A copy with the TLS block of `image` added, or None if the block does not fit."""
        size, alignment = _block(image)
        if not size or image in self.from_start or image in self.users:
            return self
        used = _end(self.used, size, alignment, self.below_pointer)
        left = self.optional - (used - self.used if optional else 0)
        if used > self.limit or alignment > self.alignment or left < 0:
            return None
        return replace(self, used=used, optional=left, users=(*self.users, image))


def lay_out(images: Iterable[Image], host: GlibcHost) -> StaticTls:
    """The area of a process that starts with `images`."""
    header = host.architecture.thread_header
    below = header is None
    holders = [image for image in images if image.binary.elf.tls_size]
    used, gap = header or 0, range(0)
    for size, alignment in map(_block, holders):
        # The widest gap that alignment has left so far is used again.
        if (end := _end(gap.start, size, alignment, below)) <= gap.stop:
            gap = range(end, gap.stop)
            continue
        end = _end(used, size, alignment, below)
        if end - size - used > gap.stop - gap.start:
            gap = range(used, end - size)
        used = end
    if host.version >= (2, 41):
        used = _end(used, _RSEQ_AREA, _RSEQ_AREA, below)
    surplus, optional = _surplus(host)
    least = 64 if below else 32 if host.version >= (2, 35) else 16
    alignment = max([least, *(_block(image)[1] for image in holders)])
    return StaticTls(
        below_pointer=below,
        used=used,
        limit=_round_up(used + surplus, alignment if below else least),
        alignment=alignment,
        optional=optional,
        from_start=frozenset(holders),
    )


def _surplus(host: GlibcHost) -> tuple[int, int]:
    """The spare bytes, and how many of them descriptors may take."""
    if not host.rations_static_tls:
        return _SURPLUS, 2 * _SURPLUS
    optional = host.tunable("glibc.rtld.optional_static_tls", _OPTIONAL)
    namespaces = host.tunable("glibc.rtld.nns", _NAMESPACES)
    more_namespaces = namespaces - _NAMESPACES if 1 <= namespaces <= 16 else 0
    return _SURPLUS + optional - _OPTIONAL + more_namespaces * _PER_NAMESPACE, optional


def _block(image: Image) -> tuple[int, int]:
    return image.binary.elf.tls_size, image.binary.elf.tls_alignment or 1


def _end(start: int, size: int, alignment: int, below_pointer: bool) -> int:
    """The end of a block placed after `start`, as a distance from the thread pointer."""
    return (
        _round_up(start + size, alignment) if below_pointer else _round_up(start, alignment) + size
    )


def _round_up(value: int, step: int) -> int:
    return -(-value // step) * step
