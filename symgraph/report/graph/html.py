"""The graph as one page that works offline.

Nothing from a scanned file is ever written as markup. It travels as compressed JSON in base64, and
the script sets it as text. Symbols, which are most of the bytes, travel apart from the rest, so
that the findings show before they are unpacked.
"""

import base64
import gzip
import hashlib
import json
from collections.abc import Iterable, Mapping
from importlib.resources import files
from itertools import pairwise
from string import Template
from typing import Any

from symgraph.binary.demangle import demangle
from symgraph.model.finding import CellSource, Finding, Source
from symgraph.model.text import printable
from symgraph.queries.graph import Picture

_SCRIPTS = ("dom.js", "data.js", "diagram.js", "scenes.js", "views.js", "app.js")


def page(picture: Picture) -> str:
    script = "\n".join(map(_asset, _SCRIPTS))
    style = _asset("page.css")
    return Template(_asset("page.html")).substitute(
        script=script,
        script_hash=_digest(script),
        style=style,
        style_hash=_digest(style),
        graph=_packed(_graph(picture)),
        symbols=_packed(_symbols(picture)),
    )


def _graph(picture: Picture) -> dict[str, Any]:
    graph, report = picture.graph, picture.report
    index = {key: position for position, key in enumerate(graph)}
    entries = graph.graph["entries"]
    edges = [
        {"source": index[source], "target": index[target], **edge, "symbols": len(names)}
        for source, target, edge in graph.edges(data=True)
        for names in [edge.get("symbols", ())]
    ]
    return {
        "prefix": report.prefix,
        "binaries": report.binaries,
        "host": picture.host,
        "variables": list(report.variables.items()),
        "unchecked": [[each.path, each.reason] for each in report.unchecked],
        "findings": [_finding(each, entries.get(each.id, {}), index) for each in report.findings],
        "nodes": [node for _, node in graph.nodes(data=True)],
        "edges": edges,
    }


def _finding(
    finding: Finding, entries: Mapping[str, str], index: Mapping[str, int]
) -> dict[str, Any]:
    roles = [(finding.path, ""), *((related.path, related.role) for related in finding.related)]
    return {
        "id": finding.id,
        "rule": finding.rule,
        "severity": finding.severity,
        "lines": finding.message.split("\n"),
        "fix": finding.fix,
        "loader": finding.loader_message,
        "steps": finding.steps,
        "source": finding.source and _place(finding.source),
        "symbols": len(finding.symbols),
        "files": [{"path": path, "role": role, "node": index.get(path)} for path, role in roles],
        "entries": [[index[key], action] for key, action in entries.items() if key in index],
    }


def _place(source: Source) -> str:
    cell = f":cell {source.cell}" if isinstance(source, CellSource) else ""
    return f"{source.file}{cell}:{source.line}"


def _symbols(picture: Picture) -> dict[str, Any]:
    """Each name once, and for each edge and finding the gaps between the numbers of its names."""
    on_edges = [edge.get("symbols", ()) for *_, edge in picture.graph.edges(data=True)]
    in_findings = [[symbol.name for symbol in each.symbols] for each in picture.report.findings]
    names = sorted({name for some in (*on_edges, *in_findings) for name in some})
    numbers = {name: number for number, name in enumerate(names)}

    def gaps(some: Iterable[str]) -> list[int]:
        return [b - a for a, b in pairwise([0, *sorted({numbers[name] for name in some})])]

    return {
        "names": names,
        "demangled": [plain if (plain := demangle(name)) != name else "" for name in names],
        "edges": list(map(gaps, on_edges)),
        "findings": list(map(gaps, in_findings)),
    }


def _packed(data: Mapping[str, Any]) -> str:
    text = json.dumps(_printable(data), separators=(",", ":"))
    return base64.b64encode(gzip.compress(text.encode(), mtime=0)).decode()


def _printable(value: Any) -> Any:
    if isinstance(value, str):
        return printable(value)
    if isinstance(value, Mapping):
        return {key: _printable(item) for key, item in value.items()}
    return list(map(_printable, value)) if isinstance(value, list | tuple) else value


def _asset(name: str) -> str:
    return (files(__package__) / "page" / name).read_text(encoding="utf-8")


def _digest(text: str) -> str:
    return base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()
