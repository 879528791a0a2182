"""The public API, and the examples in its manual."""

import doctest
import pickle
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest

import symgraph
from tests.archives import Project
from tests.graphs import layered

QUIET = {"variables": {}, "cache": False, "jobs": 0}


@pytest.fixture(scope="module")
def env(tmp_path_factory):
    return layered(tmp_path_factory.mktemp("api"))


def test_the_examples_in_the_manual_work(env, monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    manual = str(Path(__file__).parents[1] / "docs/api.md")
    result = doctest.testfile(manual, module_relative=False, globs={"env": env.root})
    assert result.attempted > 10
    assert not result.failed


def test_nothing_heavy_is_imported_before_it_is_needed(env):
    script = (
        "import sys, symgraph\n"
        "def heavy(): print(*sorted({'lief', 'networkx', 'numpy'} & set(sys.modules)))\n"
        "heavy()\n"
        "report = symgraph.scan(sys.argv[1], cache=False, jobs=1); heavy()\n"
        "report.graph; heavy()"
    )
    output = subprocess.check_output([sys.executable, "-c", script, env.root], text=True)
    assert output.splitlines() == ["", "numpy", "networkx numpy"]


def test_a_path_object_is_a_library_whatever_its_name(env, monkeypatch, tmp_path):
    (tmp_path / "plugin").write_bytes((env.lib / "libbase.so.1").read_bytes())
    monkeypatch.chdir(tmp_path)
    assert str(tmp_path / "plugin") in symgraph.load(Path("plugin"), **QUIET).loaded


def test_variables_are_those_of_the_simulated_process(env):
    variables = {"LD_LIBRARY_PATH": str(env.root.parent)}
    assert not symgraph.scan(env.root, **QUIET | {"variables": variables}).errors


def test_a_report_can_be_pickled_without_its_processes(env):
    report = symgraph.scan(env.root, **QUIET)
    copy = pickle.loads(pickle.dumps(report))
    assert copy == report
    with pytest.raises(symgraph.SymgraphError, match="has no graph"):
        _ = copy.graph


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({"glibc": "new"}, "'new' is not a glibc version"),
        ({"prefix": Path("absent")}, "absent: no such folder"),
        ({"sysroot": "absent"}, "absent: no such folder"),
        ({"jobs": -1}, "cannot be negative"),
    ],
)
def test_a_bad_argument_is_named(env, arguments, words):
    with pytest.raises(symgraph.SymgraphError, match=words):
        symgraph.scan(env.root, **arguments)


def test_a_result_is_short_in_a_notebook(env, tmp_path):
    scan = symgraph.scan(env.root, **QUIET)
    finding = "<Finding error[missing-library] player cannot find libgone.so.3>"
    counts = "5 binaries, 1 error, 0 warnings, 0 notes, 0 unchecked"
    assert repr(scan) == f"<ScanReport: {counts}\n  {finding}>"
    assert repr(replace(scan, findings=scan.findings * 900)).endswith(f"{finding}\n  and 895 more>")
    assert repr(symgraph.load("player", prefix=env.root, **QUIET)).endswith(f"\n  {finding}>")
    project = Project(tmp_path, "demo")
    project.extension("demo")
    audit = repr(symgraph.audit(project.wheel("py3-none-any"), **QUIET))
    assert audit.startswith("<AuditReport: 1 binary, 1 error")
    assert "\n  <Finding error[platform-tag] demo" in audit


def test_load_needs_a_step():
    with pytest.raises(symgraph.SymgraphError, match="at least one step"):
        symgraph.load()
