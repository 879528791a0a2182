"""Folders of C libraries, which no package owns and no Python imports."""

import pytest

from tests.environments import Prefix, problems, report, run
from tests.toolchain import library, program

UNDEFINED = "int absent(void); int f(void) { return absent(); }"


@pytest.fixture(params=["activated", "none"])
def folder(request, tmp_path, monkeypatch):
    for variable in ("VIRTUAL_ENV", "CONDA_PREFIX"):
        monkeypatch.delenv(variable, raising=False)
    if request.param == "activated":
        monkeypatch.setenv("CONDA_PREFIX", str(Prefix(tmp_path / "env").root))
    return tmp_path / "folder"


def test_a_plugin_is_not_taken_for_a_python_module(folder):
    library(folder / "lib/plugin.so", UNDEFINED)
    assert [f["severity"] for f in report("scan", folder)["findings"]] == ["note"]


def test_a_library_off_the_search_path_is_not_cured_by_importing_it(folder):
    library(folder / "ext/libext.so", needs=[library(folder / "torch/lib/libc10.so")])
    assert problems("scan", folder) == [("error", "missing-library", "libext.so")]


@pytest.mark.parametrize("name", ["libuser.so", "plugin.so"])
def test_its_libraries_are_entry_points(folder, tmp_path, name):
    library(folder / "deep" / name, needs=[library(tmp_path / "libgone.so")])
    assert problems("scan", folder) == [("error", "missing-library", name)]


def test_a_library_that_lacks_a_symbol_is_an_error(folder):
    library(folder / "libuser.so", UNDEFINED)
    assert problems("scan", folder) == [("error", "undefined-symbol", "libuser.so")]


def test_a_program_at_the_top_is_an_entry_point(folder, tmp_path):
    program(folder / "app", "int main() {}", needs=[library(tmp_path / "libgone.so")])
    assert problems("scan", folder) == [("error", "missing-library", "app")]


def test_namesakes_in_two_folders_are_told_apart(folder):
    for name in "ab":
        library(folder / name / "libx.so.1").write_text("")
    findings = report("scan", folder / "a", folder / "b")["findings"]
    assert len({finding["id"] for finding in findings}) == 2


def test_a_file_that_was_never_a_binary_is_not_called_damaged(folder):
    folder.mkdir()
    (folder / "notes.txt").write_text("notes")
    assert run("scan", folder / "notes.txt").exit_code == 2


def test_a_tree_shows_a_damaged_dependency_as_refused(folder):
    damaged = library(folder / "libdep.so")
    user = library(folder / "libuser.so", needs=[damaged], runpath="$ORIGIN")
    damaged.write_text("")
    node = report("tree", user)["tree"][1]
    assert (node["path"], node["via"]) == (str(damaged), "refused")


def test_a_library_in_the_working_folder_needs_its_slash(folder, monkeypatch):
    monkeypatch.chdir(library(folder / "liba.so").parent)
    assert report("load", "liba.so")["findings"][0]["fix"] == "write it as ./liba.so"


def test_the_systems_python_has_no_say_in_a_folder_without_python(tmp_path, monkeypatch):
    env = Prefix(tmp_path / "system")
    (env.root / "conda-meta").rename(tmp_path / "unmanaged")
    for variable in ("VIRTUAL_ENV", "CONDA_PREFIX"):
        monkeypatch.delenv(variable, raising=False)
    library(tmp_path / "c/liba.so")
    library(tmp_path / "python/liba.so", "void PyErr_Clear(); void f() { PyErr_Clear(); }")
    monkeypatch.setenv("PATH", str(env.root / "bin"))
    assert report("scan", tmp_path / "c")["prefix"] is None
    assert report("scan", tmp_path / "python")["prefix"] == str(env.root)
