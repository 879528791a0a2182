"""Commands for uv and Poetry projects. These tools undo changes that the project does not list."""

import os
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from symgraph.environment.filesystem import FileSystem
from symgraph.environment.manifests import (
    RequirementGroup,
    TomlTable,
    group_of,
    project_sections,
    read_manifest,
)
from symgraph.environment.projects import project_environment
from symgraph.environment.records import MALFORMED, canonical
from symgraph.indexes.settings import PYPI, public_url
from symgraph.installers.installer import (
    Command,
    NoCommandError,
    Setup,
    names,
)
from symgraph.installers.pip import Pip, direct_source, requirement
from symgraph.model.action import Action, Caveat, CaveatKind, InstallMode
from symgraph.model.package import Package


@dataclass(frozen=True)
class Project:
    tool: str
    folder: str
    locked: dict[str, list[TomlTable]]
    """The lock file's entries, by canonical name."""
    sections: Sequence[RequirementGroup]

    @property
    def lock_file(self) -> str:
        return os.path.join(self.folder, f"{self.tool}.lock")

    def source_of(self, package: Package | None) -> TomlTable | None:
        """The lock file's `source` table for this release."""
        entries = self.locked.get(canonical(package.name), ()) if package else ()
        same = (entry for entry in entries if package and entry.get("version") == package.version)
        return next((entry.get("source", {}) for entry in same), None)

    def index_of(self, package: Package) -> str | None:
        if (source := self.source_of(package)) is None:
            return None
        if self.tool == "poetry":
            return str(source.get("url")) if source.get("type") == "legacy" else PYPI
        return url if "://" in (url := str(source.get("registry"))) else None

    def is_needed_by_another(self, name: str) -> bool:
        """Whether a locked package needs `name`. The project's own entries do not count."""
        for entry in (entry for same in self.locked.values() for entry in same):
            if not _member_folder(entry):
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
        # Poetry keeps environments outside the project. The editable install leads back to it.
        installed = environment.ownership.installed.values()
        folders += [folder for record in installed for folder in record.folders]
    # The environment may also be behind a link, or in a folder chosen by the tool's settings.
    with suppress(FileNotFoundError):  # the working folder was deleted
        places = map(Path, [] if setup.root else [*setup.named, os.getcwd(), prefix])
        around = dict.fromkeys(
            str(folder) for place in places for folder in (place, *place.parents)
        )
        folders += (f for f in around if project_environment(f, setup.variables) == prefix)
    is_made_by_uv = "\nuv =" in filesystem.read_text_or_empty(os.path.join(prefix, "pyvenv.cfg"))
    for folder in folders:
        for tool in ("uv", "poetry") if is_made_by_uv else ("poetry", "uv"):
            lock = os.path.join(folder, f"{tool}.lock")
            if filesystem.is_file(lock):
                locked = read_lock(lock, filesystem)
                return Project(tool, folder, locked, _sections(folder, locked, filesystem))
    return None


class UvProject:
    def __init__(self, setup: Setup, project: Project, pip: Pip) -> None:
        self._setup = setup
        self.project = project
        self.pip = pip

    def install(self, actions: Sequence[Action]) -> Command:
        mode = actions[0].mode
        if mode is None:
            refuse_direct_sources(actions, self._setup)
            section = _section(actions, self.project, self._setup)
            return self._command("add", *section, *map(requirement, actions))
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
        _refuse_if_needed(actions, self.project)
        section = _section(actions, self.project, self._setup)
        return self._command("remove", *section, *names(actions))

    def _command(self, verb: str, *arguments: str) -> Command:
        setup, folder = self._setup, self.project.folder
        prefix = setup.environment.prefix or ""
        is_usual = setup.environment.filesystem.real(os.path.join(folder, ".venv")) == prefix
        start = (
            []
            if is_usual or setup.platform == "win32"
            else ["env", f"UV_PROJECT_ENVIRONMENT={setup.inside(prefix)}"]
        )
        command = [*start, "uv", verb, "--project", setup.inside(folder), *arguments]
        return Command(command, [Caveat(CaveatKind.CHANGES_PROJECT, folder)])


class PoetryProject:
    def __init__(self, setup: Setup, project: Project, pip: Pip) -> None:
        self._setup = setup
        self.project = project
        self.pip = pip

    def install(self, actions: Sequence[Action]) -> Command:
        mode = actions[0].mode
        if mode is InstallMode.UPGRADE:
            return self._command("update", *names(actions))
        source = self.project.source_of(self._setup.installed(actions[0])) or {}
        is_other_index = source.get("type") == "legacy"
        if mode is None:
            refuse_direct_sources(actions, self._setup)
            where = [f"--source={source.get('reference')}"] if is_other_index else []
            section = _section(actions, self.project, self._setup)
            extras, markers = zip(
                *(as_declared(a, self.project.sections) for a in actions), strict=True
            )
            if len(set(markers)) > 1:  # the option is for all packages of the command
                raise NoCommandError(CaveatKind.SPECIAL_ENTRY, self.project.sections[0].file)
            where += [f"--markers={markers[0]}"] if markers[0] else []
            return self._command("add", *section, *where, *map(requirement, actions, extras))
        # Poetry cannot reinstall, so use pip. The same release keeps the lock file valid.
        where = [f"--index-url={public_url(str(source.get('url')))}"] if is_other_index else []
        return Command([*self.pip.install(actions).arguments, *where])

    def remove(self, actions: Sequence[Action]) -> Command:
        _refuse_if_needed(actions, self.project)
        return self._command("remove", *names(actions))

    def _command(self, verb: str, *arguments: str) -> Command:
        """Poetry changes whichever environment is active, so set VIRTUAL_ENV to this one."""
        setup = self._setup
        active = ["env", f"VIRTUAL_ENV={setup.inside(setup.environment.prefix or '')}"]
        poetry = ["poetry", "-C", setup.inside(self.project.folder), verb, *arguments]
        caveat = Caveat(CaveatKind.CHANGES_PROJECT, self.project.folder)
        return Command([*(active if setup.platform != "win32" else []), *poetry], [caveat])


def read_lock(path: str, filesystem: FileSystem) -> dict[str, list[TomlTable]]:
    """The lock file's entries by name. Platforms or groups may get different releases."""
    locked: dict[str, list[TomlTable]] = {}
    with suppress(*MALFORMED):
        for entry in read_manifest(path, filesystem)["package"]:
            entry["source"] = dict(entry.get("source", {}))
            locked.setdefault(canonical(entry["name"]), []).append(entry)
    return locked


def _sections(
    folder: str, locked: dict[str, list[TomlTable]], filesystem: FileSystem
) -> list[RequirementGroup]:
    """The requirement groups of the project, then of each member of a uv workspace."""
    sections = project_sections(os.path.join(folder, "pyproject.toml"), filesystem)
    for name, (entry, *_) in locked.items():
        if (member := _member_folder(entry)) not in ("", ".") and not member.startswith(".."):
            path = os.path.join(folder, member, "pyproject.toml")
            sections += project_sections(path, filesystem, f"--package={name}")
    return sections


def _member_folder(entry: TomlTable) -> str:
    return str(entry["source"].get("editable") or entry["source"].get("virtual") or "")


def _section(actions: Sequence[Action], project: Project, setup: Setup) -> tuple[str, ...]:
    own = (group_of(setup.installed(a), project.sections, setup.requirements) for a in actions)
    return next((section.options for section in own if section), ())


def as_declared(action: Action, sections: Sequence[RequirementGroup]) -> tuple[str, str]:
    """The declared extras and marker, which Poetry's and pixi's `add` would otherwise drop."""
    package = Package(action.package or "", "", action.manager or "")
    for section in (section for section in sections if section.declares(package)):
        if canonical(package.name) in section.special:
            raise NoCommandError(CaveatKind.SPECIAL_ENTRY, section.file)
        wanted, _, marker = (section.entry(package) or "").partition(";")
        return "".join(re.findall(r"\[\w[\w., -]*\]", wanted)[:1]), marker.strip()
    return "", ""


def refuse_direct_sources(actions: Sequence[Action], setup: Setup) -> None:
    """Refuse packages from a path or URL: adding them by name would replace that source."""
    for package in filter(None, map(setup.installed, actions)):
        if source := direct_source(package, setup):
            raise NoCommandError(CaveatKind.OTHER_SOURCE, source[-1])


def _refuse_if_needed(actions: Sequence[Action], project: Project) -> None:
    if any(map(project.is_needed_by_another, names(actions))):
        raise NoCommandError(CaveatKind.LOCKED, project.folder)
