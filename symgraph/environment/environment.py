"""An environment: its folders, its binaries and their owners."""

import filecmp
import os
from collections import defaultdict
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cached_property

from symgraph.binary.record import Defect, Unreadable
from symgraph.environment.files import Files, NativeFile
from symgraph.environment.filesystem import FileSystem, is_under
from symgraph.environment.names import untagged
from symgraph.environment.ownership import Ownership
from symgraph.environment.python import Python
from symgraph.environment.walk import Listing, walk
from symgraph.model.package import Package
from symgraph.model.text import from_site_folder

_SYSTEM_FOLDERS = ("/bin", "/sbin", "/lib", "/lib32", "/lib64", "/usr")
_NOT_FOR_LOADERS = (Defect.LINKER_INPUT, Defect.DEBUG_INFO, Defect.DIRECTORY)


class Environment:
    """Looks at the disk only as far as it is asked to, so that `tree` need not pay for a scan."""

    def __init__(
        self, files: Files, prefix: str | None, python: Python | None, roots: Iterable[str]
    ) -> None:
        """`roots` are the files and folders that make it up, as against those of the host."""
        self.files = files
        self.filesystem = files.filesystem
        self.prefix = prefix
        self.python = python
        self.roots = list(dict.fromkeys(roots))
        self._listings: dict[str, Listing] = {}
        self._found_at: dict[NativeFile, str] = {}

    @cached_property
    def ownership(self) -> Ownership:
        ownership = Ownership(self.filesystem)
        if self.prefix:
            ownership.add_conda_prefix(self.prefix)
        for folder in (*(self.python.site_folders if self.python else ()), *self.roots):
            ownership.add_site_folder(folder)
        return ownership

    def owner(self, file: NativeFile) -> Package | None:
        """Some installers link each file to their cache, and then only the link is on record."""
        return self.ownership.owner(file.path) or self.ownership.owner(self.found_at(file))

    def root_for(self, path: str) -> str:
        """A path that the user typed, as this class spells it."""
        return as_root(path, self.filesystem)

    def contains(self, path: str) -> bool:
        return any(is_under(path, root) for root in self.roots)

    def is_host_file(self, file: NativeFile) -> bool:
        """Whether it comes with the machine: a system library, or an interpreter outside."""
        if self.contains(file.path):
            return False
        folders = [self.filesystem.real(self.filesystem.locate(f)) for f in _SYSTEM_FOLDERS]
        folders += [self.python.base_prefix] if self.python else []
        return any(folder and is_under(file.path, folder) for folder in folders)

    def listing(self, root: str) -> Listing:
        if root not in self._listings:
            self._listings[root] = walk(root, self.filesystem)
            for folder in self._listings[root].site_folders:
                self.ownership.add_site_folder(folder)
        return self._listings[root]

    def natives(
        self, roots: Iterable[str], progress: Callable[[int, int], None] | None = None
    ) -> list[NativeFile]:
        """Each binary under `roots` once, and each file that should be one and is not."""
        listings = [self.listing(root) for root in roots]
        paths = [path for listing in listings for path in listing.files]
        paths += [path for listing in listings for path in listing.links]
        self.files.read_all(paths, progress)
        found: dict[NativeFile, str] = {}
        for path in paths:
            file = self.files.open(path)
            if isinstance(file, NativeFile) and _is_for_loaders(file):
                found.setdefault(file, path)
        self._found_at = found | self._found_at
        return list(found)

    def found_at(self, file: NativeFile) -> str:
        """The path by which the environment holds `file`, which decides its $ORIGIN."""
        return self._found_at.get(file, file.path)

    def paths_named(self, name: str) -> list[str]:
        """Everywhere in the environment that a file or link has this name."""
        return self._paths_by_name.get(os.path.basename(name).lower(), [])

    def files_named(self, name: str) -> list[NativeFile]:
        """The sound binaries among `paths_named`."""
        opened = (self.files.open(path) for path in self.paths_named(name))
        return list({f: None for f in opened if isinstance(f, NativeFile) and f.binary})

    def library_names(self) -> Iterable[str]:
        """In lower case."""
        return self._paths_by_name.keys()

    @cached_property
    def all_natives(self) -> list[NativeFile]:
        return self.natives(self.roots)

    def are_identical(self, first: NativeFile, second: NativeFile) -> bool:
        with suppress(OSError):
            return filecmp.cmp(first.path, second.path, shallow=False)
        return False

    def short(self, path: str) -> str:
        """A path as people say it: from site-packages, or else from the top of the environment."""
        inside = [root for root in self.roots if is_under(path, root)]
        root = min(inside, key=len, default=None)
        if root is None or (root in _SYSTEM_FOLDERS and from_site_folder(path) == path):
            return path
        # Among several folders, each one's name tells its files from the others'.
        is_one_of_several = root != self.prefix and sum(r != self.prefix for r in self.roots) > 1
        start = os.path.dirname(root) if path == root or is_one_of_several else root
        return from_site_folder(os.path.relpath(path, start).replace(os.sep, "/"))

    def portable(self, path: str) -> str:
        """A name for a file that holds in any prefix, on any machine, for any Python."""
        return untagged(self.short(path) if self.contains(path) else os.path.basename(path))

    @cached_property
    def _paths_by_name(self) -> dict[str, list[str]]:
        # Some loaders ignore case, and under the others a difference in case is worth showing.
        paths: dict[str, dict[str, None]] = defaultdict(dict)
        for listing in map(self.listing, self.roots):
            for path in (*listing.files, *listing.links):
                paths[os.path.basename(path).lower()][path] = None
        return {name: list(found) for name, found in paths.items()}


def as_root(path: str, filesystem: FileSystem) -> str:
    """The real path, except that a link to a file stays: $ORIGIN is the folder of the link."""
    folder, name = os.path.split(os.path.abspath(path))
    if filesystem.is_dir(path):
        return filesystem.real(path) or path
    return os.path.join(filesystem.real(folder) or folder, name)


def _is_for_loaders(file: NativeFile) -> bool:
    return not (isinstance(file.content, Unreadable) and file.content.defect in _NOT_FOR_LOADERS)
