"""Names of files that hold from one machine, and one Python, to the next."""

import ntpath
import re

_PYTHON_TAG = re.compile(r"\.(?:cpython-|cp)\d[\w-]{0,60}(?=\.(?:so|pyd)$)|(?<=python)\d\.\d+")


def untagged(path: str) -> str:
    """Without the marks of a Python version."""
    return _PYTHON_TAG.sub("", path)


def file_name(path: str) -> str:
    """The last part of a path of any system, in a form for comparing."""
    return untagged(ntpath.basename(path)).lower()
