"""Finds the files under a folder that a loader might be given."""

import os
import re
from dataclasses import dataclass, field

from symgraph.binary import magic
from symgraph.environment.filesystem import FileSystem, is_under
from symgraph.environment.names import is_library_name, may_be_native
from symgraph.environment.prefix import is_managed_prefix
from symgraph.model.finding import Unchecked

_NO_BINARIES = {"__pycache__", ".git"}
# Thousands of small files with no suffix, which would each be opened.
_DATA_FOLDERS = tuple(os.path.join("", "share", name) for name in ("man", "terminfo", "zoneinfo"))
_CONDA_BASE_FOLDERS = {"pkgs", "envs", "conda-bld"}
_KERNEL_FOLDERS = {"/proc", "/sys", "/dev"}
_SITE_FOLDERS = ("site-packages", "dist-packages")
_RECORD = re.compile(r"\.(?:dist|egg)-info(?:/|$)")


@dataclass
class FoundFiles:
    files: list[str] = field(default_factory=list)
    links: list[str] = field(default_factory=list)
    """Symbolic links, broken ones included."""
    site_folders: list[str] = field(default_factory=list)
    """The folders that hold Python distributions."""
    unchecked: list[Unchecked] = field(default_factory=list)
    has_python: bool = False
    """Whether there is any Python source."""


def walk(root: str, filesystem: FileSystem) -> FoundFiles:
    """Every file that has a library's name or a binary's first bytes, in a stable order."""
    if not filesystem.is_dir(root):
        is_native = is_library_name(root) or _leads_to_binary(root, filesystem)
        return FoundFiles([root] if is_native else [])
    listing = FoundFiles()
    pending, followed = [root], [root]
    while pending:
        folder = pending.pop()
        entries = filesystem.entries(folder)
        if not entries and not filesystem.can_access(folder, os.R_OK | os.X_OK):
            listing.unchecked.append(Unchecked(folder, "cannot be listed: Permission denied"))
        if _RECORD.search("/".join(entries)):
            listing.site_folders.append(folder)
        listing.has_python = listing.has_python or any(name.endswith(".py") for name in entries)
        inner, start = [], os.path.join(folder, "")
        for name, entry in entries.items():
            if entry.is_file(follow_symlinks=False):
                if may_be_native(name) and _looks_native(start + name, filesystem):
                    listing.files.append(start + name)
            elif entry.is_symlink():
                inner += _follow(start + name, followed, filesystem, listing)
            elif entry.is_dir():
                inner += [start + name] if _should_enter(start + name, filesystem, listing) else []
            elif is_library_name(name):
                listing.unchecked.append(Unchecked(start + name, "is a pipe, socket or device"))
        pending += reversed(inner)
    return listing


def _should_enter(folder: str, filesystem: FileSystem, listing: FoundFiles) -> bool:
    """Whether a folder is part of what is being scanned."""
    parent, name = os.path.split(folder)
    if name in _NO_BINARIES or folder.endswith(_DATA_FOLDERS) or folder in _KERNEL_FOLDERS:
        return False
    if name in _CONDA_BASE_FOLDERS and "conda-meta" in filesystem.entries(parent):
        return False
    # A toolchain's sysroot holds another machine's libraries, which only the linker uses.
    if name.endswith(("sysroot", "sys-root", ".sdk")) and "usr" in filesystem.entries(folder):
        return False
    if is_managed_prefix(folder, filesystem):
        listing.unchecked.append(Unchecked(folder, "is another environment: scan it by itself"))
        return False
    return True


def _follow(
    link: str, followed: list[str], filesystem: FileSystem, listing: FoundFiles
) -> list[str]:
    """Add a link to a file to `listing`. Return a link to a package's folder, to be walked."""
    folder, name = os.path.split(link)
    if not may_be_native(name):
        return []
    real = filesystem.real(link)
    if real is None or not filesystem.is_dir(real):
        if is_library_name(name) or _leads_to_binary(link, filesystem):
            listing.links.append(link)
        return []
    overlaps = any(is_under(real, seen) or is_under(seen, real) for seen in followed)
    if overlaps or not folder.endswith(_SITE_FOLDERS):
        return []
    followed.append(real)
    return [link]


def _leads_to_binary(path: str, filesystem: FileSystem) -> bool:
    real = filesystem.real(path)
    return real is not None and filesystem.is_file(real) and _looks_native(real, filesystem)


def _looks_native(path: str, filesystem: FileSystem) -> bool:
    if is_library_name(os.path.basename(path)):
        return True
    try:
        with filesystem.open(path) as file:
            binary_format = magic.format_of(file.read(16))
    except OSError:
        return filesystem.can_access(path, os.X_OK)
    return binary_format is not None
