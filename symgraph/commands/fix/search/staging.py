"""Unpacks releases as their installer would, so that they can be laid over the environment."""

import json
import os
import shutil
import tempfile
from collections.abc import Iterable, Sequence
from pathlib import Path

from symgraph.commands.fix.search.state import Change
from symgraph.commands.fix.solving.sources import ReleaseSources
from symgraph.environment.archives.archive import open_archive
from symgraph.environment.archives.install import Layout, install
from symgraph.environment.archives.refusal import RefusedError
from symgraph.environment.filesystem import is_under
from symgraph.environment.overlay import Changes, files_to_add
from symgraph.indexes.release import FetchError, Release
from symgraph.installers.commands import Commands


class StagedReleases:
    def __init__(self, commands: Commands, sources: ReleaseSources) -> None:
        self._commands = commands
        self._environment = commands.setup.environment
        self._sources = sources
        self._unpacked: dict[Change, tuple[Path, dict[str, str]]] = {}

    def overlay(self, changes: Sequence[Change]) -> Changes:
        added: dict[str, str] = {}
        removed: set[str] = set()
        for change in changes:
            if change.old:
                removed |= self._environment.ownership.paths_to_remove(change.old)
            if change.new:
                if change not in self._unpacked:
                    self._unpacked[change] = self._unpack(change, change.new)
                added |= self._unpacked[change][1]
        return Changes(added, removed)

    def discard(self, changes: Iterable[Change]) -> None:
        """Delete the unpacked releases, since a large one takes gigabytes of disk."""
        for change in changes:
            if unpacked := self._unpacked.pop(change, None):
                shutil.rmtree(unpacked[0], ignore_errors=True)

    def _unpack(self, change: Change, release: Release) -> tuple[Path, dict[str, str]]:
        path = self._sources.index(change.package).downloads.whole(release)
        folder = Path(tempfile.mkdtemp(dir=self._sources.catalog.download_cache.scratch))
        prefix, site = self._place(change)
        scripts = "Scripts" if self._commands.setup.platform == "win32" else "bin"
        inside = Path(site).relative_to(prefix).as_posix()
        layout = Layout(folder / "installed", Path(prefix), inside, scripts)
        try:
            (folder / "archive").mkdir()
            install([open_archive(path, folder / "archive")], layout)
        except RefusedError as error:
            shutil.rmtree(folder, ignore_errors=True)
            raise FetchError(f"{release.filename} {error}") from error
        if release.package.manager == "conda":
            self._complete_conda_record(change, release, layout.root / "conda-meta")
        else:
            for record in (layout.root / layout.site).glob("*.dist-info/RECORD"):
                record.with_name("INSTALLER").write_text(change.package.manager, "utf-8")
        return folder, files_to_add(str(layout.root), prefix)

    def _place(self, change: Change) -> tuple[str, str]:
        """The prefix that gets the release, and the folder in it for Python's packages."""
        python, prefix = self._environment.python, self._environment.prefix or os.sep
        if change.package.manager == "conda":
            prefix = self._sources.prefix_of(change.package)
        elif site := self._commands.site_folder(change.old):
            return (prefix if is_under(site, prefix) else os.path.dirname(site)), site
        own = (site for site in python.site_folders if is_under(site, prefix)) if python else ()
        return prefix, next(iter(own), os.path.join(prefix, "site-packages"))

    def _complete_conda_record(self, change: Change, release: Release, folder: Path) -> None:
        """A channel corrects the requirements of its packages, and conda records the correction."""
        pins = self._sources.channels(change.package).pins(release)
        (path,) = folder.iterdir()
        record = json.loads(path.read_bytes()) | {
            "build": release.build,
            "depends": [str(pin) for pin in pins if not pin.is_constraint],
            "constrains": [str(pin) for pin in pins if pin.is_constraint],
        }
        path.unlink()
        stem = release.filename.removesuffix(".conda").removesuffix(".tar.bz2")
        (folder / f"{stem}.json").write_text(json.dumps(record), "utf-8")
