"""Turns a pasted log into plain lines."""

import re
from collections import Counter
from collections.abc import Iterator
from itertools import pairwise
from typing import BinaryIO

import webencodings

from symgraph.model.errors import SymgraphError

MOST_BYTES = 16 << 20

_ESCAPE = r"(?:\x1b|\^\[|␛|\\u001b|\\x1b|\\033)"
_INVISIBLE = re.compile(
    rf"{_ESCAPE}\[[0-9;?]{{0,64}}+[A-Za-z]"  # colours and cursor moves, raw or spelled out
    r"|\x1b\][^\x07\x1b\n]{0,2048}+(?:\x07|\x1b\\)"  # titles and links
    r"|[\x00-\x08\x0e-\x1f\x7f\u200b\ufeff]"
)
_TIME = r"\d\d:\d\d:\d\d(?:[.,]\d{1,9})?(?:Z|[+-]\d\d:?\d\d)?"
_MARGINS = (
    rf"(?:[^\t]{{1,100}}+\t[^\t]{{1,100}}+\t)?\[?(?:\d{{4}}[-/]\d\d[-/]\d\d[T ])?{_TIME}\]?",
    r"#\d{1,4} \d{1,5}\.\d{1,3}",  # docker build
    r"\[(?:rank|default)\d{1,5}\]:",  # one process of many
    r"[\w.-]{1,60}+ {1,30}+\|",  # docker compose
    r"E(?= )",  # pytest
    r"[>│|](?= )",
)
_MARGIN = re.compile(rf"(?:(?:{'|'.join(_MARGINS)}) ?){{0,3}}")
_USUAL_WIDTHS = (72, 76, 78, 79, 80, 100, 120, 132)
_WIDTHS = range(40, 300)
_SENTENCE = re.compile(r"(?:\S{1,30}+ ){12}")
_NEW_LINE = re.compile(r"\t|  \s*+\S|Traceback |[\w.]{0,60}(?:Error|Warning): ")


def read_log(stream: BinaryIO, name: str) -> str:
    data = stream.read(MOST_BYTES + 1)
    if len(data) > MOST_BYTES:
        raise SymgraphError(
            f"{name}: is larger than {MOST_BYTES >> 20} MiB. Pass the part with the error, "
            "as with `tail -n 5000`"
        )
    text: str = webencodings.decode(data, "utf-8")[0]
    if not text.strip():
        raise SymgraphError(
            f"{name}: is empty. Errors go to standard error, so add 2>&1 before the |. A program "
            "that crashes may print nothing: run it as `symgraph run -- COMMAND`, or with "
            "`python -X faulthandler`"
        )
    if 4 * text.count("\N{REPLACEMENT CHARACTER}") > len(text):
        raise SymgraphError(f"{name}: is not text. If it is compressed, unpack it first")
    return text


def cleaned(log: str) -> str:
    """Without colours, margins, blank lines and runs of spaces, and with cut lines rejoined."""
    lines = _INVISIBLE.sub("", log).replace("\r\r", "\r").splitlines()
    joined = "".join(_rejoined(lines))
    return "\n".join(filter(None, (" ".join(line.split()) for line in joined.split("\n"))))


def _rejoined(lines: list[str]) -> Iterator[str]:
    """A terminal cuts lines at one column, and so leaves many of that length and none longer.

    In a bug report, that holds only for one paragraph, and not for its author's own sentences.
    """
    bodies = {line: _MARGIN.sub("", line, count=1) for line in set(lines)}
    lengths = Counter(length for length, _ in {(len(line), b) for line, b in bodies.items()})
    for block in _paragraphs(lines):
        longest = {max(map(len, block)), max(len(x) for x in block if not _is_sentence(x))}
        widths = {n for n in longest if n in _USUAL_WIDTHS or (n in _WIDTHS and lengths[n] > 1)}
        for line, following in pairwise(block):
            is_cut = len(line) in widths and following and not _NEW_LINE.match(bodies[following])
            yield bodies[line] if is_cut else f"{bodies[line]}\n"


def _paragraphs(lines: list[str]) -> Iterator[list[str]]:
    """Split into paragraphs, each ending in an empty line.

    A paragraph whose lines are too short to have been cut joins the next.
    """
    start, has_long_line = 0, False
    for place, line in enumerate(lines):
        if len(line) >= _WIDTHS.start:
            has_long_line = True
        elif has_long_line and (not line or line.startswith("```")):
            yield [*lines[start:place], ""]
            start, has_long_line = place, False
    yield [*lines[start:], ""]


def _is_sentence(line: str) -> bool:
    return (
        len(line) >= _WIDTHS.start and _SENTENCE.match(line) is not None and "Error: " not in line
    )
