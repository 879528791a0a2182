"""Names of files that hold from one machine, and one Python, to the next."""

import ntpath
import re
from collections.abc import Sequence
from itertools import takewhile

_PYTHON_TAG = re.compile(r"\.(?:cpython-|cp)\d[\w-]{0,60}(?=\.(?:so|pyd)$)|(?<=python)\d\.\d+")


def untagged(path: str) -> str:
    """Without the marks of a Python version."""
    return _PYTHON_TAG.sub("", path)


def file_name(path: str) -> str:
    """The last part of a path of any system, in a form for comparing."""
    return untagged(ntpath.basename(path)).lower()


def shared_start(paths: Sequence[Sequence[str]]) -> list[str]:
    """The parts with which all of these split paths begin."""
    columns = zip(*paths, strict=False)
    return [column[0] for column in takewhile(lambda column: len(set(column)) == 1, columns)]
