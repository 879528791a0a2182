"""What follows from the interpreter: its own state, what it loads, and which one is meant."""

import pytest

from tests.environments import Prefix, problems, report, run
from tests.toolchain import library, program

UNDEFINED = "int absent(void); int f(void) { return absent(); }"


@pytest.fixture
def env(tmp_path):
    return Prefix(tmp_path / "env")


@pytest.fixture
def venv(env, tmp_path):
    root = tmp_path / "venv"
    (root / "lib/python3.12/site-packages").mkdir(parents=True)
    (root / "bin").mkdir()
    (root / "bin/python3").symlink_to(env.python)
    (root / "pyvenv.cfg").write_text(f"home = {env.python.parent}\n")
    return root


@pytest.mark.parametrize("damage", [lambda path: path.unlink(), lambda path: path.write_text("")])
def test_an_environment_whose_python_cannot_start_fails(env, venv, damage):
    damage(env.python)
    for command in (["scan", venv], ["load", "-p", venv, "os"]):
        assert [found[:2] for found in problems(*command)] == [("error", "unloadable-file")]


def test_a_wrapper_script_stands_for_the_base_interpreter(venv):
    (venv / "bin/python3").unlink()
    (venv / "bin/python3").write_text("#!/bin/sh\n")
    source = "void PyNew_Call(); void PyInit_a(void) { PyNew_Call(); }"
    library(venv / "lib/python3.12/site-packages/a.so", source)
    assert problems("scan", venv) == [("error", "undefined-symbol", "a.so")]


def test_a_module_that_is_not_there_fails_a_sequence(env):
    result = run("load", "-p", env.root, "nope")
    assert result.exit_code == 1
    assert "No module named 'nope'." in result.stdout


@pytest.mark.parametrize("leave_link", [False, True])
@pytest.mark.parametrize("code", ["from ._c import f", "from . import _c"])
def test_a_deleted_extension_fails_the_import_that_needs_it(env, code, leave_link):
    module = env.extension("p._c")
    env.pip("p", "1", module, env.module("p/__init__.py", code))
    module.unlink()
    if leave_link:
        module.symlink_to("/cache/that/was/cleaned.so")
    assert problems("scan", env.root) == [("error", "missing-library", "_c.abi3.so")]


def test_each_environment_is_judged_under_its_own_python(env, tmp_path):
    other = Prefix(tmp_path / "other")
    other.extension("a", needs=[library(other.lib / "libown.so")])
    env.extension("b", UNDEFINED)
    assert problems("scan", env.root, other.root) == [("error", "undefined-symbol", "b.abi3.so")]


def test_a_graph_of_two_environments_leaves_out_the_second_and_says_so(env, tmp_path):
    other = Prefix(tmp_path / "other")
    other.extension("a", needs=[library(other.lib / "libown.so")])
    result = run("graph", env.root, other.root, "--format=dot")
    assert f"{other.root} was left out" in " ".join(result.stderr.split())
    assert (result.exit_code, "libown" in result.stdout) == (0, False)
    assert not run("graph", env.root, env.lib, "--format=dot").stderr


def test_a_copy_that_the_interpreter_holds_shadows_a_packages_own(env):
    held = library(env.lib / "libzz.so.1")
    program(env.python, "int main() {}", needs=[held], rpath="$ORIGIN/../lib")
    own = library(env.site / "p/libzz.so.1", "int absent(void) {}")
    env.extension("p._c", UNDEFINED, needs=[own], runpath="$ORIGIN")
    assert [found[:2] for found in problems("scan", env.root)] == [("error", "shadowed-library")]


def test_a_preload_that_takes_over_a_package_is_named(env, tmp_path):
    def code(size):
        body = f'asm(".fill {size}, 1, 0");'
        functions = "".join(f"void f{n}(void) {{ {body} }}" for n in range(60))
        return functions + "void all(void) {" + "".join(f"f{n}();" for n in range(60)) + "}"

    preload = library(tmp_path / "libother.so", code(4))
    env.extension("a", code(8))
    (finding,) = report("scan", env.root, "-e", f"LD_PRELOAD={preload}")["findings"]
    assert (finding["severity"], finding["fix"]) == (
        "warning",
        "take it out of LD_PRELOAD: `unset LD_PRELOAD`",
    )


def test_a_folder_that_start_up_code_adds_is_on_the_search_path(env):
    env.module("more.pth", "import more")
    env.module(
        "more.py",
        "import sys\nversion = '.'.join(sys.version.split('.')[:2])\n"
        "sys.path.append(__file__.replace('more.py', 'nested-' + version))",
    )
    library(env.site / "nested-3.12/inner.abi3.so", UNDEFINED + "void PyInit_inner(void) {}")
    assert problems("scan", env.root) == [("error", "undefined-symbol", "inner.abi3.so")]


def test_a_folder_that_start_up_code_computes_is_unchecked(env):
    file = env.module("more.pth", "import sys, time; sys.path.append(time.ctime())")
    (unchecked,) = report("scan", env.root)["unchecked"]
    assert (unchecked["path"], "sys.path" in unchecked["reason"]) == (str(file), True)
