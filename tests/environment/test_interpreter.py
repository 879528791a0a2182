import json
from types import SimpleNamespace

import pytest

from symgraph.binary.record import Format, Target
from symgraph.environment.filesystem import FileSystem
from symgraph.environment.interpreter import extension_suffixes, find_python

LINUX = Target(Format.ELF, "x86_64")


def python(prefix, files, **variables):
    for name, text in files.items():
        (prefix / name).parent.mkdir(parents=True, exist_ok=True)
        (prefix / name).write_text(text)
    program = SimpleNamespace(for_target=lambda target: SimpleNamespace(target=target))
    return find_python(str(prefix), FileSystem(), variables, LINUX, lambda _: program)


@pytest.mark.parametrize(
    ("version", "threading", "own", "others"),
    [
        ((3, 14), "", ".cpython-314-arm-linux.so", ".abi3.so .so"),
        ((3, 15), "", ".cpython-315-a-b.so", ".abi3-a-b.so .abi3.so .abi3t-a-b.so .abi3t.so .so"),
        ((3, 15), "t", ".cpython-315t-darwin.so", ".abi3t-darwin.so .abi3t.so .so"),
        ((3, 10), "", ".pypy310-pp73-x86_64-linux-gnu.so", ""),
    ],
)
def test_the_suffixes_of_extension_modules(version, threading, own, others):
    assert extension_suffixes(version, LINUX, threading, own) == (own, *others.split())


@pytest.mark.parametrize(("declared", "is_used"), [("lib/python/site", True), ("../site", False)])
def test_condas_record_names_a_site_folder_inside_the_prefix(tmp_path, declared, is_used):
    record = json.dumps({"python_site_packages_path": declared})
    files = {"python315.dll": "", f"{declared}/a.py": "", "conda-meta/python-3.15.0-0.json": record}
    found = python(tmp_path / "env", files)
    assert found.site_folders == (f"{tmp_path}/env/{declared}",) * is_used


@pytest.mark.parametrize(("site", "count"), [("'RPM_BUILD_ROOT' not in os.environ", 2), ("", 1)])
def test_only_fedora_puts_usr_local_first(tmp_path, site, count):
    folders = [f"{top}lib64/python3.12/site-packages" for top in ("local/", "")]
    files = {"lib64/python3.12/site.py": site, "lib/python3.12/x": ""}
    found = python(tmp_path / "usr", files | {f"{folder}/a.py": "" for folder in folders})
    assert [*found.site_folders] == [f"{tmp_path}/usr/{folder}" for folder in folders[-count:]]


@pytest.mark.parametrize("variable", ["PYTHONNOUSERSITE", "RPM_BUILD_ROOT"])
def test_fedora_leaves_out_usr_local_with(tmp_path, variable):
    files = {"lib/python3.12/site.py": "RPM_BUILD_ROOT", "local/lib/python3.12/site-packages/a": ""}
    assert python(tmp_path / "usr", files).site_folders
    assert not python(tmp_path / "usr", files, **{variable: "1"}).site_folders


def test_a_windows_venv_finds_a_base_with_condas_newer_layout(tmp_path):
    base, standard = tmp_path / "base", "lib/python"
    files = ("python.exe", "python315.dll", f"{standard}/os.py", f"{standard}/lib-dynload/a.pyd")
    python(base, dict.fromkeys(files, ""))
    found = python(tmp_path / "env", {"pyvenv.cfg": f"home = {base}", "Scripts/python.exe": ""})
    assert found.library_folders == (f"{base}/{standard}", f"{base}/{standard}/lib-dynload")


@pytest.mark.parametrize(
    ("lists", "library", "sites"),
    [
        ({"python39._pth": "a"}, ["Lib"], ["Lib/site-packages"]),
        ({"python._pth": "a\nLib"}, ["Lib"], ["a"]),
        ({"python._pth": "a", "python311._pth": "b\nimport site"}, [], ["b", "Lib/site-packages"]),
    ],
)
def test_only_a_pythons_own_path_file_counts(tmp_path, lists, library, sites):
    files = dict.fromkeys(("python311.dll", "a/m.py", "b/m.py", "Lib/site-packages/m.py"), "")
    found = python(tmp_path, files | lists)
    assert [*found.library_folders] == [f"{tmp_path}/{folder}" for folder in library]
    assert [*found.site_folders] == [f"{tmp_path}/{folder}" for folder in sites]
    assert found.only_listed == {f"{tmp_path}/{folder}" for folder in sites if folder in "ab"}


def test_a_framework_build_has_its_user_site_in_library(tmp_path):
    (site := tmp_path / "Library/Python/3.12/lib/python/site-packages").mkdir(parents=True)
    prefix = tmp_path / "Python.framework/Versions/3.12"
    assert python(prefix, {"lib/python3.12/os.py": ""}, HOME=str(tmp_path)).user_site == str(site)


def test_pythonhome_moves_the_library_and_the_site_folder(tmp_path):
    files = {
        "bin/python3": "",
        "lib/python3.12/encodings/a": "",
        "lib/python3.12/site-packages/a": "",
    }
    python(tmp_path / "home", files)
    moved = python(tmp_path / "env", files, PYTHONHOME=f"{tmp_path}/home")
    assert moved.library_folders == (f"{tmp_path}/home/lib/python3.12",)
    assert (moved.site_folders, moved.invalid_home) == (
        (f"{moved.library_folders[0]}/site-packages",),
        None,
    )
    assert python(tmp_path / "env", files, PYTHONHOME="/absent").invalid_home == "/absent"
