"""What a file's name suggests."""

import re

_LIBRARY = re.compile(r"\.(so(\.\d[\w-]*)*|dylib|dll|pyd)$", re.IGNORECASE)
_PYTHON_TAG = r"\.(?:cpython-|cp|pypy)\d[\w-]{0,60}"
_TAGGED_SUFFIX = re.compile(rf"{_PYTHON_TAG}\.(?:so|pyd)$")
_PYTHON_VERSION = re.compile(rf"{_PYTHON_TAG}(?=\.(?:so|pyd)$)|(?<=python)\d\.\d+")
_BUNDLING_HASH = re.compile(r"-[0-9a-f]{8}\.")

# A scan looks inside every other file, so this list only saves time.
_OTHER_SUFFIXES = """
    a c cc cfg cmake conf cpp css csv cu cuh f90 gif gz h hh hpp html hxx inc ini inl ipp jar jpg js
    json la lib map mat md mjs mo npy npz o obj pc pdf pl pm png pod pxd pxi py pyc pyi pyx qm qml
    rb rd rda rdb rds rdx rs rst svg tcl toml ts ttf txt typed xml xz yaml yml zip
"""
_NEVER_NATIVE = frozenset(_OTHER_SUFFIXES.split())


def is_library_name(name: str) -> bool:
    return _LIBRARY.search(name) is not None


def is_bundled_name(name: str) -> bool:
    """Whether it has the hash that auditwheel puts into the name of a wheel's private copy."""
    return _BUNDLING_HASH.search(name) is not None


def tagged_suffix(name: str) -> str | None:
    """An extension module's suffix, if it names a Python: `.cpython-312-darwin.so`."""
    found = _TAGGED_SUFFIX.search(name)
    return found[0] if found else None


def untagged(path: str) -> str:
    """`path` without Python version tags."""
    return _PYTHON_VERSION.sub("", path)


def may_be_native(name: str) -> bool:
    _, dot, suffix = name.rpartition(".")
    return not dot or suffix not in _NEVER_NATIVE


def needs_an_owner(name: str) -> bool:
    """Whether a finding could ever ask who owns this file."""
    return name.endswith(".py") or may_be_native(name)
