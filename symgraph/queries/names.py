"""Names of files that hold from one machine, and one Python, to the next."""

import ntpath
from collections.abc import Sequence
from itertools import takewhile

from symgraph.environment.names import untagged


def file_name(path: str) -> str:
    """The last part of a path of any system, in a form for comparing."""
    return untagged(ntpath.basename(path)).lower()


def shared_start(paths: Sequence[Sequence[str]]) -> list[str]:
    """The parts with which all of these split paths begin."""
    columns = zip(*paths, strict=False)
    return [column[0] for column in takewhile(lambda column: len(set(column)) == 1, columns)]
