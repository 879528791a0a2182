"""What findings say of loads that Python code guards, and that each cause has its words."""

from dataclasses import replace
from importlib import import_module
from pathlib import Path
from pkgutil import walk_packages

import pytest

import symgraph
from symgraph import faults
from symgraph.faults.base.cause import Cause
from symgraph.faults.base.fault import Fault
from symgraph.faults.base.rules import RULES
from symgraph.model.finding import Unchecked
from symgraph.python.loads import Condition
from symgraph.python.session import PythonSession
from tests.environments import Prefix, report, run

SOURCE = Path(symgraph.__file__).parent
LOAD = "import ctypes\nctypes.CDLL('libgone.so.9')\n"


@pytest.fixture
def env(tmp_path):
    return Prefix(tmp_path / "env")


def change_imports(monkeypatch, change):
    """Each kind of result is made here, whatever Python code leads to it."""
    original = PythonSession.import_module
    monkeypatch.setattr(PythonSession, "import_module", lambda *given: change(original(*given)))


def subclasses(base):
    for module in walk_packages(faults.__path__, "symgraph.faults."):
        import_module(module.name)
    found = base.__subclasses__()
    for each in found:  # which grows
        found += each.__subclasses__()
    return found


def test_every_fault_has_a_rule_and_words_and_every_rule_a_fault():
    leaves = [each for each in subclasses(Fault) if not each.__subclasses__()]
    assert {each.rule for each in leaves} == set(RULES)
    assert [each for each in leaves if each.describe is Fault.describe] == []


def test_the_manual_lists_every_kind_of_cause():
    manual = (SOURCE.parent / "docs/json.md").read_text()
    kinds = {each.kind for each in subclasses(Cause)}
    assert len(kinds) > 20
    assert {kind for kind in kinds if f"`{kind}`" not in manual} == set()


def test_every_package_that_fails_on_one_library_is_named(env):
    for name in ("alpha", "beta", "gamma"):
        env.module(f"{name}/__init__.py", LOAD)
    [finding] = report("scan", env.root)["findings"]
    assert "`import alpha` fails" in finding["message"]
    assert finding["message"].endswith("It also affects beta and gamma.")


def test_a_load_under_an_undecided_test_is_a_warning_that_quotes_it(env, monkeypatch):
    test = Condition(str(env.module("app.py", LOAD)), 1, "has_gpu()")

    def guarded(result):
        loads = tuple(replace(load, condition=test, certain=False) for load in result.loads)
        return replace(result, loads=loads, error=None)

    change_imports(monkeypatch, guarded)
    [finding] = report("scan", env.root)["findings"]
    assert finding["severity"] == "warning"
    assert "`import app` may fail at app.py:2, if `has_gpu()` (app.py:1)." in finding["message"]


def test_a_caught_error_is_a_note(env):
    env.module("app.py", "import ctypes\ntry: ctypes.CDLL('libgone.so.9')\nexcept OSError: pass")
    [finding] = report("scan", env.root)["findings"]
    assert finding["severity"] == "note"
    assert "`import app` catches the error at app.py:2 and continues." in finding["message"]


def test_an_import_that_raises_fails_in_load_and_is_no_finding_of_a_scan(env, monkeypatch):
    env.module("app.py")
    change_imports(monkeypatch, lambda result: replace(result, error="No module named 'absent'"))
    result = run("load", "app", "-p", env.root)
    assert (result.exit_code, result.stdout.split("\n")[0]) == (1, "fails  app")
    assert report("scan", env.root)["findings"] == []


def test_load_says_when_a_step_was_not_checked_in_full(env, monkeypatch):
    unchecked = Unchecked(str(env.module("app.py")), "line 1: cannot be followed")
    change_imports(monkeypatch, lambda result: replace(result, unchecked=(unchecked,)))
    output = run("load", "app", "-p", env.root).stdout
    assert output.startswith("loads  app\n       as far as it was checked: 1 unchecked\n")
    assert output.endswith("(1 unchecked; -v shows them)\n")
    for command in (
        ["scan", env.root],
        ["load", "app", "-p", env.root],
        ["why", "f", "-p", env.root],
    ):
        assert report(*command)["unchecked"] == [vars(unchecked)]
