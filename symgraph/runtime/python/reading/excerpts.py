"""A statement's source in pieces, so that a block is parsed only if it runs.

Most of a statement that an import runs is branches for other platforms and the bodies of
functions. Once it has been parsed whole, its long blocks are known. Each is *folded*: cut out as an
excerpt of its own, with a `pass` in its place. Later runs parse the pieces that they reach.
"""

import ast
import re
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

from symgraph.runtime.python.reading.text import parse

_MIN_FOLDED_LINES = 5
_MAX_DEPTH = 8
_ELIF = re.compile(r"elif\b")


class Excerpt(NamedTuple):
    """Plain data, which comes back from the cache as a list."""

    line: int
    code: str
    folded: list["Excerpt"]


class Fold(ast.stmt):
    """The only statement of a block that has been folded."""

    def __init__(self, excerpt: Excerpt) -> None:
        self._excerpt = excerpt

    @cached_property
    def statements(self) -> list[ast.stmt]:
        return unfold(self._excerpt) or []


def opened(block: Sequence[ast.stmt]) -> Sequence[ast.stmt]:
    """A block's real statements."""
    return block[0].statements if block and type(block[0]) is Fold else block


def fold(line: int, code: str, body: list[ast.stmt], depth: int = 0) -> Excerpt:
    """The excerpt of `code`, which starts at `line` and parses as `body`."""
    folded: list[Excerpt] = []
    lines = code.split("\n")
    is_plain = "\r" not in code and "\f" not in code  # these upset the count of lines or columns
    blocks = list(_blocks(body)) if is_plain and depth < _MAX_DEPTH else []
    for block in blocks:
        decorators = getattr(block[0], "decorator_list", None)
        first = (decorators or block)[0].lineno
        start, end = first - line, (block[-1].end_lineno or first) - line + 1
        if end - start < _MIN_FOLDED_LINES:
            continue
        indent, opening = lines[start][: block[0].col_offset], lines[start][block[0].col_offset :]
        starts_line = opening.startswith("@") if decorators else not _ELIF.match(opening)
        if indent.isspace() and starts_line and not lines[end - 1].endswith("\\"):
            folded.append(fold(first, "\n".join(lines[start:end]), block, depth + 1))
            lines[start:end] = [f"{indent}pass", *[""] * (end - start - 1)]
        else:
            blocks += _blocks(block)
    return Excerpt(line, "\n".join(lines), folded)


def unfold(excerpt: Excerpt) -> list[ast.stmt] | None:
    """The statements of an excerpt, with the file's own line numbers."""
    line, code, folded = excerpt
    if code.startswith((" ", "\t")):
        wrapped = parse(f"if 1:\n{code}", line - 1)
        body = wrapped[0].body if wrapped and isinstance(wrapped[0], ast.If) else None
    else:
        body = parse(code, line)
    waiting = {inner[0]: inner for inner in folded}
    blocks = list(_blocks(body)) if body and waiting else []
    for block in blocks:
        if isinstance(block[0], ast.Pass) and block[0].lineno in waiting:
            block[0] = Fold(waiting[block[0].lineno])
        else:
            blocks += _blocks(block)
    return body


def _blocks(body: list[ast.stmt]) -> Iterator[list[ast.stmt]]:
    """The outermost blocks in some statements that may go unrun. A class's body always runs."""
    for node in body:
        if isinstance(node, ast.ClassDef):
            yield from _blocks(node.body)
        elif isinstance(node, ast.FunctionDef):
            yield node.body
        elif isinstance(node, ast.If):
            yield from filter(None, (node.body, node.orelse))
        elif isinstance(node, ast.Try):
            handlers = [handler.body for handler in node.handlers]
            yield from filter(None, (node.body, *handlers, node.orelse))
