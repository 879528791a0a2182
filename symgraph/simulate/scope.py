"""The files that a scan covers."""

import os
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property

from symgraph.environment.environment import Environment
from symgraph.environment.files import NativeFile
from symgraph.environment.filesystem import is_under
from symgraph.environment.walk import FoundFiles
from symgraph.model.finding import Unchecked
from symgraph.model.package import Package

_PROGRAM_FOLDERS = ("bin", "sbin", "Scripts", os.path.join("Library", "bin"))


class ScanScope:
    def __init__(
        self, environment: Environment, paths: Sequence[str], only: Callable[[str], bool]
    ) -> None:
        """Cover the files under `paths` that pass `only`. `paths` are real and absolute."""
        self._environment, self.only = environment, only
        outside = [*environment.editable, *environment.borrowed]
        # A virtual environment's standard library is outside it, but is scanned too.
        standard = environment.python.extension_folders if environment.python else []
        outside += (folder for folder in standard if not environment.contains(folder))
        self.roots = [*paths, *outside] if environment.prefix in paths else paths

    @cached_property
    def listings(self) -> list[FoundFiles]:
        return [self._environment.files.listing(root) for root in self.roots]

    def holds(self, path: str) -> bool:
        return self.only(path) and any(is_under(path, root) for root in self.roots)

    def is_command(self, file: NativeFile) -> bool:
        folder = os.path.dirname(self._environment.found_at(file))
        prefix = self._environment.prefix
        if folder in self.roots and not (prefix and is_under(folder, prefix)):
            return True
        homes = (*self._environment.roots, *map(os.path.dirname, self.roots))
        return any(
            folder == os.path.join(home, name) for home in homes for name in _PROGRAM_FOLDERS
        )

    def lost_libraries(self) -> dict[str, Package]:
        """Skip .dist-info folders outside sys.path: they may be kept only for a licence."""
        python, real = self._environment.python, self._environment.filesystem.real
        sites = [*filter(None, map(real, python.site_folders if python else ()))]
        present = {path for listing in self.listings for path in listing.files}
        return {
            path: owner
            for path, owner in self._environment.ownership.lost_libraries(present).items()
            if self.holds(path)
            if owner.manager == "conda" or any(is_under(path, site) for site in sites)
        }

    def unreadable(self) -> Iterator[Unchecked]:
        for listing in self.listings:
            yield from listing.unchecked
            for path in filter(self.only, listing.files):
                if isinstance(error := self._environment.files.open(path), int):
                    yield Unchecked(path, f"cannot be read: {os.strerror(error)}")
