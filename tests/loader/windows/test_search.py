import shutil
from dataclasses import replace

import pytest

from symgraph.loader.failures import FileRefused, LibraryNotFound, RiskyDllCopy
from symgraph.loader.image import ASSUMED, NOT_FOUND
from symgraph.loader.windows.search import STANDARD_ORDER
from tests.foreign_toolchain import WINDOWS, dll, loader, resolved, start


@pytest.fixture
def module(tmp_path):
    return str(dll(tmp_path / "pkg/m.cp311-win_amd64.pyd", imports={"a.dll": ["f"]}))


def python(folder, minor=11):
    dll(folder / f"python3{minor}.dll", ["Py_Main"])
    return dll(folder / "python.exe", imports={f"python3{minor}.dll": ["Py_Main"]})


def copies(library, *folders):
    for folder in folders:
        folder.mkdir(parents=True, exist_ok=True)
        shutil.copy(library, folder)
    return [folder / library.name for folder in folders]


def test_the_order_of_pythons_search(tmp_path, module, monkeypatch):
    program = python(tmp_path / "python")
    folders = [tmp_path / name for name in ("pkg", "python", "added", "Windows/System32")]
    on_path = dll(tmp_path / "path/a.dll", ["f"])
    monkeypatch.chdir(on_path.parent)
    for expected in [*copies(on_path, *folders), NOT_FOUND]:
        process = start(WINDOWS, program, sysroot=tmp_path, variables={"PATH": "/path"})
        process.add_search_folder(str(tmp_path / "added"))
        outcome = process.open(module)
        assert resolved(outcome, "a.dll") == expected
        if expected != NOT_FOUND:
            expected.unlink()
    assert outcome.error == (
        "DLL load failed while importing m: The specified module could not be found."
    )
    assert len(process.links) == 2


def test_the_modules_folder_serves_indirect_dependencies_and_a_dlls_own_does_not(tmp_path, module):
    dll(tmp_path / "added/a.dll", ["f"], {"b.dll": ["g"]})
    inner = dll(tmp_path / "pkg/b.dll", ["g"])
    process = start(WINDOWS)
    process.add_search_folder(str(tmp_path / "added"))
    assert [image.path for image in process.fork().open(module).links][-1] == str(inner)
    assert process.open("a").error.startswith("Could not find module 'a' (or one of its")


def test_the_first_loaded_namesake_wins_but_a_full_path_loads_its_own_file(tmp_path, module):
    own = dll(tmp_path / "pkg/a.dll", ["f"])
    earlier = dll(tmp_path / "other/A.DLL", ["f"])
    process = start(WINDOWS)
    process.open(str(earlier))
    assert process.open(str(own)).root.path == str(own)
    assert resolved(process.open(module), "a.dll") == earlier


def test_case_is_ignored_and_folders_that_differ_in_case_are_one(tmp_path, module):
    (tmp_path / "Lib/libs").mkdir(parents=True)
    library = dll(tmp_path / "lib/Libs/A.dll", ["f"])
    process = start(WINDOWS)
    process.add_search_folder(f"{tmp_path}/Lib\\libs")
    assert resolved(process.open(module), "a.dll").samefile(library)


def test_api_sets_and_known_dlls_beat_files_and_other_system_dlls_do_not(tmp_path):
    names = ["api-ms-win-crt-heap-l1-1-0.dll", "KERNEL32.dll", "dbghelp.dll"]
    imports = {name: [f"f{index}"] for index, name in enumerate([*names, "winmm.dll"])}
    path = dll(tmp_path / "m.pyd", imports=imports)
    for name in names:
        dll(tmp_path / name, imports[name])
    outcome = start(WINDOWS).open(str(path))
    expected = [ASSUMED, ASSUMED, tmp_path / "dbghelp.dll", ASSUMED]
    assert [resolved(outcome, name) for name in imports] == expected


def test_the_redistributable_is_missing_only_from_a_system32_that_can_be_seen(tmp_path):
    path = str(dll(tmp_path / "m.pyd", imports={"MSVCP140.dll": ["f"]}))
    (tmp_path / "Windows/System32").mkdir(parents=True)
    assert resolved(start(WINDOWS).open(path), "MSVCP140.dll") == ASSUMED
    assert resolved(start(WINDOWS, sysroot=tmp_path).open(path), "MSVCP140.dll") == NOT_FOUND


def test_condas_python_adds_its_folders(tmp_path, module):
    program, library = python(tmp_path), dll(tmp_path / "Library/bin/a.dll", ["f"])
    assert start(WINDOWS, program).open(module).error
    (tmp_path / "conda-meta").mkdir()
    assert resolved(start(WINDOWS, program).open(module), "a.dll") == library


@pytest.mark.parametrize(("minor", "loads"), [(10, True), (11, False)])
def test_a_switch_made_condas_older_pythons_search_path(tmp_path, module, minor, loads):
    (tmp_path / "conda-meta").mkdir()
    folder = dll(tmp_path / "path/a.dll", ["f"]).parent
    variables = {"CONDA_DLL_SEARCH_MODIFICATION_ENABLE": "1", "Path": f"nowhere;{folder}"}
    outcome = start(WINDOWS, python(tmp_path, minor), variables=variables).open(module)
    assert (outcome.error is None) == loads


def test_different_copies_in_added_folders_are_ambiguous(tmp_path, module):
    older = dll(tmp_path / "older/a.dll", ["f"])
    (same,), different = copies(older, tmp_path / "same"), dll(tmp_path / "new/a.dll", ["f", "g"])

    def warnings(newest):
        process = start(WINDOWS)
        process.add_search_folder(str(older.parent))
        process.add_search_folder(str(newest.parent))
        return process.open(module).warnings

    assert not warnings(same)
    (warning,) = warnings(different)
    assert isinstance(warning, RiskyDllCopy)
    assert (warning.winner.path, warning.loser.path) == (str(different), str(older))


@pytest.mark.parametrize("fault", ["is built for aarch64", "is cut short"])
def test_an_unfit_dll_is_not_a_valid_application(tmp_path, module, fault):
    library = dll(tmp_path / "pkg/a.dll", ["f"], machine="arm64" if "aarch" in fault else "x64")
    if "cut" in fault:
        library.write_bytes(library.read_bytes()[:-1])
    (failure,) = start(WINDOWS).open(module).failures
    assert isinstance(failure, FileRefused)
    assert failure.reason.startswith(fault)
    assert failure.message.endswith("%1 is not a valid Win32 application.")


def test_a_module_for_another_python_is_refused(tmp_path):
    path = str(dll(tmp_path / "m.pyd", imports={"python39.dll": ["Py_Main"]}))
    assert resolved(start(WINDOWS).open(path), "python39.dll") == ASSUMED
    program = python(tmp_path)
    (failure,) = start(WINDOWS, program).open(path).failures
    assert failure.reason == "is built for Python 3.9, and the process runs 3.11"
    dll(tmp_path / "python39.dll", ["Py_Main"])
    assert start(WINDOWS, program).open(path).error == (
        "Module use of python39.dll conflicts with this version of Python."
    )


def test_a_program_searches_path(tmp_path):
    program = str(dll(tmp_path / "tool.exe", imports={"a.dll": ["f"]}))
    variables = {"PATH": str(dll(tmp_path / "path/a.dll", ["f"]).parent)}
    (failure,) = loader(WINDOWS).start(program)[1].failures
    assert isinstance(failure, LibraryNotFound)
    assert failure.message == "The code execution cannot proceed because a.dll was not found."
    windows = loader(WINDOWS, variables=variables)
    assert windows.start(program)[1].error is None
    assert windows.variables_used() == variables


def test_arm_runs_intel_programs_but_not_the_reverse(tmp_path):
    intel, arm = dll(tmp_path / "intel.exe"), dll(tmp_path / "arm.exe", machine="arm64")
    assert loader(replace(WINDOWS, machine="aarch64")).start(str(intel))[1].error is None
    assert loader(WINDOWS).start(str(arm))[1].error == "%1 is not a valid Win32 application"


@pytest.mark.parametrize("name", ["python3.dll", "python3t.dll", "python315t.dll"])
def test_without_a_program_pythons_own_dlls_count_as_present(tmp_path, name):
    module = dll(tmp_path / "m.pyd", ["PyModExport_m"], {name: ["PyList_New"]})
    assert start(WINDOWS).open(str(module)).error is None


def test_the_windows_folder_comes_before_path(tmp_path):
    [own] = copies(dll(tmp_path / "path/a.dll", ["f"]), tmp_path / "Windows")
    (tmp_path / "Windows/System32").mkdir()
    process = start(WINDOWS, sysroot=tmp_path, variables={"PATH": "/path"})
    assert process.open("a.dll", STANDARD_ORDER).root.path == str(own)
