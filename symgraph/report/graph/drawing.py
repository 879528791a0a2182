"""The graph for Graphviz: DOT, and the SVG that it lays out."""

from collections.abc import Iterable, Mapping
from typing import Any

from symgraph.analysis.graph import Graph
from symgraph.model.errors import SymgraphError
from symgraph.queries.graph import Picture
from symgraph.report.graph.data import flattened

MOST_ARROWS = 20_000
_MOST_IN_LAYERS = 1500
"""Arrows. The time to lay them out in layers grows much faster than their number."""
_MOST_LABELLED = 120
_LONGEST_LABEL = 80
_LONGEST_VALUE = 2000
"""Graphviz cannot read a string of more than 16 kB."""

_INK = {"error": "#c62828", "warning": "#a86400", "note": "#1769aa"}
_FILL = {"error": "#fdeceb", "warning": "#fff4dc", "note": "#eaf3fb"}
_DEFAULTS = """\
  graph [rankdir=LR, nodesep=0.15, ranksep=0.8, outputorder=edgesfirst];
  node [shape=box, style="rounded,filled", fillcolor=white, color="#8a93a0", fontsize=11,
        fontname=Helvetica];
  edge [color="#9aa3af", fontcolor="#5b6470", fontsize=9, fontname=Helvetica, arrowsize=0.7];"""

Attributes = Mapping[str, Any]
Arrow = tuple[str, str, Attributes]


def dot(picture: Picture) -> str:
    """Every node and edge, with its attributes."""
    graph = flattened(picture)
    edges = graph.edges(data=True)
    return _source(graph, [(one, other, edge | _edge_style(edge)) for one, other, edge in edges])


def svg(picture: Picture) -> str:
    """One arrow for each pair of nodes: that of its fault, or else of its dependency."""
    import pygraphviz

    graph = flattened(picture)
    pairs = {(source, target): graph[source][target] for source, target in graph.edges()}
    if len(pairs) > MOST_ARROWS:
        raise SymgraphError(
            f"the graph has {len(pairs):,} arrows, and an SVG takes at most {MOST_ARROWS:,}: "
            "narrow it with --focus or --by package, or write HTML"
        )
    arrows = [
        (source, target, _merged_style(edges, is_labelled=len(pairs) <= _MOST_LABELLED))
        for (source, target), edges in pairs.items()
    ]
    drawing = pygraphviz.AGraph(string=_source(graph, arrows))
    program = "dot" if len(pairs) <= _MOST_IN_LAYERS else "sfdp"
    if program == "sfdp":
        drawing.graph_attr.update(overlap="prism", splines="false")
    elif len(pairs) > _MOST_LABELLED:
        drawing.graph_attr.update(nslimit="2", nslimit1="2", mclimit="0.2", splines="line")
    image: bytes = drawing.draw(format="svg", prog=program)
    return image.decode()


def _source(graph: Graph, arrows: Iterable[Arrow]) -> str:
    nodes = [
        f"  {_quoted(key)} {_list(node | _node_style(node))};"
        for key, node in graph.nodes(data=True)
    ]
    edges = [f"  {_quoted(one)} -> {_quoted(other)} {_list(edge)};" for one, other, edge in arrows]
    return "\n".join(["digraph symgraph {", _DEFAULTS, *nodes, *edges, "}", ""])


def _node_style(node: Attributes) -> dict[str, str]:
    name = node["name"]
    if len(name) > _LONGEST_LABEL:
        name = f"{name[: _LONGEST_LABEL - 1]}…"
    owner = "the host" if node.get("host") else ""
    if "package" in node:
        owner = node["version"]
        owner = owner if node["kind"] == "package" else f"{node['package']} {owner}"
    style = {"label": f"{name}\n{owner}".strip("\n")}
    if node["kind"] in ("missing", "assumed"):
        style["style"] = "rounded,filled,dashed"
    if node["kind"] == "symbol":
        style |= {"style": "filled", "fillcolor": "#f1f3f6", "color": "#f1f3f6"}
    if severity := node.get("severity"):
        style |= {"color": _INK[severity], "fillcolor": _FILL[severity]}
    return style


def _edge_style(edge: Attributes) -> dict[str, str]:
    style = {"label": str(edge.get("problem") or edge.get("via") or edge.get("count") or "")}
    if edge["kind"] == "interposition":
        style |= {"label": f"{edge['count']:,} references diverted", "style": "bold"}
    if edge["kind"] == "binding" or edge.get("resolved") is False:
        style["style"] = "dashed"
    if severity := edge.get("severity"):
        style |= {"color": _INK[severity], "fontcolor": _INK[severity], "penwidth": "2"}
    return style


def _merged_style(edges: Mapping[Any, Attributes], is_labelled: bool) -> dict[str, str]:
    kind = next((k for k in ("fault", "interposition", "dependency") if k in edges), None)
    edge = edges[kind] if kind else next(iter(edges.values()))
    style = _edge_style(edge)
    if kind == "dependency" and "binding" in edges:
        style["label"] = f"{edge.get('via', '')} ({edges['binding']['count']:,})".strip()
    if not is_labelled and edge.get("severity") not in ("error", "warning"):
        del style["label"]
    return style


def _list(attributes: Attributes) -> str:
    texts = {name: str(value)[:_LONGEST_VALUE] for name, value in attributes.items()}
    texts["label"] = texts.get("label", "").replace("&", "&amp;")  # Graphviz reads entities there
    pairs = (f"{name}={_quoted(text)}" for name, text in texts.items() if text)
    return f"[{', '.join(pairs)}]"


def _quoted(text: str) -> str:
    """Always a quoted string, so never one of DOT's HTML labels."""
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n") + '"'
