"""Which package each file belongs to."""

import errno
import hashlib
import os
from collections.abc import Container, Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import PurePath

from packaging.utils import canonicalize_name

from symgraph.binary.cache import Cache
from symgraph.environment import conda, distributions
from symgraph.environment.filesystem import FileSystem
from symgraph.environment.names import is_library_name
from symgraph.environment.records import MALFORMED, InstalledPackage, RecordedFile
from symgraph.model.finding import Unchecked
from symgraph.model.package import Package


@dataclass(frozen=True)
class Clash:
    """A path that several packages installed, with different contents."""

    path: str
    winner: Package | None
    """The package whose copy is on disk, if there is one."""
    claims: dict[Package, RecordedFile]


class Ownership:
    def __init__(self, filesystem: FileSystem, cache: Cache) -> None:
        self.installed: dict[Package, InstalledPackage] = {}
        self.unchecked: list[Unchecked] = []
        self._filesystem = filesystem
        self._cache = cache
        self._claimants: dict[str, tuple[InstalledPackage, ...]] = {}
        self._paths_by_name: dict[str, list[str]] = {}
        self._folder_owners: dict[str, Package] = {}
        self._read_folders: set[tuple[str, str]] = set()
        self._owners: dict[str, Package | None] = {}
        self._by_name: dict[str, Package] = {}

    def add(self, record: InstalledPackage | Unchecked, is_private: bool = False) -> None:
        """Add a record. A private copy, as in setuptools' `_vendor`, satisfies no requirement."""
        if isinstance(record, Unchecked):
            self.unchecked.append(record)
            return
        if not is_private or record.package not in self.installed:
            self.installed[record.package] = record
        for name in () if is_private else (*record.aliases, record.package.name):
            self._by_name[canonicalize_name(name)] = record.package
        self._folder_owners.update(dict.fromkeys(record.folders, record.package))
        claimants = self._claimants
        shared = {path: (*claimants[path], record) for path in record.files if path in claimants}
        claimants.update(dict.fromkeys(record.files, (record,)) | shared)
        for path in record.files:
            if not path.endswith(".py"):
                self._paths_by_name.setdefault(path.rpartition(os.sep)[2], []).append(path)

    def add_conda_prefix(self, prefix: str) -> None:
        if self._is_new("conda", prefix):
            for record in conda.read_records(prefix, self._filesystem, self._cache):
                self.add(record)

    def add_site_folder(self, site_folder: str) -> None:
        real = self._filesystem.real(site_folder)
        if real and self._is_new("site", real):
            for folder in distributions.record_folders(real, self._filesystem):
                if not self._came_with_conda(folder):
                    for record in distributions.read_record(folder, self._filesystem):
                        self.add(record, is_private=f"-packages{os.sep}" in real)

    def adopt(self, folder: str, package: Package) -> None:
        """Give `package` the files in `folder` that no installer claims."""
        self._folder_owners[folder] = package
        self._owners = {path: owner for path, owner in self._owners.items() if owner}

    def owner(self, path: str) -> Package | None:
        """The package whose file is at this normalised path."""
        if path not in self._owners:
            self._owners[path] = self._find_owner(path)
        return self._owners[path]

    def claimants(self, path: str) -> list[Package]:
        """Every package that installed this path, whichever one's copy is on disk."""
        listed = [record.package for record in self._claimants.get(path, ())]
        return listed or list(filter(None, [self.owner(path)]))

    def files_of(self, package: Package) -> Iterable[str]:
        """Its recorded native files and Python sources. A package of R may have no record."""
        return self.installed[package].files if package in self.installed else ()

    def named(self, name: str) -> Package | None:
        """The installed package that a requirement of this name means."""
        return self._by_name.get(canonicalize_name(name))

    def paths_to_remove(self, package: Package) -> set[str]:
        """The paths that uninstalling `package` would delete: its files and its record."""
        installed = self.installed[package]
        paths = set(installed.files)
        if installed.record:
            reader = conda if installed.record.endswith(".json") else distributions
            with suppress(*MALFORMED):  # already reported as unchecked
                paths.update(reader.recorded_paths(installed.record, self._filesystem))
            paths.add(installed.record)
        return paths

    def lost_files(self, name: str) -> dict[str, Package]:
        """The files of this name that a package installed and that are gone."""
        return {
            path: self._claimants[path][-1].package
            for path in self._paths_by_name.get(name, ())
            if self._is_gone(path, self._claimants[path][-1].files[path])
        }

    def lost_libraries(self, present: Container[str]) -> dict[str, Package]:
        """The libraries that are recorded and not on disk. Those in `present` are skipped."""
        return {
            path: package
            for name, paths in self._paths_by_name.items()
            if is_library_name(name) and not all(path in present for path in paths)
            for path, package in self.lost_files(name).items()
            if not self._is_superseded(package)
        }

    def clashes(self, paths: Iterable[str]) -> list[Clash]:
        found = []
        for path in paths:
            claims = {
                record.package: record.files[path] for record in self._claimants.get(path, ())
            }
            if len({claim.sha256 or claim.is_link for claim in claims.values()} - {False}) > 1:
                found.append(Clash(path, self._matching_claimant(path, claims), claims))
        return found

    def _is_superseded(self, package: Package) -> bool:
        """pip removes a conda package's files to upgrade it, and leaves conda's record."""
        names = (package.name, *self.installed[package].aliases)
        return any(self.named(name) != package for name in names)

    def _find_owner(self, path: str) -> Package | None:
        folders = [] if path in self._claimants else [*map(str, PurePath(path).parents)]
        # A file may come from another environment: a base interpreter, or LD_LIBRARY_PATH.
        for folder in folders:
            if self._filesystem.real(os.path.join(folder, "conda-meta")):
                self.add_conda_prefix(folder)
                break
        if records := self._claimants.get(path):
            claims = {record.package: record.files[path] for record in records}
            return (len(claims) > 1 and self._matching_claimant(path, claims)) or records[
                -1
            ].package
        return next(filter(None, map(self._folder_owners.get, [path, *folders])), None)

    def _matching_claimant(self, path: str, claims: dict[Package, RecordedFile]) -> Package | None:
        with suppress(OSError):
            is_link = self._filesystem.is_link(path)
            matching = {package: c for package, c in claims.items() if c.is_link == is_link}
            if not is_link:
                size = self._filesystem.size(path)
                matching = {package: c for package, c in matching.items() if c.size in (size, None)}
            hashes = {claim.sha256 for claim in matching.values()}
            if len(hashes) > 1 and self._filesystem.is_file(path):
                with self._filesystem.open(path) as file:
                    digest = hashlib.file_digest(file, "sha256").hexdigest()
                matching = {package: c for package, c in matching.items() if c.sha256 == digest}
            return next(reversed(matching), None)
        return None

    def _came_with_conda(self, folder: str) -> bool:
        """Whether a conda package brought this record along, and pip has not since replaced it."""
        for name in ("RECORD", "METADATA", "PKG-INFO"):
            path = os.path.join(folder, name)
            for record in self._claimants.get(path, ()):
                if record.package.manager == "conda":
                    return (
                        self._matching_claimant(path, {record.package: record.files[path]})
                        is not None
                    )
        return False

    def _is_new(self, kind: str, folder: str) -> bool:
        is_new = (kind, folder) not in self._read_folders
        self._read_folders.add((kind, folder))
        return is_new

    def _is_gone(self, path: str, claim: RecordedFile) -> bool:
        """An installer may record a file and install a link to its cache, which may be deleted."""
        is_link_enough = claim.is_link or claim.sha256 is None
        if is_link_enough and self._filesystem.is_link(path):
            return False
        return self._filesystem.resolve(path) in (errno.ENOENT, errno.ENOTDIR)
