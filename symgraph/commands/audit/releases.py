"""The releases of one package to try an archive with: from an index, or the user's own files."""

import os
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from packaging.requirements import InvalidRequirement, Requirement
from packaging.version import InvalidVersion, Version

from symgraph.commands.audit.platform.choice import platforms_for
from symgraph.commands.audit.staging.stage import AuditSetup
from symgraph.environment.archives.archive import METADATA, Abi, Archive
from symgraph.environment.archives.refusal import RefusedError
from symgraph.environment.interpreter import PLATFORMS
from symgraph.environment.records import canonical
from symgraph.environment.requirements import Pin, conda_pin, markers_for, python_pins
from symgraph.indexes.catalog import Catalog
from symgraph.indexes.condarc import channel_settings
from symgraph.indexes.pip_settings import pip_settings
from symgraph.indexes.release import Index, Release
from symgraph.model.errors import SymgraphError
from symgraph.model.groups import grouped
from symgraph.model.text import dotted, printable

MAX_RELEASES = 60
MAX_DEPENDENCIES = 200


@dataclass(frozen=True)
class Series:
    name: str
    releases: Sequence[Release | str]
    """A string is a file's path."""
    others: Sequence[Release] = ()
    """The published releases that were not asked for."""


class Releases:
    """The releases that suit one archive's manager, platform and Python."""

    def __init__(self, archive: Archive, setup: AuditSetup, catalog: Catalog) -> None:
        self._archive, self._catalog = archive, catalog
        self.platforms = platforms_for(archive, setup)
        self._python = _python_of(archive, setup)
        system = PLATFORMS[self.platforms[0].target.format]
        self._markers = markers_for(self._python.version, system, self.platforms[0].machine)
        self._indexes: dict[str, Index] = {}
        self._origins: dict[Release, Index] = {}

    def series(self, spec: str) -> Series:
        pin, channel = self._pin(spec), spec.rpartition("::")[0]
        index = self._index(channel)
        chosen = self._allowed(index, [pin])
        if not chosen:
            where = f"Python {dotted(self._python.version)} on {self.platforms[0].tag}"
            problems = "".join(f". {each}" for each in self._catalog.listener.notes)
            raise RefusedError(f"has no release of {spec} to try, for {where}{problems}")
        if len(chosen) > MAX_RELEASES:
            limit = f"the limit is {MAX_RELEASES}. Give a narrower range"
            raise SymgraphError(printable(f"--with {spec}: has {len(chosen)} releases; {limit}"))
        versions = {each.package.version for each in chosen}
        every = self._allowed(index, [replace(pin, specifier="")])
        return Series(pin.name, chosen, [r for r in every if r.package.version not in versions])

    def fetch(self, release: Release) -> str:
        return self._origins[release].downloads.whole(release)

    def forget(self, release: Release) -> None:
        self._origins[release].downloads.discard(release)

    def dependencies(
        self, setup: AuditSetup, specs: Sequence[str], wanted: Callable[[str], bool]
    ) -> list[Release]:
        """The newest fitting release of each absent, `wanted` requirement, at any depth."""
        present = [self._archive, *setup.companions]
        installed = setup.base.ownership.installed if setup.base else {}
        index = next(iter(self._indexes.values()))
        pins = [pin for each in present for pin in self._pins_of(each)]
        limits = [*map(self._pin, specs)]
        if not self._archive.is_wheel:
            limits.append(self._pin(f"python {dotted(self._python.version)}.*"))
        taken = {canonical(each.name) for each in (*installed, *(a.package for a in present))}
        found: list[Release] = []
        for pin in pins:
            name = canonical(pin.name)
            if name in taken or pin.is_constraint or pin.name.startswith("__") or not wanted(name):
                continue
            taken.add(name)
            same = [each for each in (*pins, *limits) if canonical(each.name) == name]
            for release in self._allowed(index, same)[:1] if len(found) < MAX_DEPENDENCIES else ():
                found.append(release)
                pins += index.pins(release)
        return found

    def declared(self, name: str) -> list[Pin]:
        pins = self._pins_of(self._archive)
        return [pin for pin in pins if canonical(pin.name) == canonical(name)]

    def _pins_of(self, archive: Archive) -> list[Pin]:
        pins = [conda_pin(archive.package, text) for text in archive.depends]
        for record in filter(
            METADATA.fullmatch, archive.contents.files if archive.is_wheel else ()
        ):
            text = archive.contents.read_metadata(record).decode(errors="replace")
            pins += python_pins(archive.package, text, self._markers)
        return pins

    def version_key(self, version: str) -> Any:
        """Raises RefusedError for a text that is no version."""
        import rattler.exceptions  # slow to import

        try:
            return (Version if self._archive.is_wheel else rattler.Version)(version)
        except (InvalidVersion, rattler.exceptions.InvalidVersionError) as error:
            raise RefusedError(f"its version, {printable(version)}, is not valid") from error

    def _pin(self, spec: str) -> Pin:
        package = self._archive.package
        if not self._archive.is_wheel:
            return conda_pin(package, spec)
        try:
            found = Requirement(spec)
        except InvalidRequirement as error:
            problem = "is neither a file nor a requirement such as 'torch>=2.4'"
            raise SymgraphError(printable(f"--with {spec}: {problem}")) from error
        return Pin(package, found.name, str(found.specifier))

    def _index(self, channel: str) -> Index:
        # What an archive's tag promises of the system does not limit its companions.
        platform = replace(self.platforms[0], version=None)
        if channel not in self._indexes and self._archive.is_wheel:
            settings = pip_settings(os.environ)
            self._indexes[channel] = self._catalog.wheels(
                settings, platform, self._python, self._markers
            )
        elif channel not in self._indexes:
            conda = channel_settings(os.environ)
            conda.channels = [channel] if channel else conda.channels or ["conda-forge"]
            self._indexes[channel] = self._catalog.channels(conda, platform)
        return self._indexes[channel]

    def _allowed(self, index: Index, pins: Sequence[Pin]) -> list[Release]:
        """Newest first, with the best build of each version."""
        allowed = [
            release
            for release in index.releases(pins[0].name)
            if all(pin.allows(release.package.version, release.build) for pin in pins)
            and self._suits_python(index, release)
        ]
        if self._archive.is_wheel:  # as pip does
            allowed = [
                r for r in allowed if not Version(r.package.version).is_prerelease
            ] or allowed
        self._origins |= dict.fromkeys(allowed, index)
        return [same[0] for same in grouped(allowed, lambda release: release.package.version)]

    def _suits_python(self, index: Index, release: Release) -> bool:
        pins = () if self._archive.is_wheel else index.pins(release)
        versions = [f"{dotted(self._python.version)}.{patch}" for patch in (0, 99)]
        return all(any(map(pin.allows, versions)) for pin in pins if pin.name == "python")


def _python_of(archive: Archive, setup: AuditSetup) -> Abi:
    """The Python to try. If the archive allows many, prefer the one that runs symgraph."""
    if setup.base and setup.base.python:
        return Abi(setup.base.python.version)
    abis = [each.abi for each in (archive, *setup.companions) if each.abi]
    newest = max([sys.version_info[:2], *(abi.version for abi in abis)])
    return next((abi for abi in abis if abi.is_exact), Abi(newest))
