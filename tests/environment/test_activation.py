"""Activation scripts are read as bash would run them, or else reported as unchecked."""

import json
import subprocess

import pytest

from symgraph.environment.activation import activate
from symgraph.environment.filesystem import FileSystem
from tests.environments import Prefix, problems, report
from tests.toolchain import library

NAME = "LD_LIBRARY_PATH"


def write_script(prefix, text):
    (prefix / "conda-meta").mkdir(exist_ok=True)
    path = prefix / "etc/conda/activate.d/env_vars.sh"
    path.parent.mkdir(parents=True)
    path.write_text(text + "\n")
    return path


@pytest.mark.parametrize("before", [{}, {NAME: ""}, {NAME: "/old"}])
@pytest.mark.parametrize(
    "text",
    [
        "export LD_LIBRARY_PATH=$LD_LIBRARY_PATH:$CONDA_PREFIX/lib/",
        'export LD_LIBRARY_PATH="${CONDA_PREFIX}/a b${LD_LIBRARY_PATH:+:${LD_LIBRARY_PATH}}" # why',
        'export "LD_LIBRARY_PATH=${LD_LIBRARY_PATH:-/none}"',
        "export LD_LIBRARY_PATH=${LD_LIBRARY_PATH-'/no ne'}",
        "# it's a comment\nBASE=~/x; LD_LIBRARY_PATH=$BASE/lib:~/y\nexport LD_LIBRARY_PATH",
        "export LD_LIBRARY_PATH='$literal;#'\\\n:/next",
        "LD_LIBRARY_PATH=/only/if/exported",
        "unset LD_LIBRARY_PATH",
        'if [ -n "$A" ]; then\n  export B=1\nfi\nf() {\n  C=${B}\n}\nexport LD_LIBRARY_PATH=/after',
        "case $A in\n  x) B=1 ;;\nesac\nfor a in 1; do B=$a; done\nexport LD_LIBRARY_PATH=/after",
    ],
)
def test_plain_lines_give_what_bash_gives(tmp_path, text, before):
    script, variables = write_script(tmp_path, text), {"HOME": "/home/me", **before}
    command = ["/bin/bash", "--norc", "-c", f'. "$0"; /usr/bin/printenv {NAME}', script]
    shell = {**variables, "CONDA_PREFIX": str(tmp_path)}
    real = subprocess.run(command, env=shell, capture_output=True, text=True).stdout
    activation = activate(str(tmp_path), FileSystem(), variables)
    assert activation.variables.get(NAME) == (real[:-1] if real else None)
    assert activation.unchecked == []


@pytest.mark.parametrize(
    "text",
    [
        'CUDNN=$(dirname $(python -c "print(1)"))\nexport LD_LIBRARY_PATH=$CUDNN/lib',
        "if [ -d /x ]; then\n  export LD_LIBRARY_PATH=/x\nfi",
        "[ -d /x ] && export LD_LIBRARY_PATH=/x",
        "never() {\nexport LD_LIBRARY_PATH=/x\n}",
        "[ -d /x ] || return\nexport LD_LIBRARY_PATH=/x",
        "export LD_LIBRARY_PATH=${CONDA_PREFIX%/*}",
        "source /opt/intel/setvars.sh",
        "A=xxxxxxxx\n" + "A=$A$A\n" * 60 + "export LD_LIBRARY_PATH=$A",
    ],
)
def test_the_rest_is_unchecked(tmp_path, text):
    script = write_script(tmp_path, text)
    activation = activate(str(tmp_path), FileSystem(), {})
    assert NAME not in activation.variables
    assert {each.path for each in activation.unchecked} == {str(script)}


def test_an_active_environment_is_not_activated_again(tmp_path):
    script = write_script(tmp_path, "export LD_LIBRARY_PATH=/x:$LD_LIBRARY_PATH")
    variables = {"CONDA_PREFIX": str(tmp_path), NAME: "/x:"}
    activation = activate(str(tmp_path), FileSystem(), variables)
    assert (activation.variables, activation.set_by) == (variables, {NAME: str(script)})


@pytest.mark.parametrize("text", ["{", "[]", '{"env_vars": {"A": 1}}'])
def test_a_broken_state_file_is_unchecked(tmp_path, text):
    write_script(tmp_path, "")
    (tmp_path / "conda-meta/state").write_text(text)
    (unchecked,) = activate(str(tmp_path), FileSystem(), {}).unchecked
    assert unchecked.path.endswith("conda-meta/state")


def test_a_variable_of_the_state_file_mends_a_load(tmp_path):
    env = Prefix(tmp_path / "env")
    env.extension("a", needs=[library(tmp_path / "vendor/libv.so")])
    assert len(problems("scan", env.root)) == 1
    state = {"env_vars": {NAME: str(tmp_path / "vendor")}}
    (env.root / "conda-meta/state").write_text(json.dumps(state))
    result = report("scan", env.root)
    assert result["findings"] == []
    assert result["variable_files"] == {NAME: str(env.root / "conda-meta/state")}


def test_the_script_that_sets_a_harmful_variable_is_named(tmp_path):
    env = Prefix(tmp_path / "env")
    right = library(env.lib / "libv.so.1", "void v(void) {}")
    env.extension("a", "void v(void); void f(void) { v(); }", needs=[right], runpath=env.lib)
    library(tmp_path / "vendor/libv.so.1")
    script = write_script(env.root, f"export LD_LIBRARY_PATH={tmp_path}/vendor")
    finding = report("scan", env.root)["findings"][0]
    assert (finding["severity"], finding["cause"]["kind"]) == ("error", "variable")
    assert f"change {script} too" in finding["fix"]


def test_a_windows_script_that_changes_a_search_path_is_unchecked(tmp_path):
    (scripts := tmp_path / "etc/conda/activate.d").mkdir(parents=True)
    (tmp_path / "conda-meta").mkdir()
    (tmp_path / "python.exe").touch()
    (scripts / "cuda.bat").write_text('@set "PATH=C:\\cuda;%PATH%"')
    (scripts / "gdal.bat").write_text("set GDAL_DATA=%CONDA_PREFIX%")
    unchecked = activate(str(tmp_path), FileSystem(), {}).unchecked
    assert [each.path for each in unchecked] == [str(scripts / "cuda.bat")]
