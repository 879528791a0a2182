"""Commands for pixi. Every pixi environment belongs to a project."""

import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

import msgspec

from symgraph.environment.manifests import (
    PixiManifest,
    group_of,
    pixi_manifest,
)
from symgraph.installers.conda import match_spec
from symgraph.installers.installer import Command, NoCommandError, Setup, names
from symgraph.installers.pip import requirement
from symgraph.installers.projects import as_declared, refuse_direct_sources
from symgraph.model.action import Action, Caveat, CaveatKind, InstallMode


class _Stamp(msgspec.Struct):
    """What pixi writes to `conda-meta/pixi`."""

    manifest_path: str
    environment_name: str = "default"


@dataclass(frozen=True)
class PixiProject:
    place: str
    """The manifest file or its folder."""
    environment: str
    subdir: str
    manifest: PixiManifest


def find_pixi(prefix: str, setup: Setup) -> PixiProject | None:
    filesystem, stamp = setup.environment.filesystem, None
    envs, name = os.path.split(prefix)
    if envs.endswith(os.path.join(os.sep + ".pixi", "envs")):  # works even if the project has moved
        stamp = _Stamp(os.path.dirname(os.path.dirname(envs)), name)
    with suppress(OSError, ValueError, msgspec.DecodeError):
        path = os.path.join(prefix, "conda-meta", "pixi")
        stamp = stamp or msgspec.json.decode(filesystem.read_bytes(path), type=_Stamp)
    if stamp is None or not os.path.isabs(stamp.manifest_path):
        return None
    packages = (p for p in setup.environment.ownership.installed if p.manager == "conda")
    subdirs = (setup.requirements.conda_record(package).subdir for package in packages)
    subdir = next((each for each in subdirs if each and each != "noarch"), "")
    place, name = stamp.manifest_path, stamp.environment_name
    return PixiProject(place, name, subdir, pixi_manifest(place, name, subdir, filesystem))


class Pixi:
    def __init__(self, setup: Setup, project: PixiProject, is_conda: bool) -> None:
        self.project = project
        self._setup = setup
        self._is_conda = is_conda
        self._kind = [] if is_conda else ["--pypi"]

    def install(self, actions: Sequence[Action]) -> Command:
        mode, which = actions[0].mode, f"--environment={self.project.environment}"
        if mode is InstallMode.UPGRADE:
            return self._command("update", which, *names(actions))
        if mode:
            return Command(self._command("reinstall", which, *names(actions)).arguments)
        refuse_direct_sources(actions, self._setup)
        options = self._section(actions)
        # A build string exists on one platform only, so pixi could not solve the others.
        is_narrow = any(option.startswith("--platform") for option in options)
        if actions[0].build and self.project.manifest.has_other_platforms and not is_narrow:
            options += (f"--platform={self.project.subdir}",)
        wanted = map(self._requirement, actions)
        return self._command("add", *self._kind, *options, *wanted)

    def remove(self, actions: Sequence[Action]) -> Command:
        for package in filter(None, map(self._setup.installed, actions)):
            if any(not pin.is_constraint for pin in self._setup.requirements.on(package)):
                raise NoCommandError(CaveatKind.LOCKED, self.project.place)
        return self._command("remove", *self._kind, *self._section(actions), *names(actions))

    def _requirement(self, action: Action) -> str:
        extras, marker = as_declared(action, self.project.manifest.sections)
        if self._is_conda:
            return match_spec(action)
        return requirement(action, extras) + (marker and f"; {marker}")

    def _section(self, actions: Sequence[Action]) -> tuple[str, ...]:
        sections, setup = self.project.manifest.sections, self._setup
        own = (group_of(setup.installed(a), sections, setup.requirements) for a in actions)
        section = next(filter(None, [*own, *sections[-1:]]), None)
        return section.options if section else ()

    def _command(self, verb: str, *arguments: str) -> Command:
        manifest = self._setup.inside(self.project.place)
        caveat = Caveat(CaveatKind.CHANGES_PROJECT, self.project.place)
        return Command(["pixi", verb, "--manifest-path", manifest, *arguments], [caveat])
