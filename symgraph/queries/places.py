"""Which scans a command's paths stand for. Each environment is judged by itself."""

import os
from collections.abc import Sequence
from typing import NamedTuple

from symgraph.environment.environment import as_root
from symgraph.environment.filesystem import FileSystem
from symgraph.environment.frozen import frozen_app
from symgraph.environment.images.contents import ImageContents
from symgraph.environment.mounted import contents_of, disk_of
from symgraph.environment.prefix import activated_prefix, prefix_holding
from symgraph.environment.projects import project_environment
from symgraph.environment.walk import walk
from symgraph.model.options import Options


class Place(NamedTuple):
    paths: list[str]
    prefix: str | None
    """None if it is to be found from the paths."""


def places(paths: Sequence[str], options: Options) -> list[Place]:
    disk, contents = disk_of(options), contents_of(options)
    if options.prefix or (options.exe and not paths):
        return [Place(list(paths), options.prefix)]
    if contents and not paths:
        return _in_image(contents, options)
    paths = [_whole(path, disk) for path in paths]
    homes = {path: _home(as_root(path, disk), disk) for path in paths}
    prefixes = list(dict.fromkeys(filter(None, homes.values())))
    if len(prefixes) < 2:
        return [Place(list(paths), None)]
    return [
        Place([path for path in paths if (homes[path] or prefixes[0]) == home], None)
        for home in prefixes
    ]


def _whole(path: str, disk: FileSystem) -> str:
    """The program of a frozen app stands for all that it carries."""
    app = frozen_app(root := as_root(path, disk), disk)
    return app.folder if app and app.program == root else path


def _home(path: str, disk: FileSystem) -> str | None:
    app = frozen_app(path, disk)
    return app.folder if app else prefix_holding(path, disk)


def _in_image(contents: ImageContents, options: Options) -> list[Place]:
    found = [Place(contents.folders_of(prefix), prefix) for prefix in contents.environments]
    disk = disk_of(options)
    others = [_whole(disk.real(path) or path, disk) for path in contents.other_paths()]
    listings = {path: walk(path, disk) for path in others}
    # One at a time: each may be a program of its own, or a folder for the image's Python.
    found += (Place([path], None) for path, listing in listings.items() if listing.files)
    return [place for place in found if place.paths] or [Place([os.sep], None)]


def with_project(paths: Sequence[str], options: Options) -> list[str]:
    """A project's folder stands for its environment, and for the binaries that it has built."""
    if len(paths) != 1 or options.prefix or options.exe or options.sysroot:
        return list(paths)
    disk = disk_of(options)
    folder = as_root(paths[0], disk)
    if prefix_holding(folder, disk) or not (prefix := project_environment(folder, os.environ)):
        return list(paths)
    if not walk(folder, disk).files:
        return [prefix]
    return list(paths) if activated_prefix() else [prefix, folder]
