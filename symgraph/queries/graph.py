"""The graph of an environment or a process, narrowed to what was asked about."""

import fnmatch
import os
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import networkx as nx

from symgraph.analysis.evidence import Evidence
from symgraph.analysis.graph import Graph, build_graph
from symgraph.binary.demangle import demangle
from symgraph.model.errors import SymgraphError
from symgraph.model.finding import Severity
from symgraph.model.options import Options
from symgraph.model.report import Report
from symgraph.model.text import count
from symgraph.queries.load import followed
from symgraph.queries.reports import verdict
from symgraph.queries.scan import surveyed

MOST_SYMBOLS = 2000


@dataclass(frozen=True, kw_only=True)
class View:
    """Which part of the graph to keep. The fields apply in this order."""

    focus: Sequence[str] = ()
    """Globs for a file's name, SONAME, path or package."""
    depth: int | None = None
    symbols: str | None = None
    """A glob for mangled or demangled names."""
    by_package: bool = False


@dataclass(frozen=True)
class Picture:
    """A graph, with the findings that concern it."""

    graph: Graph
    report: Report
    host: Mapping[str, str]


def picture(paths: Sequence[str], steps: Sequence[str], options: Options, view: View) -> Picture:
    """Of one process that takes `steps`, or if there are none of a scan of `paths`."""
    if steps:
        with followed(steps, options) as (_, evidence):
            return _picture(evidence, view)
    with surveyed(paths, options) as evidence:
        if paths and all(map(os.path.isfile, paths)) and not view.focus:
            view = replace(view, focus=[file.path for file in evidence.files])
        return _picture(evidence, view)


def _picture(evidence: Evidence, view: View) -> Picture:
    report = Report(**verdict(evidence))
    graph = build_graph(evidence, report.findings)
    if view.focus or view.depth is not None:
        graph = _around(graph, view.focus, view.depth)
    if view.symbols is not None:
        graph = _with_symbols(graph, view.symbols, evidence)
    if view.by_package:
        graph = _by_package(graph)
    shown = {key for _, node in graph.nodes(data=True) for key in node["findings"]}
    findings = tuple(finding for finding in report.findings if finding.id in shown)
    return Picture(graph, replace(report, findings=findings), evidence.world.loader.describe())


def _around(graph: Graph, focus: Sequence[str], depth: int | None) -> Graph:
    """What the focus needs and what needs it. With none, it is the files that nothing needs."""
    # Bindings count only as a first step: the C library binds to the program, and all need it.
    needs: nx.DiGraph[str] = nx.DiGraph()
    needs.add_nodes_from(graph)
    needs.add_edges_from(
        (one, other) for one, other, kind in graph.edges(keys=True) if kind != "binding"
    )
    centre = {node for pattern in focus for node in _named(graph, pattern)}
    centre = centre or {node for node in needs if not needs.in_degree(node)}
    kept = set(centre)
    for direction in (needs, needs.reverse(copy=False)):
        for layer in list(nx.bfs_layers(direction, list(centre)))[1:][:depth]:
            kept.update(layer)
    if focus and depth != 0:
        kept.update(other for node in centre for other in nx.all_neighbors(graph, node))
    return _only(graph, kept)


def _named(graph: Graph, pattern: str) -> list[str]:
    if (path := os.path.realpath(pattern)) in graph and os.path.dirname(pattern):
        return [path]
    matches = _matcher(pattern, re.IGNORECASE)
    found = [
        key
        for key, node in graph.nodes(data=True)
        if any(matches(node.get(n, "")) for n in ("name", "soname", "path", "location", "package"))
    ]
    if not found:
        hint = "" if "*" in pattern else f". Try a glob, such as '*{pattern}*'"
        raise SymgraphError(f"{pattern}: no library or package of that name is in the graph{hint}")
    return found


def _with_symbols(graph: Graph, pattern: str, evidence: Evidence) -> Graph:
    """A node for each matching symbol, and only the files that use or define one."""
    is_match = _matcher(pattern)

    @cache
    def matches(name: str) -> bool:
        plain = demangle(name)
        return is_match(name) or is_match(plain) or is_match(plain.partition("(")[0])

    arrows: list[tuple[str, str, str, dict[str, Any]]] = []
    for user, provider, edge in graph.edges(data=True):
        if edge["kind"] in ("binding", "fault"):
            details = {"resolved": False, **_verdict([edge])}
            if edge["kind"] == "binding":
                details |= {"resolved": True, "provider": provider}
            arrows += [(user, name, "use", details) for name in filter(matches, edge["symbols"])]
    for file in dict.fromkeys([*evidence.files, *evidence.first_loads()]):
        if file.binary and file.path in graph:
            names = sorted(filter(matches, file.binary.exports.names()))
            arrows += [(file.path, name, "definition", {"findings": ()}) for name in names]

    total = len({name for _, name, _, _ in arrows})
    if not 0 < total <= MOST_SYMBOLS:
        limit = f", and a graph takes at most {MOST_SYMBOLS:,}" if total else " in the graph"
        raise SymgraphError(f"{pattern}: matches {count(total, 'symbol')}{limit}")
    narrowed = _only(graph, {path for path, *_ in arrows})
    for path, name, kind, details in arrows:
        symbol = f"symbol:{name}"
        narrowed.add_node(symbol, kind="symbol", name=demangle(name), mangled=name, findings=())
        ends = (path, symbol) if kind == "use" else (symbol, path)
        narrowed.add_edge(*ends, kind, kind=kind, **details)
    return narrowed


def _by_package(graph: Graph) -> Graph:
    """One node for each package, and one for the host. An unowned file stays as it is."""
    homes = {key: _home(key, node) for key, node in graph.nodes(data=True)}
    members: dict[str, list[str]] = {}
    for key, home in homes.items():
        members.setdefault(home, []).append(key)
    folded: Graph = nx.MultiDiGraph(entries={})
    for home, keys in members.items():
        nodes = [graph.nodes[key] for key in keys]
        own = dict(nodes[0])
        if home not in graph:
            own = {name: own[name] for name in ("package", "version", "manager") if name in own}
            own |= {"kind": "package", "name": own.get("package", "the host"), "files": len(keys)}
        folded.add_node(home, **own | _verdict(nodes))

    bundles: dict[tuple[str, str, str], list[dict[str, Any]]] = {}
    for one, other, edge in graph.edges(data=True):
        if homes[one] != homes[other]:
            bundles.setdefault((homes[one], homes[other], edge["kind"]), []).append(edge)
    for (one, other, kind), edges in bundles.items():
        folded.add_edge(one, other, kind, kind=kind, **_bundled(edges))
    return folded


def _home(key: str, node: Mapping[str, Any]) -> str:
    if "package" in node:
        return f"package:{node['manager']}/{node['package']}/{node['version']}"
    return "package:host" if node.get("host") else key


def _bundled(edges: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    """Several edges of one kind as one. What they disagree on is left out."""
    first = edges[0]
    shared = {k: v for k, v in first.items() if k != "kind" and all(e.get(k) == v for e in edges)}
    shared |= _verdict(edges) | {"count": sum(edge.get("count", 1) for edge in edges)}
    if "symbols" in first:
        shared["symbols"] = tuple(sorted({name for edge in edges for name in edge["symbols"]}))
    if "problem" in first:
        shared.setdefault("problem", count(len(edges), "fault"))
    return shared


def _verdict(parts: Iterable[Mapping[str, Any]]) -> dict[str, Any]:
    """The findings of several nodes or edges, and the worst severity among them."""
    parts = list(parts)
    keys = tuple(dict.fromkeys(key for part in parts for key in part["findings"]))
    worst = [str(s) for s in Severity if any(part.get("severity") == s for part in parts)]
    return {"findings": keys} | ({"severity": worst[0]} if worst else {})


def _only(graph: Graph, kept: set[str]) -> Graph:
    """Unlike `subgraph`, this keeps the order of the nodes, and so that of the output."""
    narrowed = graph.copy()
    narrowed.remove_nodes_from([node for node in graph if node not in kept])
    return narrowed


def _matcher(pattern: str, flags: int = 0) -> Callable[[str], bool]:
    """A name such as `operator[]` also matches itself."""
    glob = re.compile(fnmatch.translate(pattern), flags)
    return lambda name: bool(name) and (name == pattern or glob.match(name) is not None)
