"""The state of some folders before a fix, with the files needed to restore it.

What the plan is known to change is copied, since installers write into some files in place. Every
other file gets a hard link where that is cheap, in case an installer does more than it said.
"""

import hashlib
import os
import re
import shutil
import stat
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple, Self

from symgraph.commands.fix.applying.saved import cannot_save, read_json, write_json
from symgraph.model.errors import SymgraphError

SMALL_BYTES = 1 << 20
_SPARE_BYTES = 10 << 20
_CODE = re.compile(r"\.(?:a|dll|dylib|so(?:\.[\d.]+)?)$")


class FileState(NamedTuple):
    """What is at one path."""

    mode: int
    size: int
    mtime: int
    link: str
    inode: int
    user: int
    group: int

    @property
    def is_folder(self) -> bool:
        return stat.S_ISDIR(self.mode)

    @property
    def is_file(self) -> bool:
        return stat.S_ISREG(self.mode)


def entry_at(path: str) -> FileState | None:
    try:
        status = os.lstat(path)
        link = os.readlink(path) if stat.S_ISLNK(status.st_mode) else ""
    except (FileNotFoundError, NotADirectoryError):
        return None
    is_file = stat.S_ISREG(status.st_mode)
    size, mtime, inode = (
        (status.st_size, status.st_mtime_ns, status.st_ino) if is_file else (0,) * 3
    )
    return FileState(status.st_mode, size, mtime, link, inode, status.st_uid, status.st_gid)


def looks_same(one: FileState | None, other: FileState | None) -> bool:
    """Whether mode, size, time and link are equal, as for a file and its restored copy."""
    return (one and one[:4]) == (other and other[:4])


def content_mark(path: str, stored: str | None = None) -> str:
    """A hash of the file that is at `path`, or will be. For a large file only the size counts."""
    entry = entry_at(stored or path)
    is_small = entry and entry.is_file and entry.size <= SMALL_BYTES
    content = (
        Path(stored or path).read_bytes()
        if is_small
        else ascii(entry and (entry.size, entry.link)).encode()
    )
    return hashlib.sha256(os.fsencode(path) + content).hexdigest()[:32]


@dataclass(frozen=True, kw_only=True)
class Extent:
    """What a fix could touch. All paths are real."""

    roots: Collection[str]
    """Folders and files, which need not exist."""
    skipped: Collection[str]
    """Folders inside `roots` that are not part of the environment."""
    planned: Collection[str]
    """The files that the plan removes or writes."""
    expected: Collection[str]
    """The `content_mark` of each file that it writes."""
    of_others: Collection[str]
    """The files of packages that the plan does not change."""
    names: Collection[str]
    """The packages that it changes."""

    def entries(self) -> dict[str, FileState]:
        found, paths = {}, list(self.roots)
        while paths:
            path = paths.pop()
            if path not in found and path not in self.skipped and (entry := entry_at(path)):
                found[path] = entry
                if entry.is_folder and os.access(path, os.R_OK | os.X_OK):
                    paths += (os.path.join(path, name) for name in os.listdir(path))
        return found


@dataclass
class Snapshot:
    folder: Path
    extent: Extent
    before: dict[str, FileState]
    after: dict[str, FileState | None] = field(default_factory=dict)
    """Once the fix has finished: each path that it changed. Only those are then kept."""

    @classmethod
    def take(cls, folder: Path, extent: Extent, runs_scripts: bool) -> Self:
        """With `runs_scripts`, a package has a script of its own, which may edit any data file."""
        snapshot = cls(folder, extent, extent.entries())
        files = {path: entry for path, entry in snapshot.before.items() if entry.is_file}
        changed_folders = set(map(os.path.dirname, extent.planned))

        def must_copy(path: str) -> bool:
            if path.endswith(".pyc"):
                return (
                    path in extent.planned
                    or os.path.dirname(os.path.dirname(path)) in changed_folders
                )
            if path in extent.planned or (runs_scripts and not _CODE.search(path)):
                return True
            is_near = not changed_folders.isdisjoint(map(str, Path(path).parents[:2]))
            return path not in extent.of_others and (files[path].size <= SMALL_BYTES or is_near)

        copied = set(filter(must_copy, files))
        require_room(folder, sum(files[path].size for path in copied))
        try:
            for path in copied:
                if path in extent.planned or os.access(path, os.R_OK):
                    shutil.copy2(path, snapshot.kept(path))
            for path in files.keys() - copied if _links_are_cheap(folder) else ():
                with suppress(OSError):  # it is on another disk, or is another user's
                    os.link(path, snapshot.kept(path))
            snapshot.write()
        except OSError as error:
            raise cannot_save(f"{error.filename}: {error.strerror}") from error
        return snapshot

    @classmethod
    def read(cls, folder: Path) -> Self:
        path = folder / "snapshot.json"
        stored = read_json(path)
        try:
            return cls(
                folder,
                Extent(**{name: set(paths) for name, paths in stored["extent"].items()}),
                {name: FileState(*entry) for name, entry in stored["before"].items()},
                {name: entry and FileState(*entry) for name, entry in stored["after"].items()},
            )
        except (LookupError, TypeError, AttributeError) as error:
            raise SymgraphError(f"{path}: is damaged, so this fix cannot be undone") from error

    def write(self) -> None:
        extent = {name: sorted(paths) for name, paths in vars(self.extent).items()}
        stored = {"extent": extent, "before": self.before, "after": self.after}
        write_json(self.folder / "snapshot.json", stored)

    def kept(self, path: str) -> Path:
        return self.folder / "files" / hashlib.sha256(os.fsencode(path)).hexdigest()[:32]

    def differences(self) -> dict[str, FileState | None]:
        """What is now at each path that has changed."""
        now = self.extent.entries()
        paths = (p for p in now.keys() | self.before.keys() if now.get(p) != self.before.get(p))
        return {path: now.get(path) for path in paths}

    def unsaved(self, paths: Iterable[str]) -> Iterator[str]:
        """The `paths` that were files and cannot be restored."""
        for path in paths:
            if (old := self.before.get(path)) and old.is_file:
                kept = entry_at(str(self.kept(path)))
                is_rewritten = kept and kept.inode == old.inode and kept.mtime != old.mtime
                if kept is None or kept.size != old.size or is_rewritten:
                    yield path

    def drop_unchanged(self) -> None:
        self.before = {path: entry for path, entry in self.before.items() if path in self.after}
        planned = self.after.keys() & self.extent.planned
        self.extent = replace(self.extent, roots=(), skipped=(), planned=planned, of_others=())
        with suppress(OSError):  # what stays only takes room
            self.write()
            for path in {*(self.folder / "files").iterdir()} - {*map(self.kept, self.before)}:
                path.unlink()


def require_room(folder: str | Path, size: int) -> None:
    free = shutil.disk_usage(folder).free
    if free < size + _SPARE_BYTES:
        needed = (size + _SPARE_BYTES) / 1e6
        raise SymgraphError(
            f"{folder}: has {free / 1e6:,.0f} MB free, and the fix needs {needed:,.0f} MB there. "
            "Nothing was changed"
        )


def _links_are_cheap(folder: Path) -> bool:
    """In a container, a link to a file of the image copies that file."""
    device = os.stat(folder).st_dev
    with suppress(OSError):
        mounts = Path("/proc/self/mountinfo").read_bytes().splitlines()
        number = f" {os.major(device)}:{os.minor(device)} ".encode()
        return not any(number in line and b" - overlay " in line for line in mounts)
    return True
