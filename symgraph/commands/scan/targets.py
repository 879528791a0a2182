"""Splits a command's paths into scans. Each environment is scanned by itself."""

import os
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from symgraph.environment.activation import AFFECTS_LOADING
from symgraph.environment.environment import as_root
from symgraph.environment.filesystem import FileSystem, is_under
from symgraph.environment.frozen import frozen_app
from symgraph.environment.images.contents import ImageContents
from symgraph.environment.mounted import contents_of, disk_of
from symgraph.environment.prefix import activated_prefix, prefix_holding
from symgraph.environment.projects import project_environment
from symgraph.environment.walk import walk
from symgraph.model.finding import Unchecked
from symgraph.model.groups import grouped
from symgraph.model.options import Options

_SYSTEM_LEFT_OUT = (
    "was scanned only as far as the rest needs it. For all of it, use `--sysroot IMAGE /usr`"
)
_NOT_STARTED = "has programs that the image's command does not start. Use `--sysroot IMAGE PATH`"


class ScanPart(NamedTuple):
    paths: list[str]
    prefix: str | None
    """None if it is to be found from the paths."""
    variables: Mapping[str, str] | None = None
    """For a program that an image starts with variables of its own."""


def scan_parts(paths: Sequence[str], options: Options) -> list[ScanPart]:
    disk, contents = disk_of(options), contents_of(options)
    if options.prefix or (options.exe and not paths):
        return [ScanPart(list(paths), options.prefix)]
    if contents and not paths:
        return _in_image(contents, options)
    paths = [_app_folder_or_path(path, disk) for path in paths]
    homes = {path: _environment_of(as_root(path, disk), disk) for path in paths}
    prefixes = list(dict.fromkeys(filter(None, homes.values())))
    if len(prefixes) < 2:
        return [ScanPart(list(paths), None)]
    return [
        ScanPart([path for path in paths if (homes[path] or prefixes[0]) == home], None)
        for home in prefixes
    ]


def _app_folder_or_path(path: str, disk: FileSystem) -> str:
    """For a frozen app's program, the app's whole folder. Any other path is unchanged."""
    app = frozen_app(root := as_root(path, disk), disk)
    return app.folder if app and app.program == root else path


def _environment_of(path: str, disk: FileSystem) -> str | None:
    app = frozen_app(path, disk)
    return app.folder if app else prefix_holding(path, disk)


def _in_image(contents: ImageContents, options: Options) -> list[ScanPart]:
    """The parts of an image. Programs are listed by path, so one that cannot start is an error."""
    image, disk = contents.image, disk_of(options)
    found = [ScanPart(contents.folders_of(prefix), prefix) for prefix in contents.environments]
    # One at a time: each may be a program of its own, or a folder for the image's Python.
    found += (ScanPart([path], None) for path in contents.other_folders() if walk(path, disk).files)
    found = [part for part in found if part.paths]
    programs = {path: each for path, each in image.programs.items() if walk(path, disk).files}
    if not image.command:
        system = contents.system_commands() if found else [os.sep]
        found.append(ScanPart(system, None))
    if not (image.has_known_program or image.failed_starts):
        programs = dict.fromkeys(contents.added_programs, image.variables) | programs
    rest = []
    for path, variables in programs.items():
        whole = _app_folder_or_path(as_root(path, disk), disk)
        home = next((p for p in found if any(is_under(whole, each) for each in p.paths)), None)
        if _for_loader(variables) != _for_loader(image.variables):
            found.append(ScanPart([whole], None, {**variables, **options.set_variables}))
        elif home is None:
            rest.append(whole)
        elif whole not in home.paths and os.path.dirname(whole) != f"{home.prefix}/bin":
            home.paths.append(whole)
    found += (
        ScanPart(same, None) for same in grouped(rest, lambda path: _environment_of(path, disk))
    )
    return [part for part in found if part.paths] or [ScanPart([os.sep], None)]


def _for_loader(variables: Mapping[str, str]) -> dict[str, str]:
    return {name: text for name, text in variables.items() if AFFECTS_LOADING.fullmatch(name)}


def left_out_of_image(contents: ImageContents, scanned: Sequence[ScanPart]) -> Iterator[Unchecked]:
    paths = [path for part in scanned for path in part.paths]
    if os.sep not in paths:
        yield Unchecked("/usr", _SYSTEM_LEFT_OUT)
    others = (p for p in contents.added_programs if not any(is_under(p, each) for each in paths))
    for folder in dict.fromkeys(map(os.path.dirname, others)):
        yield Unchecked(folder, _NOT_STARTED)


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
