"""A prefix as it would be with more installed in it, though nothing is written there."""

import errno
import os
from collections.abc import Container, Iterable

from symgraph.environment.filesystem import FileSystem, is_under


class Overlay(FileSystem):
    """Two folders seen as one, from either side. A folder's listing stays that of its own side."""

    def __init__(
        self,
        upper: str,
        lower: str,
        removed: Container[str],
        sysroot: str | None,
        mounts: Iterable[str],
    ) -> None:
        """`removed` are the files of `lower` that the installation would take away."""
        super().__init__(sysroot, mounts)
        self._upper, self._lower, self._removed = upper, lower, removed

    def _step(self, folder: str, name: str, links: int) -> str | int:
        side = next((top for top in (self._upper, self._lower) if is_under(folder, top)), None)
        if side is None or name in ("", os.curdir, os.pardir):
            return super()._step(folder, name, links)
        above, below = (top + folder.removeprefix(side) for top in (self._upper, self._lower))
        new, old = os.path.join(above, name), os.path.join(below, name)
        if os.path.lexists(new) and not (side == self._lower and os.path.isdir(old)):
            return super()._step(above, name, links)
        return errno.ENOENT if old in self._removed else super()._step(below, name, links)
