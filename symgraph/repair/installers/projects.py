"""Projects with a lock file. Their tool's next run undoes any change that the project lacks."""

import os
import tomllib
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import msgspec

from symgraph.environment.filesystem import FileSystem
from symgraph.environment.records import canonical
from symgraph.model.action import Action, Caveat, CaveatKind, InstallMode
from symgraph.repair.installers.conda import match_spec
from symgraph.repair.installers.installer import (
    Command,
    Installer,
    NoCommandError,
    Setup,
    names,
    public_url,
)
from symgraph.repair.installers.pip import direct_source, requirement


@dataclass(frozen=True)
class Project:
    tool: str
    folder: str
    locked: dict[str, dict[str, Any]]
    """The lock file's entries, by canonical name."""

    def is_needed_by_another(self, name: str) -> bool:
        """uv lists the project itself among the packages, with a source that is its own folder."""
        for entry in self.locked.values():
            if "." not in entry.get("source", {}).values():
                needs = entry.get("dependencies", ())
                wanted = (need["name"] if isinstance(need, dict) else need for need in needs)
                if canonical(name) in map(canonical, wanted):
                    return True
        return False


def find_project(setup: Setup) -> Project | None:
    """The uv or Poetry project whose environment this is."""
    environment = setup.environment
    prefix, filesystem = environment.prefix or "", environment.filesystem
    folders = [os.path.dirname(prefix)] if os.path.basename(prefix) == ".venv" else []
    if os.path.basename(os.path.dirname(prefix)) == "virtualenvs":
        # Poetry keeps it elsewhere, and only the project's editable install leads back.
        installed = environment.ownership.installed.values()
        folders += [folder for record in installed for folder in record.folders]
    is_uvs = "\nuv =" in filesystem.text_or_nothing(os.path.join(prefix, "pyvenv.cfg"))
    for folder in folders:
        for tool in ("uv", "poetry") if is_uvs else ("poetry", "uv"):
            lock = os.path.join(folder, f"{tool}.lock")
            if filesystem.is_file(lock):
                return Project(tool, folder, _locked(lock, filesystem))
    return None


class UvProject:
    def __init__(self, setup: Setup, project: Project) -> None:
        self._setup = setup
        self._project = project

    def install(self, actions: Sequence[Action]) -> Command:
        mode = actions[0].mode
        if mode is None:
            _keep_sources(actions, self._setup)
            return self._command("add", *map(requirement, actions))
        options = {
            InstallMode.UPGRADE: ["--upgrade-package"],
            InstallMode.REINSTALL: ["--reinstall-package"],
            InstallMode.REBUILD: [
                "--reinstall-package",
                "--no-binary-package",
                "--no-build-isolation-package",
            ],
        }[mode]
        arguments = [part for name in names(actions) for o in options for part in (o, name)]
        if mode is InstallMode.UPGRADE:
            return self._command("sync", "--inexact", *arguments)
        return Command(self._command("sync", "--inexact", "--no-cache", *arguments).arguments)

    def remove(self, actions: Sequence[Action]) -> Command:
        _refuse_if_needed(actions, self._project)
        return self._command("remove", *names(actions))

    def _command(self, verb: str, *arguments: str) -> Command:
        folder = self._setup.inside(self._project.folder)
        caveat = Caveat(CaveatKind.CHANGES_PROJECT, self._project.folder)
        return Command(["uv", verb, "--project", folder, *arguments], [caveat])


class PoetryProject:
    def __init__(self, setup: Setup, project: Project, pip: Installer) -> None:
        self._setup = setup
        self._project = project
        self._pip = pip

    def install(self, actions: Sequence[Action]) -> Command:
        mode = actions[0].mode
        if mode is InstallMode.UPGRADE:
            return self._command("update", *names(actions))
        source = self._project.locked.get(canonical(actions[0].package or ""), {}).get("source", {})
        is_other_index = source.get("type") == "legacy"
        if mode is None:
            _keep_sources(actions, self._setup)
            where = [f"--source={source.get('reference')}"] if is_other_index else []
            return self._command("add", *where, *map(requirement, actions))
        # Poetry cannot reinstall, and the same release again leaves the lock file true.
        where = [f"--index-url={public_url(str(source.get('url')))}"] if is_other_index else []
        return Command([*self._pip.install(actions).arguments, *where])

    def remove(self, actions: Sequence[Action]) -> Command:
        _refuse_if_needed(actions, self._project)
        return self._command("remove", *names(actions))

    def _command(self, verb: str, *arguments: str) -> Command:
        """Poetry changes whichever environment is active, so the command makes it this one."""
        setup = self._setup
        active = ["env", f"VIRTUAL_ENV={setup.inside(setup.environment.prefix or '')}"]
        poetry = ["poetry", "-C", setup.inside(self._project.folder), verb, *arguments]
        caveat = Caveat(CaveatKind.CHANGES_PROJECT, self._project.folder)
        return Command([*(active if setup.platform != "win32" else []), *poetry], [caveat])


class PixiStamp(msgspec.Struct):
    """What pixi writes to `conda-meta/pixi`."""

    manifest_path: str
    environment_name: str = "default"


def find_pixi(prefix: str, filesystem: FileSystem) -> PixiStamp | None:
    envs, name = os.path.split(prefix)
    if envs.endswith(os.path.join(os.sep + ".pixi", "envs")):  # true though the project has moved
        return PixiStamp(os.path.dirname(os.path.dirname(envs)), name)
    with suppress(OSError, ValueError, msgspec.DecodeError):
        content = filesystem.read_bytes(os.path.join(prefix, "conda-meta", "pixi"))
        stamp = msgspec.json.decode(content, type=PixiStamp)
        return stamp if os.path.isabs(stamp.manifest_path) else None
    return None


class Pixi:
    def __init__(self, setup: Setup, stamp: PixiStamp, is_conda: bool) -> None:
        self._setup = setup
        self._stamp = stamp
        self._is_conda = is_conda
        self._kind = [] if is_conda else ["--pypi"]

    def install(self, actions: Sequence[Action]) -> Command:
        mode, which = actions[0].mode, f"--environment={self._stamp.environment_name}"
        if mode is InstallMode.UPGRADE:
            return self._command("update", which, *names(actions))
        if mode:
            return Command(self._command("reinstall", which, *names(actions)).arguments)
        _keep_sources(actions, self._setup)
        wanted = map(match_spec if self._is_conda else requirement, actions)
        return self._command("add", *self._kind, *wanted)

    def remove(self, actions: Sequence[Action]) -> Command:
        for package in filter(None, map(self._setup.installed, actions)):
            if any(not pin.is_constraint for pin in self._setup.requirements.on(package)):
                raise NoCommandError(CaveatKind.LOCKED, self._stamp.manifest_path)
        return self._command("remove", *self._kind, *names(actions))

    def _command(self, verb: str, *arguments: str) -> Command:
        manifest = self._setup.inside(self._stamp.manifest_path)
        caveat = Caveat(CaveatKind.CHANGES_PROJECT, self._stamp.manifest_path)
        return Command(["pixi", verb, "--manifest-path", manifest, *arguments], [caveat])


def _locked(path: str, filesystem: FileSystem) -> dict[str, dict[str, Any]]:
    with suppress(ValueError, LookupError, TypeError, AttributeError):
        entries = tomllib.loads(filesystem.text_or_nothing(path))["package"]
        return {canonical(entry["name"]): entry for entry in entries}
    return {}


def _keep_sources(actions: Sequence[Action], setup: Setup) -> None:
    """Adding a name to the project would replace the path or URL that it has for it."""
    for package in filter(None, map(setup.installed, actions)):
        if source := direct_source(package, setup):
            raise NoCommandError(CaveatKind.OTHER_SOURCE, source[-1])


def _refuse_if_needed(actions: Sequence[Action], project: Project) -> None:
    if any(map(project.is_needed_by_another, names(actions))):
        raise NoCommandError(CaveatKind.LOCKED, project.folder)
