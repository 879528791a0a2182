"""Another machine's disk, seen from inside: every path is the one that its own programs use."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from symgraph.environment.filesystem import DirEntry, FileSystem
from symgraph.model.finding import Unchecked

DEFAULT_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
SYSTEM_COMMANDS = ("/bin", "/sbin", "/usr/bin", "/usr/sbin")
_SIGNS_OF_A_SYSTEM = ("etc/os-release", "usr/lib/os-release", "etc/passwd")


class FolderEntry(NamedTuple):
    """A folder's entry. `FileSystem` follows links itself, so this one never does."""

    name: str
    path: str
    kind: str
    """`file`, `folder`, `link` or `other`."""

    def is_dir(self, *, follow_symlinks: bool = True) -> bool:
        return self.kind == "folder"

    def is_file(self, *, follow_symlinks: bool = True) -> bool:
        return self.kind == "file"

    def is_symlink(self) -> bool:
        return self.kind == "link"


class RootFolder(FileSystem):
    """As after `chroot`. Neither a link nor `..` can lead out of it."""

    def __init__(self, folder: str) -> None:
        super().__init__(os.sep)
        # Not the real path: that of a container's /proc/PID/root is this machine's own root.
        self._folder = os.path.abspath(folder).rstrip(os.sep)

    def stored_at(self, path: str) -> str:
        return self._folder + path

    def list_folder(self, folder: str) -> Iterable[DirEntry]:
        found = os.scandir(self.stored_at(folder))
        return [
            FolderEntry(each.name, os.path.join(folder, each.name), _kind(each)) for each in found
        ]


def _kind(entry: DirEntry) -> str:
    if entry.is_symlink():
        return "link"
    return "folder" if entry.is_dir() else "file" if entry.is_file() else "other"


class FailedStart(NamedTuple):
    """A program of the image's command that the kernel will not start."""

    path: str
    reason: str
    """Completes "The file ..."."""
    may_be_mounted: bool = False


@dataclass(frozen=True)
class ContainerImage:
    """A disk, and how its container starts. A root folder has only the disk."""

    filesystem: FileSystem
    settings: Mapping[str, str] = field(default_factory=dict)
    """What the Dockerfile sets with ENV."""
    command: tuple[str, ...] = ()
    working_folder: str = "/"
    programs: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    """The programs that the command starts, each with its environment variables."""
    failed_starts: tuple[FailedStart, ...] = ()
    has_known_program: bool = False
    """True if the command starts a program other than a system tool. If not, any may be meant."""
    unchecked: tuple[Unchecked, ...] = ()

    @cached_property
    def variables(self) -> dict[str, str]:
        variables = {"PATH": DEFAULT_PATH, "HOME": "/root", **self.settings}
        if entries := variables.get("PYTHONPATH"):
            variables["PYTHONPATH"] = ":".join(map(self.absolute, entries.split(":")))
        if entries := variables.get("LD_LIBRARY_PATH"):
            folders = (e if e[:1] in "/$" else self.absolute(e) for e in entries.split(":"))
            variables["LD_LIBRARY_PATH"] = ":".join(folders)
        return variables

    def absolute(self, path: str) -> str:
        return os.path.normpath(os.path.join(self.working_folder, path))

    def which(self, name: str) -> str | None:
        """The file that a command's name starts."""
        folders = [""] if "/" in name else self.variables["PATH"].split(":")
        paths = (self.absolute(os.path.join(folder, name)) for folder in folders)
        return next(filter(self.filesystem.is_file, paths), None)


def root_holding(path: str) -> str | None:
    """The nearest root folder of another system that `path` is, or lies in."""
    disk = FileSystem()
    parent, name = os.path.split(os.path.abspath(path))
    # A link inside a root may lead to this machine's files, so try the typed path first.
    for folder in (os.path.join(parent, name), disk.real(path) or os.sep):
        while (above := os.path.dirname(folder)) != folder:
            if _is_root(folder, disk) and not os.path.samefile(folder, os.sep):
                return folder
            folder = above
    return None


def _is_root(folder: str, disk: FileSystem) -> bool:
    """Require both a loader and a system file: a sysroot or a dotfiles folder may have just one."""
    if not disk.is_dir(os.path.join(folder, "etc")):
        return False
    inside = RootFolder(folder)
    libraries = (name for lib in ("/lib", "/lib64", "/usr/lib") for name in inside.entries(lib))
    return any(inside.is_file(f"/{sign}") for sign in _SIGNS_OF_A_SYSTEM) and any(
        name.startswith("ld-") or name.endswith(("-linux-gnu", "-linux-gnueabihf"))
        for name in libraries
    )
