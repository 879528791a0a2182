"""Two environments, live or saved."""

import json
import re
from pathlib import Path

import pytest

from tests.environments import Prefix, report, run
from tests.foreign_toolchain import calls, defines
from tests.toolchain import library


def environment(root, version, exports, bundled=False):
    """`app` was built against a `core` that has `kept` and `dropped`."""
    env = Prefix(root)
    core = library(env.lib / "libcore.so.1", defines(*exports))
    env.conda("core", version, core)
    helper = library((env.site if bundled else env.lib) / "libhelper.so")
    app = env.extension("app", calls("kept", "dropped"), needs=[core, helper], rpath="$ORIGIN")
    env.pip("app", "1.0", app)
    env.extension("always_broken", calls("absent"))
    return env.root


@pytest.fixture(scope="module")
def sides(tmp_path_factory):
    folder = tmp_path_factory.mktemp("diff")
    found = {
        "old": environment(folder / "old", "1.0", ["kept", "dropped", "unused"]),
        "new": environment(folder / "new", "2.0", ["kept"], bundled=True),
    }
    for name, root in list(found.items()):
        saved = json.dumps(report("scan", root)).replace(str(root), f"/elsewhere/{name}")
        found[f"{name}.json"] = folder / f"{name}.json"
        found[f"{name}.json"].write_text(saved.replace("python3.12/", "python3.9/"))
    return found


@pytest.mark.parametrize("old", ["old", "old.json"])
@pytest.mark.parametrize("new", ["new", "new.json"])
def test_the_package_the_symbols_and_the_finding_are_named(sides, old, new):
    found = report("diff", sides[old], sides[new])
    assert found["package_changes"] == [{"name": "core", "old": "1.0", "new": "2.0"}]
    (lost,) = found["lost_symbols"]
    assert Path(lost["library"]).name == "libcore.so.1"
    assert [symbol["name"] for symbol in lost["symbols"]] == ["dropped"]
    assert [change["name"] for change in found["resolution_changes"]] == ["libhelper.so"]
    assert [finding["package"]["name"] for finding in found["findings"]] == ["app"]
    assert (found["gone"], found["unchanged"]) == ([], 1)


def test_only_a_new_finding_fails(sides):
    worse = run("diff", sides["old"], sides["new"])
    better = run("diff", sides["new"], sides["old"])
    assert (worse.exit_code, better.exit_code) == (1, 0)
    assert "1 symbol of lib/libcore.so.1 (core 1.0 -> 2.0), for app.abi3.so" in worse.stdout
    assert "are back\n  1 symbol of lib/libcore.so.1 (core 2.0 -> 1.0)" in better.stdout


def test_an_environment_does_not_differ_from_its_own_report(sides):
    result = run("diff", sides["new.json"], sides["new"])
    assert result.exit_code == 0
    assert "Nothing differs." in result.stdout


def test_a_symbol_that_moved_to_another_library_is_not_lost(tmp_path):
    old = environment(tmp_path / "old", "1.0", ["kept", "dropped"])
    new = environment(tmp_path / "new", "2.0", ["kept"])
    library(new / "lib/libhelper.so", defines("dropped"))
    found = report("diff", old, new)
    assert (found["lost_symbols"], found["findings"]) == ([], [])


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda saved: saved.pop("libraries"), "is not the report of a scan"),
        (lambda saved: saved.update(packages=[1]), "is a damaged report"),
        (lambda saved: saved["findings"][0].pop("id"), "is a damaged report"),
        (lambda saved: saved["findings"][0].update(severity="bad"), "is a damaged report"),
    ],
)
def test_an_unfit_report_is_refused_by_name(sides, tmp_path, change, cause):
    saved = json.loads(sides["old.json"].read_text())
    change(saved)
    (tmp_path / "bad.json").write_text(json.dumps(saved))
    result = run("diff", tmp_path / "bad.json", sides["new.json"])
    assert result.exit_code == 2
    assert f"bad.json: {cause}" in result.stderr


@pytest.fixture(scope="module")
def page(sides):
    return run("graph", sides["new"], "--format=html").stdout


@pytest.mark.parametrize(
    "options", [[], ["--focus=core", "--depth=0"], ["--by=package", "--ignore=undefined-symbol"]]
)
def test_a_page_gives_what_the_json_report_gives(sides, tmp_path, options):
    saved = tmp_path / "saved"
    run("scan", sides["new"], "--format=json", "-o", saved)
    expected = report("diff", sides["old.json"], saved)
    run("graph", sides["new"], "--format=html", "-o", saved, *options)
    assert report("diff", sides["old.json"], saved) == expected
    assert expected["findings"]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_page_is_read_however_it_was_saved(sides, page, tmp_path, encoding):
    (tmp_path / "page.txt").write_text(page, encoding=encoding, newline="\r\n")
    assert "Nothing differs." in run("diff", tmp_path / "page.txt", sides["new"]).stdout


def test_a_page_serves_as_a_baseline(sides, page, tmp_path):
    (tmp_path / "page.html").write_text(page, encoding="utf-8")
    assert report("scan", sides["new"], "--baseline", tmp_path / "page.html")["findings"] == []


def without_report(page):
    return re.sub('<script id="report-data".*', "", page)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda page: page[:1000], "is a page whose end is missing"),
        (lambda page: page[:-100], "is a page whose end is missing"),
        (lambda page: page[:-200] + page[-196:], "is a damaged page"),
        (lambda page: page[:-200] + "é" + page[-199:], "is a damaged page"),
        (without_report, "is a damaged page: its report is missing"),
        (
            lambda page: re.sub('<meta name="generator".*', "", without_report(page)),
            "is a page of an older symgraph",
        ),
        (lambda _: "<html><title>Sign in</title></html>", "is neither a JSON report nor a page"),
    ],
)
def test_an_unfit_page_is_refused_by_name(sides, page, tmp_path, change, cause):
    (tmp_path / "bad.html").write_text(change(page), encoding="utf-8")
    result = run("diff", tmp_path / "bad.html", sides["new.json"])
    assert result.exit_code == 2
    assert f"bad.html: {cause}" in result.stderr


def test_a_page_of_one_process_is_refused(sides, tmp_path):
    run("graph", "-p", sides["new"], "--load=app", "-o", tmp_path / "one.html")
    assert "but of one process" in run("diff", tmp_path / "one.html", sides["new"]).stderr


def test_a_page_that_unpacks_to_too_much_is_refused(sides, page, tmp_path, monkeypatch):
    monkeypatch.setattr("symgraph.commands.shared.saved_reports.MOST_REPORT_BYTES", 100)
    (tmp_path / "big.html").write_text(page, encoding="utf-8")
    assert "holds a report of more than" in run("diff", tmp_path / "big.html", sides["new"]).stderr


def test_what_is_unchecked_on_the_old_side_is_reported_too(tmp_path):
    old, new = Prefix(tmp_path / "old"), Prefix(tmp_path / "new")
    vague = old.module("vague.py", "import ctypes, sys\nctypes.CDLL(sys.argv[1])")
    unchecked = report("diff", old.root, new.root)["unchecked"]
    assert [each["path"] for each in unchecked] == [str(vague)]


def test_two_builds_of_one_version_differ(tmp_path):
    for name in ("cpu", "cuda"):
        env = Prefix(tmp_path / name)
        env.pip("wheel", "1", env.extension("wheel", defines(name)))
        env.pip("same", "1", env.extension("same"))
        record = env.conda("core", "1")
        record.write_text(json.dumps(json.loads(record.read_text()) | {"build": name}))
    core, wheel = report("diff", tmp_path / "cpu", tmp_path / "cuda")["build_changes"]
    assert core == {"name": "core 1", "old": "cpu", "new": "cuda"}
    assert wheel["name"] == "wheel 1"
