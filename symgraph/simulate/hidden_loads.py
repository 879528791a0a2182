"""Which unchecked Python code could hide a native load. The rest is not worth a reader's time."""

import os
import re
from collections.abc import Iterable, Set
from functools import cache

from symgraph.environment.names import is_library_name
from symgraph.model.finding import Unchecked
from symgraph.simulate.world import Run, World

_IMPORT = re.compile(r"""(?:from|import)(?: +|_module\(\s*['"]|__\(\s*['"])(\w+)""")


def harmless_lines(
    world: World, runs: Iterable[Run], leading_to: Set[str] | None
) -> set[Unchecked]:
    """The unchecked lines of packages that have no binary, name no loader and lead to none.

    A package leads to one if it can import a module of `leading_to`. By default that is any with
    a binary. A scan makes each import by itself too, so there it is only those that fail.
    """
    runs, environment = list(runs), world.environment
    places = world.runtime.top_level_modules() if world.runtime else {}

    @cache
    def files_of(package: str) -> list[str]:
        tops = [place for name, place in places.items() if name.partition(".")[0] == package]
        return [path for top in tops for path in _files_under(top, world)]

    @cache
    def has_binary(package: str) -> bool:
        return any(map(is_library_name, files_of(package)))

    @cache
    def imported_by(package: str) -> set[str]:
        sources = (path for path in files_of(package) if path.endswith(".py"))
        texts = map(environment.filesystem.read_text_or_empty, sources)
        near = (t for t in texts if leading_to is None or any(name in t for name in leading_to))
        return {name for text in near for name in _IMPORT.findall(text)}

    @cache
    def matters(package: str) -> bool:
        if not files_of(package) or has_binary(package):
            return True
        if leading_to is not None:
            return bool(leading_to) and not leading_to.isdisjoint(imported_by(package))
        return any(map(has_binary, imported_by(package)))

    lines = {each for run in runs for each in run.result.far_from_loaders}
    far = {line for line, package in lines if not matters(package)}
    near = (set(r.result.unchecked).difference(dict(r.result.far_from_loaders)) for r in runs)
    return far.difference(*near)


def _files_under(top: str, world: World) -> list[str]:
    disk = world.environment.filesystem
    folders, files = [top], [] if disk.is_dir(top) else [top]
    for folder in folders:
        for name, entry in disk.entries(folder).items():
            if name != "__pycache__":
                is_folder = entry.is_dir(follow_symlinks=False)
                (folders if is_folder else files).append(os.path.join(folder, name))
    return files
