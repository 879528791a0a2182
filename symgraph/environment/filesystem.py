"""The disk as the simulated process sees it.

Every path that symgraph passes around is a path on this machine. With a sysroot, an absolute path
that a scanned file or the host's set-up names goes through `locate` first, and links inside the
sysroot are followed as if it were the root.
"""

import errno
import os
from collections.abc import Iterable, Mapping
from operator import attrgetter

_MAX_LINKS = 40


def is_under(path: str, folder: str) -> bool:
    """Whether `path` is `folder` or lies in it. Both are normalised."""
    return path == folder or path.startswith(folder.rstrip(os.sep) + os.sep)


class FileSystem:
    """Read-only, and remembers what it saw: a scan takes the disk to be still."""

    def __init__(self, sysroot: str | None = None, mounts: Iterable[str] = ()) -> None:
        """`mounts` are the folders that keep their own paths in spite of the sysroot."""
        self.sysroot = os.path.realpath(sysroot) if sysroot else None
        self._mounts = [path for mount in mounts for path in (mount, os.path.realpath(mount))]
        self._real: dict[str, str | int] = {}
        self._listings: dict[str, Mapping[str, os.DirEntry[str]]] = {}

    def locate(self, path: str) -> str:
        """Where a path that the simulated machine names lies on this one."""
        if self.sysroot is None or not path.startswith("/"):
            return path
        normal = os.path.normpath(path)
        if any(is_under(normal, folder) for folder in (self.sysroot, *self._mounts)):
            return path
        return self.sysroot + path

    def resolve(self, path: str) -> str | int:
        """The real path of an existing file, or the errno with which opening it would fail."""
        return self._real.get(path) or self._resolve(
            path if os.path.isabs(path) else os.path.join(os.getcwd(), path)
        )

    def real(self, path: str) -> str | None:
        """The real path, if there is such a file."""
        resolved = self.resolve(path)
        return resolved if isinstance(resolved, str) else None

    def is_dir(self, path: str) -> bool:
        real = self.real(path)
        return real is not None and os.path.isdir(real)

    def is_file(self, path: str) -> bool:
        """Whether it is a regular file, and so safe to read."""
        real = self.real(path)
        return real is not None and os.path.isfile(real)

    def size(self, path: str) -> int:
        return os.path.getsize(self.real(path) or path)

    def entries(self, folder: str) -> Mapping[str, os.DirEntry[str]]:
        """A folder's entries in order of name. Empty if it is missing or closed to us."""
        if folder not in self._listings:
            real = self.real(folder)
            try:
                found = sorted(os.scandir(real), key=attrgetter("name")) if real else []
            except OSError:
                found = []
            self._listings[folder] = {entry.name: entry for entry in found}
        return self._listings[folder]

    def read_bytes(self, path: str) -> bytes:
        """A regular file's contents. Raises OSError for anything else, so a FIFO never blocks."""
        real = self.real(path)
        if real is None or not os.path.isfile(real):
            raise FileNotFoundError(errno.ENOENT, "No such regular file", path)
        with open(real, "rb", buffering=0) as file:
            return file.readall()

    def read_text(self, path: str) -> str:
        return self.read_bytes(path).decode("utf-8-sig", "surrogateescape")

    def text_or_nothing(self, path: str) -> str:
        """For a file of settings, which the real program passes over if it cannot read it."""
        try:
            return self.read_text(path)
        except OSError:
            return ""

    def _resolve(self, path: str, links: int = 0) -> str | int:
        unknown = []
        while path not in self._real and (parts := os.path.split(path))[0] != path:
            unknown.append((path, parts[1]))
            path = parts[0]
        real = self._real.get(path, path)
        for path, name in reversed(unknown):
            real = self._step(real, name, links) if isinstance(real, str) else real
            self._real[path] = real
        return real

    def _step(self, folder: str, name: str, links: int) -> str | int:
        """Resolve one name in a real folder."""
        if name in ("", os.curdir):
            return folder
        if name == os.pardir:
            return folder if folder == self.sysroot else os.path.dirname(folder)
        entry = self._listings.get(folder, {}).get(name)
        if entry and not entry.is_symlink():
            return entry.path
        path = os.path.join(folder, name)
        try:
            target = os.readlink(path)
        except OSError as error:
            missing = error.errno != errno.EINVAL and not os.path.lexists(path)
            return (error.errno or errno.ENOENT) if missing else path
        except ValueError:  # a NUL in the name
            return errno.ENOENT
        if links >= _MAX_LINKS:
            return errno.ELOOP
        if self.sysroot and is_under(folder, self.sysroot):
            target = self.locate(target)
        return self._resolve(os.path.join(folder, target), links + 1)
