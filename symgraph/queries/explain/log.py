"""From a log as it was pasted to plain lines."""

import re
from typing import BinaryIO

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


def read_log(stream: BinaryIO, name: str) -> str:
    data = stream.read(MOST_BYTES + 1)
    if len(data) > MOST_BYTES:
        raise SymgraphError(
            f"{name}: is larger than {MOST_BYTES >> 20} MiB. Pass the part with the error, "
            "as with `tail -n 5000`"
        )
    text = data.decode(errors="replace")
    if not text.strip():
        raise SymgraphError(f"{name}: is empty. Errors go to standard error: add 2>&1 before the |")
    return text


def cleaned(log: str) -> str:
    """Without colours, margins, blank lines and runs of spaces, and with cut lines rejoined."""
    lines = _INVISIBLE.sub("", log).replace("\r\r", "\r").splitlines()
    bodies = {line: _MARGIN.sub("", line, count=1) for line in set(lines)}
    width = _cut_at(bodies)
    joined = "".join(bodies[line] + ("" if len(line) == width else "\n") for line in lines)
    return "\n".join(filter(None, (" ".join(line.split()) for line in joined.split("\n"))))


def _cut_at(bodies: dict[str, str]) -> int | None:
    """The column at which a terminal cut the lines, if one did. It leaves many of one length."""
    width = max(map(len, bodies), default=0)
    full = {body for line, body in bodies.items() if len(line) == width}
    return width if width in _USUAL_WIDTHS or (width in _WIDTHS and len(full) > 1) else None
