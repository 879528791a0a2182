"""Finds search paths that point to a build folder, a missing folder or the working folder."""

import os
import re
from collections.abc import Iterable
from typing import Literal

from symgraph.environment.files import NativeFile
from symgraph.loader.image import Image
from symgraph.simulate.evidence import FirstLoads, StalePath
from symgraph.simulate.world import World

PIP_BUILD_FOLDER = re.compile(r"pip-build-env-[^/]*|builds-v\d+/\.tmp[^/]*")
"""The isolated environment in which pip, or uv, builds a wheel."""
_BUILD_FOLDER = re.compile(
    rf"{PIP_BUILD_FOLDER.pattern}|/(pip-(install|req-build|wheel)-|conda-bld/|_?(h|build)_env|"
    r"feedstock_root/|(cmake-)?build([-_.][^/]*)?(/|$))"
)


def stale_paths(
    world: World, files: Iterable[NativeFile], first_loads: FirstLoads
) -> tuple[StalePath, ...]:
    asked_about = set(files)
    found_through: dict[Image, list[tuple[str, str]]] = {}
    for _, links, _ in first_loads.values():
        for link in links:
            if link.owner and link.image:
                place = os.path.abspath(os.path.dirname(link.image.path))
                found_through.setdefault(link.owner, []).append((place, link.dependency.name))

    stale = []
    for file, (image, _, _) in first_loads.items():
        for search_path in image.binary.search_paths if file in asked_about else ():
            for entry in dict.fromkeys(search_path.folders):
                folder = world.loader.expand(entry, image)
                if folder is not None and (problem := _problem(entry, folder, world)):
                    place = os.path.abspath(folder)
                    names = [name for at, name in found_through.get(image, ()) if at == place]
                    stale.append(StalePath(file, search_path.tag, entry, problem, tuple(names)))
    return tuple(stale)


def _problem(
    entry: str, folder: str, world: World
) -> Literal["build-folder", "working-folder", "nothing"] | None:
    if not os.path.isabs(folder):
        return "working-folder"
    real = world.environment.filesystem.real(folder)
    if os.path.isabs(entry) and _BUILD_FOLDER.search(entry):
        return None if real and world.environment.contains(real) else "build-folder"
    return None if real else "nothing"
