"""One cause is one finding, and reports saved when it was several still apply."""

import json

import pytest

import symgraph
from symgraph.commands.scan.scan import surveyed
from symgraph.faults.base.diagnosis import Diagnosis
from symgraph.model.options import Options
from tests.environments import Prefix, problems, report, run
from tests.saved import build, saved
from tests.toolchain import library


@pytest.fixture(scope="module")
def env(tmp_path_factory):
    return build(tmp_path_factory.mktemp("joined") / "env")


@pytest.fixture(scope="module")
def findings(env):
    return {f["cause"]["kind"]: f for f in report("scan", env.root)["findings"]}


def test_each_cause_is_one_finding_that_names_every_victim(env, findings):
    assert len(report("scan", env.root)["findings"]) == 3
    assert {kind: sorted(f["victims"]) for kind, f in findings.items()} == {
        "overwritten-file": ["chat", "mail"],
        "version-skew": ["draw", "paint", "plot", "trace"],
        "host-library": ["gui.Audio", "gui.Core"],
    }
    assert "oldtalk overwrote a file of talk" in findings["overwritten-file"]["message"]


def test_a_broken_pin_is_the_cause_whatever_the_symbol_is_called(env, findings):
    finding = findings["version-skew"]
    assert "trace was built against another kit" in finding["message"]
    assert finding["cause"]["package"] == {"name": "kit", "version": "2.0", "manager": "conda"}
    [action] = finding["actions"]
    assert (action["kind"], action["package"]) == ("install", "kit")
    assert action["command"] == ["conda", "install", "-y", "-p", str(env.root), "kit <2"]
    assert finding["fix"] == env.conda_command("'kit <2'")


def test_the_module_that_the_others_build_on_is_the_one_named(findings):
    assert "`import gui.Core` fails" in findings["host-library"]["message"]


def test_faults_are_joined_by_their_cause(env):
    with surveyed([str(env.root)], Options(variables={}, cache=False, jobs=0)) as evidence:
        assert sorted(len(each.faults) for each in Diagnosis(evidence).problems) == [1, 3, 4]


def test_a_released_baseline_silences_the_same_faults(env, tmp_path):
    baseline = saved("scan.json", env, tmp_path)
    assert len(json.loads(baseline.read_text())["findings"]) == 6
    assert report("scan", env.root, "--baseline", baseline)["findings"] == []


@pytest.mark.parametrize("place", range(6))
def test_a_released_baseline_silences_nothing_else(env, tmp_path, place):
    baseline = saved("scan.json", env, tmp_path)
    content = json.loads(baseline.read_text())
    removed = content["findings"].pop(place)
    baseline.write_text(json.dumps(content))
    left = report("scan", env.root, "--baseline", baseline)["findings"]
    assert {(f["rule"], f["severity"]) for f in left} == {(removed["rule"], removed["severity"])}
    assert len(left) == 1 + (removed["path"].endswith("draw.abi3.so"))  # and paint, which it joined


def test_a_released_report_does_not_differ_from_its_environment(env, tmp_path):
    old = saved("scan.json", env, tmp_path)
    for sides in ((old, env.root), (env.root, old)):
        changes = report("diff", *sides)
        assert (changes["findings"], changes["gone"]) == ([], [])


def test_a_saved_report_may_hold_paths_that_are_not_utf8(tmp_path):
    env = build(tmp_path / "env")
    (env.site / "chat.abi3.so").rename(env.lib / "lib\udcff.so")
    run("scan", env.root, "-o", tmp_path / "saved.json")
    assert "\\udcff" in (tmp_path / "saved.json").read_text()
    assert report("scan", env.root, "--baseline", tmp_path / "saved.json")["findings"] == []
    changes = report("diff", tmp_path / "saved.json", env.root)
    assert (changes["findings"], changes["gone"]) == ([], [])


def test_ignoring_one_rule_leaves_the_rest_of_a_joined_finding(env):
    left = problems("scan", env.root, "--ignore", "undefined-symbol")
    assert ("warning", "clobbered-file", "libtalk.so.1") in left
    assert ("error", "missing-library", "plot.abi3.so") in left
    assert "undefined-symbol" not in {rule for _, rule, _ in left}


def test_a_baseline_still_knows_a_part_when_the_rest_is_fixed(tmp_path):
    env = build(tmp_path / "env")
    run("scan", env.root, "-o", tmp_path / "baseline.json")
    for module in ("chat", "mail"):
        (env.site / f"{module}.abi3.so").unlink()
        (env.root / f"conda-meta/{module}-1.0-0.json").unlink()
    assert ("warning", "clobbered-file", "libtalk.so.1") in problems("scan", env.root)
    assert problems("scan", env.root, "--baseline", tmp_path / "baseline.json") == []


def test_the_released_finding_class_still_works():
    finding = symgraph.Finding(
        id="1", rule="r", severity=symgraph.Severity.NOTE, message="a\nb", path="p", fix="f"
    )
    assert (finding.headline, finding.fix, finding.actions) == ("a", "f", ())
    assert finding in {finding}


def test_many_copies_of_one_library_are_one_finding(tmp_path):
    env = Prefix(tmp_path / "env")
    uses = "".join(f"extern int c{k}[]; int *u{k} = c{k};" for k in range(60))
    for n in range(1, 8):
        own = library(env.site / f"p{n}/libp{n}.so", "".join(f"int c{k}[{n}];" for k in range(60)))
        code = f"import ctypes\nctypes.CDLL({str(own)!r}, ctypes.RTLD_GLOBAL)\nfrom . import _e"
        module = env.extension(f"p{n}._e", uses, needs=[own], rpath="$ORIGIN")
        env.pip(f"p{n}", "1", own, module, env.module(f"p{n}/__init__.py", code))
    [finding] = report("scan", env.root)["findings"]
    assert finding["fix"] == "load all 7 copies without RTLD_GLOBAL"
    assert sorted(finding["victims"]) == [f"p{n}" for n in range(1, 8)]


def test_an_order_is_not_advised_if_another_finding_warns_of_it(tmp_path):
    env = Prefix(tmp_path / "env")
    for name, body, needed in (("one", "", "fresh"), ("two", "x += x * 7;", "stale")):
        copies = "".join(f"int f{n}(int x) {{ {body} return x; }}" for n in range(60))
        table = f"void *all_{name}[] = {{{','.join(f'f{n}' for n in range(60))}}};"
        own = library(env.site / f"{name}/lib{name}.so", copies + table)
        shared = library(env.site / f"{name}/libshared.so", f"int stale, {needed};")
        uses = f"extern int {needed}; int *use_{name} = &{needed};"
        module = env.extension(f"{name}._e", uses, needs=[own, shared], rpath="$ORIGIN")
        first = f"import ctypes\nctypes.CDLL({str(own)!r}, ctypes.RTLD_GLOBAL)\n" * (name == "one")
        start = env.module(f"{name}/__init__.py", f"{first}from . import _e")
        env.pip(name, "1.0", own, shared, module, start)
    found = report("scan", env.root)["findings"]
    assert sorted(each["rule"] for each in found) == ["duplicate-provider", "shadowed-library"]
    assert [a for each in found for a in each["actions"] if a.get("order")] == []
