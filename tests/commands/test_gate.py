import hashlib
import json
import shutil

import pytest

from tests.environments import Prefix, problems, report, run
from tests.toolchain import library, program

BROKEN = [("error", "missing-library", "first.abi3.so")]


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    home = tmp_path_factory.mktemp("gate")
    env = Prefix(home / "env")
    env.pip("one", "1.0", env.extension("first", needs=[library(home / "libgone.so")]))
    return env.root


@pytest.fixture
def home(built, tmp_path, monkeypatch):
    """The working folder, with a copy of the broken environment in `env`."""
    shutil.copytree(built, tmp_path / "env", symlinks=True)
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.mark.parametrize("glob", ["", ":one", ":first.*", ":site-packages/first*", ":*/env/*"])
def test_an_ignored_finding_is_counted_and_does_not_fail(home, glob):
    result = run("scan", "env", "--ignore", f"missing-library{glob}")
    assert (result.exit_code, result.stderr) == (0, "1 finding ignored or in the baseline\n")


@pytest.mark.parametrize("ignore", ["stale-rpath", "missing-library:two", "missing-library:irst*"])
def test_other_findings_stay(home, ignore):
    assert problems("scan", "env", "--ignore", ignore) == BROKEN


def test_a_baseline_holds_in_another_prefix_and_hides_nothing_new(built, home):
    run("scan", built, "-o", "baseline.json")
    assert problems("scan", "env", "--baseline", "baseline.json") == []
    site = home / "env/lib/python3.12/site-packages"
    source = "int lost(void); void *PyInit_second(void) { return lost(); }"
    library(site / "second.abi3.so", source)
    found = problems("scan", "env", "--baseline", "baseline.json")
    assert found == [("error", "undefined-symbol", "second.abi3.so")]


def test_a_baseline_does_not_hide_what_has_become_worse(home):
    saved = run("scan", "env", "--format=json").stdout
    (home / "baseline.json").write_text(saved.replace('"error"', '"warning"'))
    assert problems("scan", "env", "--baseline", "baseline.json") == BROKEN


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_baseline_may_come_through_powershell(home, encoding):
    (home / "baseline.json").write_text(run("scan", "env", "--format=json").stdout, encoding)
    assert problems("scan", "env", "--baseline", "baseline.json") == []


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("2 binaries: 1 error", "is not a JSON report"),
        ('{"runs": []}', "is not a symgraph report"),
        ('{"schema": 2}', "has schema 2, which needs a newer symgraph"),
        ('{"schema": 1, "findings": [{}]}', "has a finding with no valid id"),
    ],
)
def test_a_bad_baseline_is_named(home, text, cause):
    (home / "baseline.json").write_text(text)
    result = run("scan", "env", "--baseline", "baseline.json")
    assert (result.exit_code, f"baseline.json: {cause}" in result.stderr) == (2, True)


def test_writing_to_the_configured_baseline_renews_it(home, monkeypatch):
    (home / "pyproject.toml").write_text('[tool.symgraph]\nbaseline = "known.json"')
    for _ in range(2):
        run("scan", "env", "-o", "known.json")
        assert len(json.loads((home / "known.json").read_text())["findings"]) == 1
    monkeypatch.chdir("env")
    assert problems("scan", ".") == []


def test_options_add_to_the_settings_or_override_them(home):
    (home / "pyproject.toml").write_text('[tool.symgraph]\nfail-on = "never"')
    assert run("scan", "env").exit_code == 0
    assert run("scan", "env", "--fail-on=error").exit_code == 1
    (home / "pyproject.toml").write_text('[tool.symgraph]\nignore = ["missing-library"]')
    assert problems("load", "first", "-p", "env", "--ignore=stale-rpath") == []


def test_a_projects_settings_do_not_hide_the_cause_of_a_log(home):
    (home / "pyproject.toml").write_text('[tool.symgraph]\nignore = ["missing-library"]')
    (home / "log").write_text("ImportError: libgone.so: cannot open shared object file")
    assert problems("explain", "log", "-p", "env") == BROKEN
    assert problems("explain", "log", "-p", "env", "--ignore=missing-library") == []


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("fail_on = 'never'", "fail_on: no such key. The keys are baseline, fail-on, ignore"),
        ("fail-on = 'note'", "fail-on is 'note'"),
        ("ignore = ['missing-libary']", "missing-libary: no such rule"),
        ("ignore = ['stale-rpath:']", "nothing follows the colon"),
        ("ignore = 'stale-rpath'", "ignore must be a list of strings"),
        ("baseline = true", "baseline must be the path"),
        ("ignore = [", "is not TOML"),
    ],
)
def test_a_bad_setting_is_named(home, line, cause):
    (home / "pyproject.toml").write_text(f"[tool.symgraph]\n{line}")
    result = run("scan", "env")
    assert result.exit_code == 2
    assert str(home / "pyproject.toml") in result.stderr
    assert cause in result.stderr


def as_first_released(home, *arguments):
    """A baseline with no causes, in which every finding was a warning."""
    saved = report(*arguments)
    keys = ("id", "rule", "path", "related")
    saved["findings"] = [
        {k: f[k] for k in keys} | {"severity": "warning"} for f in saved["findings"]
    ]
    (home / "baseline.json").write_text(json.dumps(saved))
    return "--baseline", "baseline.json"


def test_an_early_baseline_hides_what_only_symgraph_rates_higher_now(home):
    env = Prefix(home / "other")
    module = env.extension("gui.Core", needs=[library(home / "libgone.so.1")])
    env.pip("gui", "1.0", module, env.module("gui/__init__.py"))
    assert problems("scan", env.root) == [("error", "missing-library", "Core.abi3.so")]
    baseline = as_first_released(home, "scan", env.root)
    assert problems("scan", env.root, *baseline) == []
    env.module("gui/__init__.py", "from . import Core")
    assert problems("scan", env.root, *baseline) == [("error", "missing-library", "Core.abi3.so")]


@pytest.mark.parametrize(("lacked", "left"), [("libgone.so.1", 0), ("libother.so.1", 1)])
def test_an_early_baseline_holds_when_another_file_is_shown_first(home, lacked, left):
    env, gone = Prefix(home / "other"), library(home / "libgone.so.1")
    module = env.extension("gui.Core", needs=[gone])
    env.pip("gui", "1.0", module, env.module("gui/__init__.py"))
    tool = program(env.root / "bin/tool", "main() {}", needs=[gone])
    assert problems("scan", env.root) == [("error", "missing-library", "Core.abi3.so")]
    old_id = hashlib.sha256(f"missing-library\0bin/tool\0{lacked}".encode()).hexdigest()[:16]
    old = {"id": old_id, "rule": "missing-library", "severity": "error", "path": str(tool)}
    saved = {"schema": 1, "findings": [old | {"related": [{"path": str(module)}]}]}
    (home / "baseline.json").write_text(json.dumps(saved))
    assert len(problems("scan", env.root, "--baseline", "baseline.json")) == left
