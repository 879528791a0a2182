"""An image's layers, stacked into one disk. Its folders exist only in memory."""

import errno
import os
import posixpath
import tarfile
from collections.abc import Iterable
from pathlib import PurePosixPath
from typing import IO, NamedTuple

from symgraph.environment.archives.refusal import RefusedError
from symgraph.environment.filesystem import DirEntry, FileSystem
from symgraph.environment.images.image import FolderEntry
from symgraph.environment.images.storage import Storage, inside_path

_WHITEOUT, _OPAQUE = ".wh.", ".wh..wh..opq"
_MAX_LINKS = 40


class Member(NamedTuple):
    path: str
    kind: str
    """A `FolderEntry.kind`, or `hard link`."""
    source: str = ""
    """Where a file or a link is stored, or the path of a hard link's original."""


Layer = list[Member]


def store_member(member: tarfile.TarInfo, source: IO[bytes] | None, storage: Storage) -> Member:
    storage.count(1, max(member.size, 0) + len(member.name) + len(member.linkname))
    path = inside_path(member.name)
    if member.issym():
        return Member(path, "link", storage.add_link(member.linkname))
    if member.islnk():
        return Member(path, "hard link", inside_path(member.linkname))
    if source:
        return Member(path, "file", storage.add_file(source, bool(member.mode & 0o111)))
    return Member(path, "folder" if member.isdir() else "other")


class Layers(FileSystem):
    """The disk that a container starts with. Devices and pipes are left out."""

    def __init__(self, layers: Iterable[Layer], storage: Storage) -> None:
        super().__init__("/")
        self._storage = storage
        self._folders: dict[str, dict[str, Member]] = {"/": {}}
        for layer in layers:
            self._replace_links_by_folders(layer)
            # A whiteout hides only files of lower layers, so apply whiteouts first.
            for member in sorted(layer, key=lambda member: not _is_whiteout(member)):
                storage.count(0, len(member.path))  # one layer may be listed many times
                self._apply(member)

    def stored_at(self, path: str) -> str:
        if path in self._folders:
            return self._storage.folder  # any folder will do: only its type is ever read
        folder, name = posixpath.split(path)
        if member := self._folders.get(folder, {}).get(name):
            return member.source
        code = errno.ENOENT if folder in self._folders else errno.ENOTDIR
        raise OSError(code, os.strerror(code), path)

    def list_folder(self, folder: str) -> Iterable[DirEntry]:
        members = self._folders.get(folder, {}).items()
        return [
            FolderEntry(name, posixpath.join(folder, name), each.kind) for name, each in members
        ]

    def fingerprint(self, path: str) -> None:
        """The files are gone after this command, so caching them would only evict others."""

    def _replace_links_by_folders(self, layer: Layer) -> None:
        """Do this before whiteouts, or they would remove files in the old link's target."""
        whiteouts = [member.path for member in layer if _is_whiteout(member)]
        folders = {member.path for member in layer if member.kind == "folder"}
        folders.update(posixpath.dirname(path) for path in whiteouts if path.endswith(_OPAQUE))
        holders = {str(folder) for path in whiteouts for folder in PurePosixPath(path).parents}
        for path in sorted(folders & holders):
            self._apply(Member(path, "folder"))

    def _apply(self, member: Member) -> None:
        parent, name = posixpath.split(member.path)
        if not name:
            return
        folder = self._make_folder(parent)
        if member.kind == "hard link":
            member = self._original_of(member)
        if name == _OPAQUE:
            for each in list(self._folders[folder]):
                self._remove(folder, each)
        elif name.startswith(_WHITEOUT) or member.kind == "other":
            self._remove(folder, name.removeprefix(_WHITEOUT))
        elif member.kind != "folder" or posixpath.join(folder, name) not in self._folders:
            self._put(folder, name, member)

    def _original_of(self, link: Member) -> Member:
        parent, name = posixpath.split(link.source)
        original = self._folders[self._make_folder(parent)].get(name)
        if original is None or original.kind == "folder":
            raise RefusedError(f"has a hard link to no file: {link.path} -> {link.source}")
        return original

    def _make_folder(self, path: str) -> str:
        """Create the folder and return its real path. Links are followed inside the image."""
        if path in self._folders:
            return path
        folder, pending, links = "/", path.split("/")[::-1], 0
        while pending:
            name = pending.pop()
            member = self._folders[folder].get(name)
            if member and member.kind == "link":
                if (links := links + 1) > _MAX_LINKS:
                    raise RefusedError(f"has a loop of links: {path}")
                target = os.readlink(member.source)
                folder = "/" if target.startswith("/") else folder
                pending += target.split("/")[::-1]
            elif name == "..":
                folder = posixpath.dirname(folder)
            elif name not in ("", "."):
                inner = inside_path(posixpath.join(folder, name))
                if inner not in self._folders:
                    self._storage.count(1, len(inner))
                    self._put(folder, name, Member(inner, "folder"))
                folder = inner
        return folder

    def _put(self, folder: str, name: str, member: Member) -> None:
        self._remove(folder, name)
        self._folders[folder][name] = member
        if member.kind == "folder":
            self._folders[posixpath.join(folder, name)] = {}

    def _remove(self, folder: str, name: str) -> None:
        pending = [posixpath.join(folder, name)] if self._folders[folder].pop(name, None) else []
        while pending:
            path = pending.pop()
            pending += (posixpath.join(path, each) for each in self._folders.pop(path, ()))


def _is_whiteout(member: Member) -> bool:
    return posixpath.basename(member.path).startswith(_WHITEOUT)
