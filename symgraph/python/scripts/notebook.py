"""The Python in a Jupyter notebook. Magics and shell lines are replaced, line for line."""

import json
import re
import textwrap
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

import msgspec

from symgraph.model.errors import SymgraphError
from symgraph.python.syntax.statements import first_error_line

_MOST_CELL_LINES = 10_000
_MOST_MAGICS = 200
_MOST_POSSIBLE_MAGICS = 500
"""Lines that look like a magic. Testing one costs a parse of the cell."""

_RUNS_PYTHON = ("time", "timeit", "prun", "capture")
# These change what later cells import, or run Python of their own in the kernel.
_NOT_FOLLOWED = ("run", "cd", "load", "cython", "pip", "conda", "mamba", "uv")
_INSTALLS = re.compile(r"\b(?:pip3?|conda|mamba|micromamba|uv|apt|apt-get)\b.{0,100}install\b")
_NO_INSTALL = "what a shell line installs is not known"
_MAGIC = re.compile(
    r"(?P<indent>\s*)(?:(?P<target>[\w, .]+)=\s*(?=[%!]))?"
    r"(?:%(?P<name>\w+)\s*(?P<rest>.*)|[!?].*|[\w.*]+\?+\s*"
    r"|(?P<bare>pip|conda|cd|ls|cat) (?!\s*(?:[-+|]?=|[,(])).*)"
)


class Cell(NamedTuple):
    number: int
    """From 1, counting cells of every kind."""
    lines: list[str]
    left_out: list[str]


class _SavedCell(msgspec.Struct):
    cell_type: str
    source: str | list[str] = ""


class _Kernel(msgspec.Struct):
    name: str = ""
    language: str = "python"


class _Metadata(msgspec.Struct):
    kernelspec: _Kernel | None = None


class _Notebook(msgspec.Struct):
    cells: list[_SavedCell]
    metadata: _Metadata | None = None


def read_notebook(name: str, data: bytes) -> tuple[list[Cell], str]:
    """The cells of code, and the name of the kernel."""
    try:
        notebook = msgspec.convert(json.loads(data), _Notebook)
    except (ValueError, RecursionError, msgspec.ValidationError) as error:
        raise SymgraphError(f"{name}: is not a notebook of format 4: {error}") from None
    kernel = notebook.metadata and notebook.metadata.kernelspec
    if kernel and not kernel.language.lower().startswith("python"):
        raise SymgraphError(f"{name}: its language is {kernel.language}, and not Python")
    cells = [
        _as_python(number, re.split(r"\r\n?|\n", textwrap.dedent("".join(cell.source))))
        for number, cell in enumerate(notebook.cells, 1)
        if cell.cell_type == "code"
    ]
    return cells, kernel.name if kernel else ""


def _as_python(number: int, lines: list[str]) -> Cell:
    if len(lines) > _MOST_CELL_LINES:
        return Cell(number, [], [f"it has more than {_MOST_CELL_LINES:,} lines"])
    first = next((index for index, line in enumerate(lines) if line.strip()), 0)
    if whole := re.match(r"%%(\w*)", lines[first]):
        if whole[1] not in _RUNS_PYTHON:
            left_out = [f"{whole[0]} is not followed"] * (whole[1] in _NOT_FOLLOWED)
            return Cell(number, [], left_out + [_NO_INSTALL] * any(map(_INSTALLS.search, lines)))
        lines[first] = ""
    left_out = []
    magics = _magics(lines)
    for _ in range(_MOST_MAGICS):
        if (error := _first_error(lines)) is None:
            return Cell(number, lines, left_out)
        if (found := next(magics, None)) is None:
            return Cell(number, [], [f"line {error} cannot be read as Python"])
        index, magic = found
        if (name := magic["name"] or magic["bare"]) in _NOT_FOLLOWED:
            left_out.append(f"%{name} is not followed")
        elif _INSTALLS.search(lines[index]):
            left_out.append(_NO_INSTALL)
        end = index
        while lines[end].endswith("\\") and end + 1 < len(lines):
            end += 1
        lines[index : end + 1] = [magic["indent"] + _translated(magic), *[""] * (end - index)]
    return Cell(number, [], [f"it has more than {_MOST_MAGICS} magics"])


def _magics(lines: list[str]) -> Iterator[tuple[int, re.Match[str]]]:
    """The caller must replace each one in `lines` before it takes the next."""
    possible = ((n, magic) for n, line in enumerate(lines) if (magic := _MAGIC.fullmatch(line)))
    for index, magic in islice(possible, _MOST_POSSIBLE_MAGICS):
        # If the code before it is incomplete, `% x` is the rest of an expression or a string.
        if _first_error([magic[0].strip()]) and not _first_error(lines[:index]):
            yield index, magic


def _translated(magic: re.Match[str]) -> str:
    name, rest = magic["name"], (magic["rest"] or "").strip()
    if name in _RUNS_PYTHON:
        code = re.sub(r"^(-[a-z] ?\d*\s+)*", "", rest)
        return f"{magic['target']}= {code}" if magic["target"] else code or "pass"
    if magic["target"]:
        return f"{magic['target']}= input()"  # a value that cannot be known
    if name in ("load_ext", "reload_ext") and re.fullmatch(r"\w+(\.\w+)+", rest):
        return f"import {rest}"  # one with no dot may be IPython's own, under another name
    if name in ("env", "set_env") and (setting := re.fullmatch(r"(\w+)[= ]\s*(.*)", rest)):
        return f"__import__('os').environ[{setting[1]!r}] = {setting[2]!r}"
    return "pass"


def _first_error(lines: list[str]) -> int | None:
    return first_error_line("\n".join(lines).encode(errors="replace"))
