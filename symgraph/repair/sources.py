"""The index from which each package of an environment gets its other releases."""

import os
import re
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING

from symgraph.environment.archives.archive import Abi
from symgraph.environment.archives.platforms import Platform
from symgraph.environment.records import canonical
from symgraph.environment.requirements import Pin, conda_pin, python_pins
from symgraph.model.package import Package
from symgraph.repair.commands import Commands
from symgraph.repair.indexes.catalog import Catalog
from symgraph.repair.indexes.condarc import ChannelSettings, channel_settings
from symgraph.repair.indexes.release import FetchError, Index, Release
from symgraph.repair.indexes.settings import wheel_settings
from symgraph.repair.indexes.wheels import WheelIndex
from symgraph.repair.installers.installer import NoCommandError
from symgraph.repair.installers.pip import Pip, direct_source, labelled_index
from symgraph.repair.installers.projects import find_pixi

if TYPE_CHECKING:
    from symgraph.repair.indexes.channels import ChannelIndex

USER = "your settings"
"""The name of the requirer of the user's own pins."""


class Sources:
    def __init__(
        self, commands: Commands, platform: Platform, catalog: Catalog, is_offline: bool
    ) -> None:
        self.catalog = catalog
        self.platform = platform
        self._commands = commands
        self._setup = commands.setup
        self.is_offline = is_offline
        self._wheels: dict[str, WheelIndex] = {}
        self._channels: dict[str, tuple[ChannelIndex, ChannelSettings]] = {}

    def index(self, package: Package) -> Index:
        return self.channels(package) if package.manager == "conda" else self.wheels(package)

    def releases(self, package: Package) -> Sequence[Release]:
        """Those that may replace `package`, which need not be installed."""
        if package.manager == "R" or self.is_offline:
            return []
        if package.manager == "conda":
            releases = self.channels(package).releases(package.name)
            # Another channel's package of the same name may be built in quite another way.
            own = self._setup.requirements.conda_record(package).url or ""
            channel = own.split("/")[-3:-2]
            return [r for r in releases if r.url.split("/")[-3:-2] == channel] or releases
        index = self.wheels(package)
        with suppress(NoCommandError):
            if source := direct_source(package, self._setup):
                return [*filter(None, [index.release_at(source[-1].split()[-1], package.name)])]
            if "+" not in package.version:
                return index.releases(package.name)
            if url := labelled_index(package):
                index.settings.own_indexes.setdefault(canonical(package.name), url)
                return index.releases(package.name)
        return []

    def same_release(self, package: Package) -> Release | None:
        record = self._setup.environment.ownership.installed.get(package)
        wanted = Pin(package, package.name, f"=={package.version}")
        for release in self.releases(package):
            is_same_build = record is None or record.build in (None, release.build)
            if is_same_build and wanted.allows(release.package.version):
                return release
        return None

    def user_pins(self, package: Package) -> list[Pin]:
        """From the settings of its manager. They are on any package."""
        requirer = Package(USER, "", package.manager)
        if package.manager == "conda":
            texts = self._channels_and_settings(package)[1].pins
            return [conda_pin(requirer, text, is_constraint=True) for text in texts]
        lines = "".join(f"Requires-Dist: {t}\n" for t in self.wheels(package).settings.pins)
        return list(python_pins(requirer, lines, self._setup.requirements.markers))

    def wheels(self, package: Package) -> WheelIndex:
        setup, python = self._setup, self._setup.environment.python
        if python is None:
            raise FetchError(f"No Python was found, so no wheel of {package.name} can be chosen")
        project = self._commands.project
        is_uv = Pip(setup, python, self._commands.site_folder(package), package.manager == "uv")
        tool = project.tool if project else "uv" if is_uv.is_uv or self._pixi else "pip"
        if tool not in self._wheels:
            folder = project.folder if project else None
            settings = wheel_settings(tool, setup.variables, python.prefix, folder)
            is_free_threaded = re.search(r"(?:cpython-|cp)\d+t", python.extension_suffixes[0])
            abi = Abi(python.version, "t" if is_free_threaded else "")
            markers = setup.requirements.markers
            self._wheels[tool] = self.catalog.wheels(settings, self.platform, abi, markers)
        return self._wheels[tool]

    def channels(self, package: Package) -> "ChannelIndex":
        return self._channels_and_settings(package)[0]

    def prefix_of(self, package: Package) -> str:
        """The conda prefix that holds a conda package, or would."""
        records = self._commands.site_folder(package)
        return os.path.dirname(records) if records else self._setup.environment.prefix or ""

    @cached_property
    def _pixi(self) -> str | None:
        environment = self._setup.environment
        stamp = find_pixi(environment.prefix or "", environment.filesystem)
        return stamp.manifest_path if stamp else None

    def _channels_and_settings(self, package: Package) -> "tuple[ChannelIndex, ChannelSettings]":
        prefix = self.prefix_of(package)
        if prefix not in self._channels:
            settings = channel_settings(self._setup.variables, prefix, self._pixi)
            conda = self._commands.conda(prefix)
            if conda and not self._pixi:
                settings.channels[:0] = conda.channels
            self._channels[prefix] = (self.catalog.channels(settings, self.platform), settings)
        return self._channels[prefix]
