"""File names in a form that is the same on every machine and with every Python."""

import ntpath
import os
from collections.abc import Iterable, Sequence
from itertools import takewhile

from symgraph.environment.files import NativeFile
from symgraph.environment.names import untagged
from symgraph.simulate.evidence import Evidence


def file_name(path: str) -> str:
    """The last part of a path of any system, in a form for comparing."""
    return untagged(ntpath.basename(path)).lower()


def shared_start(paths: Sequence[Sequence[str]]) -> list[str]:
    """The parts with which all of these split paths begin."""
    columns = zip(*paths, strict=False)
    return [column[0] for column in takewhile(lambda column: len(set(column)) == 1, columns)]


def refused_as(name: str, refused: Iterable[NativeFile], evidence: Evidence) -> NativeFile | None:
    """The file that has this name, or a link of this name, among those that the loader refused."""
    leaf = os.path.basename(name)
    for file in refused:
        folder, own = os.path.split(file.path)
        if (
            own.lower() == leaf.lower()
            or evidence.environment.files.open(os.path.join(folder, leaf)) is file
        ):
            return file
    return None
