"""What a plan could touch: the environment's folders, and the files of its project."""

import os
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import PurePath

from symgraph.commands.fix.applying.saved import state_folder
from symgraph.commands.fix.applying.snapshot import Extent, content_mark
from symgraph.commands.fix.search.state import Change
from symgraph.environment.filesystem import is_under
from symgraph.environment.overlay import Changes
from symgraph.environment.records import canonical
from symgraph.installers.commands import Commands

_SCRIPTS = ("-post-link.sh", "-pre-link.sh", "-pre-unlink.sh", "-link.bat", "-unlink.bat")


def extent_of(changes: Sequence[Change], files: Changes, commands: Commands) -> Extent:
    environment, real_folder = commands.setup.environment, cache(os.path.realpath)
    ownership, prefix, python = environment.ownership, environment.prefix or "", environment.python

    def real(path: str) -> str:
        """An installer writes through links to folders."""
        return os.path.join(real_folder(os.path.dirname(path)), os.path.basename(path))

    records = [*filter(None, (commands.site_folder(change.old) for change in changes))]
    owners = (os.path.dirname(folder) for folder in records if folder.endswith("conda-meta"))
    condas = {*owners, *([prefix] if commands.conda() else [])}
    # Outside conda, take only these folders: the prefix may be /usr/local, or a whole project.
    sites = [*records, *(python.site_folders if python else ())]
    scripts = (os.path.join(prefix, name) for name in ("bin", "Scripts", ".lock"))
    roots = {*condas, *(os.path.realpath(path) for path in (*sites, *scripts))}
    if python and python.user_site in records:
        roots.add(os.path.realpath(PurePath(python.user_site or "").parents[2] / "bin"))
    histories = (os.path.join(folder, "conda-meta", "history") for folder in condas)
    project = map(os.path.realpath, _project_files(commands))
    planned = {*map(real, (*files.added, *files.removed)), *histories, *project}
    roots |= {_top_of(path) for path in planned if not any(is_under(path, r) for r in roots)}
    changed = {change.old for change in changes}
    others = (ownership.paths_to_remove(p) for p in ownership.installed if p not in changed)
    caches = (os.path.join(folder, name) for folder in condas for name in ("pkgs", "envs"))
    return Extent(
        roots=roots,
        skipped={*caches, os.path.realpath(state_folder())},
        planned=planned,
        expected={content_mark(real(path), stored) for path, stored in files.added.items()},
        of_others={real(path) for paths in others for path in paths} - planned,
        names={canonical(change.package.name) for change in changes},
    )


def runs_scripts(extent: Extent) -> bool:
    return any(path.endswith(_SCRIPTS) for path in extent.planned)


def _project_files(commands: Commands) -> Iterator[str]:
    if project := commands.project:
        yield project.lock_file
        yield from (section.file for section in project.sections)
    if pixi := commands.pixi(commands.setup.environment.prefix):
        yield pixi.manifest.path
        yield os.path.join(os.path.dirname(pixi.manifest.path), "pixi.lock")


def _top_of(path: str) -> str:
    """The path, or the outermost folder that must be made for it."""
    while not os.path.exists(os.path.dirname(path)):
        path = os.path.dirname(path)
    return path
