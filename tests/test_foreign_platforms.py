"""Whole macOS and Windows environments, through the command line."""

import json

import pytest
from click.testing import CliRunner

from symgraph.cli import main
from tests.foreign_toolchain import bundle, calls, defines, dll, dylib, mac_program, universal
from tests.toolchain import library


@pytest.fixture(autouse=True)
def _private_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("SYMGRAPH_CACHE_DIR", str(tmp_path / "cache"))


def report(*arguments):
    command = [*map(str, arguments), "--clean-env", "-j0", "--format", "json", "--fail-on", "never"]
    result = CliRunner().invoke(main, command, catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout)


def problems(*arguments):
    return [f for f in report(*arguments)["findings"] if f["severity"] != "note"]


def write(path, text=""):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


@pytest.fixture
def mac(tmp_path):
    """A prefix whose `pkg` needs lib/liba.dylib."""
    prefix = tmp_path / "env"
    write(prefix / "conda-meta/history")
    mac_program(prefix / "bin/python3", defines("PyList_New"), rpaths=["@loader_path/../lib"])
    package = prefix / "lib/python3.11/site-packages/pkg"
    write(package / "__init__.py", "from . import m")
    needed = dylib(prefix / "lib/liba.dylib", defines("_ZN1a1fEx"))
    bundle(package / "m.cpython-311-darwin.so", calls("_ZN1a1fEx", "PyList_New"), needed)
    return prefix


ADDS_FOLDER = """
import os
os.add_dll_directory(os.path.join(os.path.dirname(__file__), os.pardir, "pkg.libs"))
from . import m
"""


@pytest.fixture
def windows(tmp_path):
    """A prefix whose `pkg` needs a DLL in a folder that it adds, and one in Library/bin."""
    prefix = tmp_path / "env"
    write(prefix / "conda-meta/history")
    python = {"python311.dll": ["Py_Main"]}
    dll(prefix / "python311.dll", ["Py_Main"])
    dll(prefix / "python.exe", imports=python)
    dll(prefix / "Library/bin/b.dll", ["g"])
    site = prefix / "Lib/site-packages"
    write(site / "pkg/__init__.py", ADDS_FOLDER)
    dll(site / "pkg.libs/a.dll", ["f"])
    imports = {"A.dll": ["f"], "b.dll": ["g"], **python}
    dll(site / "pkg/m.cp311-win_amd64.pyd", ["PyInit_m"], imports)
    return prefix


def test_a_deleted_dylib_is_named(mac):
    assert problems("scan", mac) == []
    (mac / "lib/liba.dylib").unlink()
    (finding,) = problems("scan", mac)
    assert (finding["rule"], finding["severity"]) == ("missing-library", "error")
    assert "liba.dylib" in finding["message"]


def test_a_missing_symbol_is_demangled_and_expected_in_its_library(mac):
    changed = dylib(mac / "lib/liba.dylib")
    (finding,) = problems("scan", mac)
    assert [symbol["demangled"] for symbol in finding["symbols"]] == ["a::f(long long)"]
    assert str(changed) in [each["path"] for each in finding["related"]]


def test_a_universal_python_runs_as_its_packages_are_built(mac, tmp_path):
    intel = mac_program(tmp_path / "intel", arch="x86_64")
    universal(mac / "bin/python3", intel, (mac / "bin/python3").rename(tmp_path / "arm"))
    assert problems("scan", mac) == []


def test_a_mac_environment_is_judged_without_its_interpreter(mac):
    (mac / "bin/python3").unlink()
    (finding,) = problems("scan", mac)
    assert (finding["rule"], finding["steps"]) == ("missing-library", ["pkg"])


def test_files_for_another_system_are_merely_carried(mac):
    package = mac / "lib/python3.11/site-packages/pkg"
    library(package / "linux/libx.so", "int f(); int g() { return f(); }")
    dll(package / "windows/x.dll", imports={"absent.dll": ["f"]})
    assert report("scan", mac)["findings"] == []


def test_the_systems_libraries_are_counted_as_unchecked(mac):
    assert [each["path"] for each in report("scan", mac)["unchecked"]] == [
        str(mac / "bin/python3"),
        "/usr/lib",
    ]


def test_a_launcher_for_another_processor_is_merely_carried(windows):
    dll(windows / "Lib/site-packages/pkg/launcher-arm64.exe", machine="arm64")
    assert report("scan", windows)["findings"] == []


def test_a_deleted_dll_is_named_though_windows_would_not(windows):
    assert problems("scan", windows) == []
    (windows / "Library/bin/b.dll").unlink()
    (finding,) = problems("scan", windows)
    assert (finding["rule"], finding["severity"]) == ("missing-library", "error")
    assert "b.dll" in finding["message"]
    assert "b.dll" not in finding["loader_message"]


def test_a_windows_virtual_environment_is_judged_away_from_its_base(windows):
    (windows / "python311.dll").unlink()
    (windows / "python.exe").unlink()
    (windows / "conda-meta").rename(windows / "Scripts")
    dll(windows / "Scripts/python.exe")
    write(windows / "pyvenv.cfg", "home = C:\\Python311\nversion = 3.11.9\n")
    (finding,) = problems("scan", windows)
    assert finding["steps"] == ["pkg"]
    assert "b.dll" in finding["message"]


def test_a_folder_of_packages_is_imported_by_the_python_that_its_tags_imply(windows, tmp_path):
    folder = (windows / "Lib/site-packages").rename(tmp_path / "packages")
    (finding,) = problems("scan", folder)
    assert (finding["severity"], finding["steps"]) == ("error", ["pkg"])
    dll(folder / "pkg.libs/b.dll", ["g"])
    assert problems("scan", folder) == []


def test_load_gives_the_loaders_own_text(windows):
    dll(windows / "Library/bin/b.dll", ["other"])
    (step,) = report("load", "pkg", "--prefix", windows)["steps"]
    assert step["error"].endswith("importing m: The specified procedure could not be found.")


def step_error(prefix, source, *options):
    write(prefix / "Lib/site-packages/pkg/__init__.py", f"import ctypes, os\n{source}")
    return report("load", "pkg", "--prefix", prefix, *options)["steps"][0]["error"]


def test_each_call_searches_as_its_flags_say(windows):
    folder = f"{str(windows / 'Lib/site-packages/pkg.libs')!r}"
    added, on_path = f"os.add_dll_directory({folder})", f"os.environ['PATH'] += ';' + {folder}"
    safe, standard = "ctypes.CDLL('a')", "ctypes.CDLL('a', winmode=0)"
    loads = {
        f"{added}; {safe}": True,
        f"{added}; {standard}": False,
        f"{on_path}; {safe}": False,
        f"{on_path}; {standard}": True,
        f"with {added}: {safe}": True,
        f"with {added}: pass\n{safe}": False,
        f"ctypes.windll.kernel32.SetDllDirectoryW({folder}); {standard}": True,
        f"try: os.add_dll_directory('/absent')\nexcept FileNotFoundError: {added}\n{safe}": True,
        f"try: os.add_dll_directory('.')\nexcept OSError: {added}\n{safe}": True,
    }
    assert {source: step_error(windows, source) is None for source in loads} == loads


def test_a_forwarder_behind_a_delay_load_needs_activation(windows):
    folder = windows / "Library/bin"
    dll(folder / "b.dll", ["g=mkl_rt.g"])
    dll(folder / "mkl_rt.dll", ["g"])
    dll(folder / "mkl_intel_thread.dll", imports={"iomp.dll": ["h"]}, delayed=["iomp.dll"])
    dll(folder / "iomp.dll", ["h=omp.h"])
    dll(folder / "omp.dll", ["h"])
    assumed = report("scan", windows)
    assert not assumed["findings"]
    assert any("activated" in each["reason"] for each in assumed["unchecked"])
    assert not problems("scan", windows, "-e", f"PATH={folder};C:\\Windows")
    (finding,) = problems("scan", windows, "-e", "PATH=C:\\Windows")
    assert (finding["severity"], finding["cause"]["kind"]) == ("warning", "not-activated")
    assert "0xc06d007f (omp.dll)" in finding["loader_message"]
    assert "Computing with MKL crashes" in finding["message"]

    dll(folder / "unused.dll", imports={"absent.dll": ["f"]})
    write(log := windows / "log", "Windows fatal exception: code 0xc06d007f")
    for path, causes in (("/bin", ["not-activated"]), (f"{folder};", [])):
        explained = problems("explain", log, "--prefix", windows, "-e", f"PATH={path}")
        assert [each["cause"]["kind"] for each in explained] == causes


def test_windows_has_a_user_site_under_appdata(windows, tmp_path):
    write(tmp_path / "Python/Python311/site-packages/mine.py")
    found = report("load", "mine", "--prefix", windows, "-e", f"APPDATA={tmp_path}")
    assert found["steps"][0]["error"] is None


def test_an_embedded_python_searches_only_what_it_lists(windows):
    (windows / "conda-meta").rename(windows / "other")
    site = (windows / "Lib/site-packages").rename(windows / "packages")
    (windows / "Library/bin/b.dll").rename(windows / "b.dll")
    command = ("load", "pkg", "--exe", windows / "python.exe", "-e", f"PYTHONPATH={site}")
    write(windows / "python311._pth", "python311.zip\n.\n#import site\n")
    assert report(*command)["steps"][0]["error"] == "No module named 'pkg'"
    write(windows / "python311._pth", "python311.zip\r\n.\\packages\r\n")
    assert report(*command)["steps"][0]["error"] is None


def test_a_glibc_version_says_nothing_about_macos(mac):
    dylib(mac / "lib/liba.dylib", defines("_ZN1a1fEx"), platform=("macos", "13.0", "14.0"))
    assert problems("scan", mac, "--glibc", "2.17") == []
