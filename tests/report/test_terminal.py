"""The layout of reports for a person."""

import pytest

from symgraph.model.finding import Finding, Severity
from symgraph.model.package import Package
from symgraph.model.report import Answer, TreeNode, TreeReport
from symgraph.report.terminal.places import place
from symgraph.report.terminal.report import render


def lines(report, width=80):
    return [line.plain for line in render(report, width)]


def test_a_long_node_of_a_tree_folds_under_its_guides():
    path, package = "/e/lib/site-packages/pkg/lib/liba.so.1", Package("pkg", "1.0", "pip")
    nodes = (
        TreeNode(depth=0, name="m.so", path="/e/m.so", via=""),
        TreeNode(depth=1, name="liba.so.1", path=path, via="RUNPATH of m.so", package=package),
        TreeNode(depth=1, name="libb.so", path="/lib/libb.so", via="ld.so.cache"),
    )
    assert lines(TreeReport(binaries=3, findings=(), prefix="/e", tree=nodes), 50) == [
        "m.so  m.so",
        "├─ liba.so.1  pkg/lib/liba.so.1 (pkg 1.0)",
        "│    [RUNPATH of m.so]",
        "└─ libb.so  /lib/libb.so  [ld.so.cache]",
        "",
        "3 binaries: no problems",
    ]


def test_an_answer_with_only_notes_gives_no_all_clear():
    note = Finding(id="1", rule="stale-rpath", severity=Severity.NOTE, message="m", path="/a.so")
    assert lines(Answer(binaries=9, findings=(note,))) == ["1 note not shown: see -v"]


@pytest.mark.parametrize(
    ("path", "prefix", "shown"),
    [
        ("/e/lib/liba.so", "/e", "lib/liba.so"),
        ("/else/lib/liba.so", "/e", "/else/lib/liba.so"),
        (r"C:\e\Lib\site-packages\p\m.pyd", r"C:\e", "p/m.pyd"),
        ("/usr/lib/liba.so", "/usr", "/usr/lib/liba.so"),
        ("/usr/lib/python3/dist-packages/m.so", "/usr", "m.so"),
    ],
)
def test_a_path_is_shortened_only_inside_the_environment(path, prefix, shown):
    assert place(path, prefix) == shown
