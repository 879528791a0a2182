"""Reads a script or a notebook. Nothing in it is run."""

import os
import re
from dataclasses import dataclass

from symgraph.environment.filesystem import FileSystem
from symgraph.model.errors import SymgraphError
from symgraph.model.finding import CellSource, Source, Unchecked
from symgraph.python.scripts.notebook import read_notebook
from symgraph.python.syntax.sources import MAX_SOURCE_BYTES, plain_text

MAX_NOTEBOOK_BYTES = 256 << 20

_STARTS_PYTHON = re.compile(rb"#![^\n]*\b(python|pypy)")


@dataclass(frozen=True)
class Script:
    path: str
    code: bytes
    folder: str
    """The folder that comes first on the script's search path."""
    cells: tuple[CellSource, ...] = ()
    """For a notebook, where each line of `code` is from."""
    unchecked: tuple[Unchecked, ...] = ()
    kernel: str = ""
    """For a notebook, the name of its Jupyter kernel."""

    def as_written(self, source: Source) -> Source:
        """A line of `code` as the user knows it. Other files' lines stay as they are."""
        is_in_cell = source.file == self.path and 0 < source.line <= len(self.cells)
        return self.cells[source.line - 1] if is_in_cell else source


def is_script(name: str, disk: FileSystem) -> bool:
    """Whether `name` is a script. `train.py` could also be the submodule `py` of `train`."""
    is_path = bool(os.path.dirname(name))
    if name.lower().endswith((".py", ".pyw")):
        return is_path or disk.is_file(name) or not name.rpartition(".")[0].isidentifier()
    if is_path and not name.lower().endswith(".ipynb"):
        try:
            with disk.open(name) as file:
                return _STARTS_PYTHON.match(file.read(256)) is not None
        except OSError:
            return False
    return name.lower().endswith(".ipynb")


def read_script(name: str, disk: FileSystem) -> Script:
    path, is_notebook = os.path.abspath(name), name.lower().endswith(".ipynb")
    limit = MAX_NOTEBOOK_BYTES if is_notebook else MAX_SOURCE_BYTES
    try:
        if disk.size(path) > limit:
            raise SymgraphError(f"{name}: is larger than {limit >> 20} MiB")
        data = disk.read_bytes(path)
        data = data if is_notebook else plain_text(data)
    except OSError as error:
        raise SymgraphError(f"{name}: {error.strerror}") from None
    if not is_notebook:
        return Script(path, data, os.path.dirname(disk.real(path) or path))
    cells, kernel = read_notebook(name, data)
    lines = {
        CellSource(path, number, cell.number): line
        for cell in cells
        for number, line in enumerate(cell.lines, 1)
    }
    return Script(
        path,
        "\n".join(lines.values()).encode(errors="replace"),
        os.path.dirname(path),
        tuple(lines),
        tuple(Unchecked(path, f"cell {c.number}: {why}") for c in cells for why in c.left_out),
        kernel,
    )
