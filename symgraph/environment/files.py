"""Native files by path: each is read once, however many links lead to it."""

import errno
import os
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from symgraph.binary.record import Binary, Content
from symgraph.binary.store import Store
from symgraph.environment.filesystem import FileSystem


@dataclass(frozen=True, eq=False)
class NativeFile:
    """One inode. Two paths name the same file if they give the same object."""

    path: str
    """Its real path: of hard links, the first one met."""
    content: Content

    @property
    def binary(self) -> Binary | None:
        return self.content if isinstance(self.content, Binary) else None


class Files:
    """Opens paths as a loader would, and gives what the files say."""

    def __init__(self, filesystem: FileSystem, store: Store) -> None:
        self.filesystem = filesystem
        self._store = store
        self._by_path: dict[str, NativeFile | int] = {}
        self._by_inode: dict[tuple[int, int], NativeFile] = {}

    def open(self, path: str) -> NativeFile | int:
        """The file at `path`, or the errno with which opening it fails."""
        if path not in self._by_path:
            self.read_all([path])
        return self._by_path[path]

    def binary(self, path: str) -> Binary | None:
        """What the file at `path` says, if it is a sound binary."""
        file = self.open(path)
        return file.binary if isinstance(file, NativeFile) else None

    def read_all(
        self, paths: Iterable[str], progress: Callable[[int, int], None] | None = None
    ) -> None:
        """Read many files at once, which is faster than opening each in turn."""
        inodes: dict[str, tuple[int, int]] = {}
        unread: dict[tuple[int, int], tuple[str, os.stat_result]] = {}
        for path in paths:
            found = self._stat(path)
            if isinstance(found, int):
                self._by_path[path] = found
                continue
            inode = inodes[path] = (found[1].st_dev, found[1].st_ino)
            if inode not in self._by_inode:
                unread.setdefault(inode, found)
        contents = self._store.read(dict(unread.values()), progress) if unread else {}
        for inode, (real, _) in unread.items():
            self._by_inode[inode] = NativeFile(real, contents[real])
        self._by_path.update((path, self._by_inode[inode]) for path, inode in inodes.items())

    def _stat(self, path: str) -> tuple[str, os.stat_result] | int:
        real = self.filesystem.resolve(path)
        if isinstance(real, int):
            return real
        try:
            return real, os.stat(real)
        except OSError as error:
            return error.errno or errno.ENOENT
