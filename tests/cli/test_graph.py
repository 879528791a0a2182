"""Narrowing the graph, and the command's own errors."""

import json

import networkx as nx
import pytest

from symgraph.commands.graph import graph as query
from tests.environments import run
from tests.graphs import layered


@pytest.fixture(scope="module")
def env(tmp_path_factory):
    return layered(tmp_path_factory.mktemp("graph"))


def graph(*arguments):
    result = run("graph", *arguments, "--format=json")
    assert result.exit_code in (0, 1), result.output
    return nx.node_link_graph(json.loads(result.stdout), edges="edges")


def names(*arguments):
    return {node["name"] for node in graph(*arguments).nodes.values() if not node.get("host")}


def test_focus_keeps_what_is_needed_and_what_needs_it(env):
    expected = {"viewer.abi3.so", "libdraw.so.2", "libbase.so.1"}
    assert names(env.root, "--focus", "libdraw*") == expected
    assert names(env.root, "--focus", "viewer") == expected
    assert names(env.site / "viewer.abi3.so") == expected


def test_depth_counts_steps_from_the_focus(env):
    assert names(env.root, "--focus=viewer", "--depth=0") == {"viewer.abi3.so"}
    assert names(env.root, "--focus=viewer", "--depth=1") == {"viewer.abi3.so", "libdraw.so.2"}


def test_depth_alone_counts_from_what_nothing_needs(env):
    assert names(env.root, "--depth=0") == {"viewer.abi3.so", "player.abi3.so", "python3.12"}


def test_symbols_become_nodes_between_their_users_and_providers(env):
    found = graph(env.root, "--symbols", "base::*")
    name = found.nodes(data="name")
    arrows = {
        (name[a], kind, name[b]) for a, b, kind in found.edges if kind in ("use", "definition")
    }
    assert arrows == {
        ("libdraw.so.2", "use", "base::area(int)"),
        ("base::area(int)", "definition", "libbase.so.1"),
        ("base::unused()", "definition", "libbase.so.1"),
    }
    assert len(found) == 4


def test_by_package_folds_files_and_keeps_faults(env):
    found = graph(env.root, "--by", "package")
    canvas, player = "package:conda/canvas/2.0", "package:pip/player/0.3"
    assert found.nodes[canvas]["files"] == 2
    assert found["package:pip/viewer/1.0"][canvas]["binding"]["count"] == 1
    assert found[player]["missing:libgone.so.3"]["fault"]["rules"] == "missing-library"
    assert not found.has_edge(canvas, canvas)


def test_the_default_environment_is_named(env, monkeypatch):
    monkeypatch.setenv("VIRTUAL_ENV", str(env.root))
    assert run("graph", "--format=dot").stderr == f"The active environment is {env.root}.\n"


def test_load_draws_one_process(env):
    assert names("-p", env.root, "--load=viewer") == {
        "python3.12",
        "viewer.abi3.so",
        "libdraw.so.2",
        "libbase.so.1",
    }


@pytest.mark.parametrize(
    ("option", "status"),
    [
        ("--by=file", 1),
        ("--fail-on=never", 0),
        ("--focus=viewer", 0),
        ("--ignore=missing-library", 0),
    ],
)
def test_the_status_follows_the_findings_that_are_drawn(env, option, status):
    assert run("graph", env.root, "--format=dot", option).exit_code == status


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["-o", "graph.png"], "one of .html"),
        (["--format=dot", "--focus=draw"], "Try a glob, such as '*draw*'"),
        (["--format=dot", "--symbols=nothing*"], "nothing*: no file"),
        (["--format=dot", "--symbols=base::*"], "matches 2 symbols, and a graph takes at most 1"),
        (["--format=dot", "--load=viewer"], "takes the place of PATH"),
        (["-o", "no/such/folder.html"], "cannot be written"),
    ],
)
def test_what_cannot_be_drawn_is_refused(env, monkeypatch, arguments, words):
    monkeypatch.setattr(query, "MOST_SYMBOLS", 1)
    result = run("graph", env.root, *arguments)
    assert result.exit_code == 2
    assert words in result.stderr
