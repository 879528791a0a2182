"""The graph as one page that works offline.

Nothing from a scanned file is ever written as markup. It travels as compressed JSON in base64, and
the script sets it as text. Symbols, which are most of the bytes, travel apart from the rest, so
that the findings show before they are unpacked. The page also carries the JSON report, which its
script never reads: `commands/shared/saved_reports.py` does, for `diff`.
"""

import base64
import gzip
import hashlib
import json
from collections.abc import Mapping
from importlib.resources import files
from string import Template
from typing import Any

from symgraph.commands.graph.graph import Picture
from symgraph.model.text import printable
from symgraph.report.graph.page_graph import graph_data
from symgraph.report.graph.page_symbols import symbol_data
from symgraph.report.json import render

_SCRIPTS = (
    *("dom", "copy", "data", "symbols", "search", "pasted", "diagram", "scenes"),
    *("views/parts", "views/finding", "views/library", "views/symbol", "views/overview"),
    *("list", "navigation", "keyboard", "app"),
)


def page(picture: Picture) -> str:
    script = "\n".join(_asset(f"{name}.js") for name in _SCRIPTS)
    style = _asset("page.css")
    return Template(_asset("page.html")).substitute(
        script=script,
        script_hash=_digest(script),
        style=style,
        style_hash=_digest(style),
        graph=_packed(_as_json(graph_data(picture))),
        symbols=_packed(_as_json(symbol_data(picture))),
        report=_packed(render(picture.whole)),
    )


def _packed(text: str) -> str:
    return base64.b64encode(gzip.compress(text.encode(), compresslevel=6, mtime=0)).decode()


def _as_json(data: Mapping[str, Any]) -> str:
    return json.dumps(_printable(data), separators=(",", ":"))


def _printable(value: Any) -> Any:
    if isinstance(value, str):
        return printable(value)
    if isinstance(value, dict):
        return {key: _printable(item) for key, item in value.items()}
    return list(map(_printable, value)) if isinstance(value, list | tuple) else value


def _asset(name: str) -> str:
    return (files(__package__) / "page" / name).read_text(encoding="utf-8")


def _digest(text: str) -> str:
    return base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()
