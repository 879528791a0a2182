from tests.python.sites import SUFFIX, loaded


def test_the_search_path_is_in_the_order_of_start_up(site, tmp_path):
    for name in ("first", "target", "listed", "linked"):
        (tmp_path / name).mkdir()
    site.write({"a.pth": "# note\n../listed\nabsent\n", "b.egg-link": f"{tmp_path}/linked\n."})
    runtime = site.runtime({"PYTHONPATH": f"{tmp_path}/first"}, None, [f"{tmp_path}/target"])
    names = ["first", "target", "site", "listed", "linked"]
    assert runtime.search_path == [str(tmp_path / name) for name in names]


def test_top_level_modules_reach_into_namespaces_and_skip_other_folders(site):
    names = ["one.py", "pkg/__init__.py", "pkg/inner.py", "space/cloud/deep/__init__.py"]
    names += ["space/plain.py", "pkg.libs/x.py", "pkg-1.dist-info/x.py", "__pycache__/x.py"]
    runtime = site.write(dict.fromkeys(names, "") | {f"ext{SUFFIX}": "sound"}).runtime()
    assert runtime.top_level_modules() == {
        "ext": f"{site.folder}/ext{SUFFIX}",
        "one": f"{site.folder}/one.py",
        "pkg": f"{site.folder}/pkg",
        "space.cloud.deep": f"{site.folder}/space/cloud/deep",
        "space.plain": f"{site.folder}/space/plain.py",
    }


def test_a_module_is_named_whatever_its_tag(site):
    runtime = site.runtime(library_folders=(str(site.write({"std/os.py": ""}).folder / "std"),))
    expected = {
        "pkg/ext.cpython-39-darwin.so": "pkg.ext",
        "pkg/ext.cp312-win_amd64.pyd": "pkg.ext",
        "pkg/__init__.abi3.so": "pkg",
        "std/_ssl.so": "_ssl",
        "pkg.libs/ext.so": None,
        "pkg/libx.so.1": None,
    }
    assert {path: runtime.module_name(f"{site.folder}/{path}") for path in expected} == expected


def test_an_editable_install_is_found_through_its_hook(site, tmp_path):
    source = tmp_path / "project" / "src"
    hook = f"MAPPING: dict[str, str] = {{'pkg': '{source}'}}\ndef install(): pass"
    site.write({"__editable___pkg_finder.py": hook})
    site.write({"pkg.pth": "import __editable___pkg_finder; __editable___pkg_finder.install()"})
    site.write(
        {"../project/src/__init__.py": "from . import ext", "../project/src/ext.so": "sound"}
    )
    runtime = site.runtime()
    assert runtime.top_level_modules() == {"pkg": str(source)}
    assert runtime.find_module("pkg.ext") == f"{source}/ext.so"
    assert runtime.module_name(f"{source}/ext.so") == "pkg.ext"
    assert loaded(site.run()) == ["ext"]


def test_only_this_platforms_built_in_modules_are_assumed(site):
    code = "import json, fcntl\ntry:\n    import winreg\nexcept ImportError:\n    import ext"
    result = site.write({"pkg.py": code, "ext.so": "sound"}).run()
    assert (loaded(result), [m.name for m in result.missed]) == (["ext"], ["winreg"])


def test_a_path_file_on_windows_has_backslashes(site):
    site.write({"pywin32.pth": "win32\\lib", "win32/lib/win32con.py": ""})
    assert str(site.folder / "win32/lib") in site.runtime(platform="win32").search_path


def test_a_star_import_from_the_library_leaves_its_submodules_alone(site):
    files = {"lib/ctypes/__init__.py": "", "lib/ctypes/util.py": "import far", "far.so": "sound"}
    site.write(files | {"pkg.py": "from ctypes import *"})
    assert site.run(library_folders=(str(site.folder / "lib"),)).loads == ()
