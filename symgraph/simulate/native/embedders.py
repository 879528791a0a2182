"""Programs that embed Python. Their libraries come before those of any extension module."""

import os

from symgraph.binary.record import Binary, Kind

_STARTERS = ("Py_Initialize", "Py_InitializeEx", "Py_InitializeFromConfig")


def embeds_python(path: str, binary: Binary | None) -> bool:
    if binary is None or binary.kind is not Kind.PROGRAM:
        return False
    tables = (binary.imports, binary.exports)
    starts = any(
        len(table.find(mark + name)) for table in tables for name in _STARTERS for mark in ("", "_")
    )
    return starts and not os.path.basename(path).lower().startswith(("python", "pypy"))
