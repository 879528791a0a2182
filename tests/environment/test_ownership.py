import json
import subprocess
import sys
from pathlib import Path

import pytest

from symgraph.binary import cache
from symgraph.binary.cache import Cache
from symgraph.environment.conda import read_records
from symgraph.environment.filesystem import FileSystem
from tests.environments import Prefix, distribution, problems, report
from tests.toolchain import library

BROKEN = "int absent(void); int f(void) { return absent(); } void *PyInit_fast(void) {}"


def owners(*arguments):
    libraries = report("scan", *arguments)["libraries"]
    return {Path(entry["path"]).name: entry["package"] for entry in libraries}


def package(name, version, manager):
    return {"name": name, "version": version, "manager": manager}


@pytest.fixture
def venv_site(tmp_path):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "venv"], check=True)
    return next((tmp_path / "venv/lib").glob("*/site-packages"))


def test_conda_and_pip_files_in_one_prefix(tmp_path):
    env = Prefix(tmp_path)
    env.conda("zlib", "1.3", library(env.lib / "libz.so.1"))
    env.pip("fast", "2.0", env.extension("fast"))
    library(env.lib / "libstray.so")
    found = owners(tmp_path)
    assert found["libz.so.1"] == package("zlib", "1.3", "conda")
    assert found["fast.abi3.so"] == package("fast", "2.0", "pip")
    assert found["libstray.so"] is None


def test_a_conda_packages_own_record_for_pip_is_no_second_owner(tmp_path):
    env = Prefix(tmp_path)
    module = env.extension("torch")
    folder = env.pip("torch", "2.0", module)
    env.conda("pytorch", "2.0", env.extension("torch", "int patched;"), *folder.iterdir())
    assert owners(tmp_path)["torch.abi3.so"] == package("pytorch", "2.0", "conda")
    assert problems("scan", tmp_path) == []


@pytest.mark.parametrize("installer", ["pip", "uv", "Poetry 1.8.3"])
def test_a_virtual_environment_is_judged_under_its_base_interpreter(venv_site, installer):
    source = "void *PyLong_FromLong(long); void *PyInit_fast(void) { return PyLong_FromLong(1); }"
    distribution(
        venv_site, "fast", "1", library(venv_site / "fast.so", source), installer=installer
    )
    result = report("scan", venv_site.parents[2])
    assert (result["findings"], result["unchecked"]) == ([], [])
    assert owners(venv_site.parents[2])["fast.so"]["manager"] == installer.split()[0].lower()


def test_an_editable_install_is_scanned_where_it_lies(venv_site, tmp_path):
    library(tmp_path / "project/src/fast.so", BROKEN)
    (venv_site / "__editable__.fast-0.1.pth").write_text(f"{tmp_path / 'project/src'}\n")
    origin = {"url": (tmp_path / "project").as_uri(), "dir_info": {"editable": True}}
    (distribution(venv_site, "fast", "0.1") / "direct_url.json").write_text(json.dumps(origin))
    (finding,) = report("scan", tmp_path / "venv")["findings"]
    assert (finding["severity"], finding["package"]) == ("error", package("fast", "0.1", "pip"))


def test_a_target_folder_is_imported_from(tmp_path):
    env, target = Prefix(tmp_path / "env"), tmp_path / "layer"
    distribution(target, "fast", "0.1", library(target / "fast.abi3.so", BROKEN))
    (finding,) = report("scan", target, "-p", env.root)["findings"]
    assert (finding["severity"], finding["steps"]) == ("error", ["fast"])
    assert finding["package"] == package("fast", "0.1", "pip")


@pytest.mark.parametrize(
    "text",
    ["{", "[]", '{"name": "x"}', '{"files": 3}', "\udcff", pytest.param("[" * 100_000, id="deep")],
)
def test_a_broken_conda_record_is_unchecked(tmp_path, text):
    env = Prefix(tmp_path)
    record = env.conda("zlib", "1.3", library(env.lib / "libz.so.1"))
    record.write_text(text, errors="surrogateescape")
    assert [entry["path"] for entry in report("scan", tmp_path)["unchecked"]] == [str(record)]


@pytest.mark.parametrize("text", ["one field\n", "fast.so,sha256=a,1\n", "fast.so,,large\n"])
def test_a_broken_wheel_record_is_unchecked(tmp_path, text):
    env = Prefix(tmp_path)
    folder = env.pip("fast", "1.0", env.extension("fast"))
    (folder / "RECORD").write_text(text)
    assert [entry["path"] for entry in report("scan", tmp_path)["unchecked"]] == [str(folder)]


def test_a_file_linked_in_from_a_cache_is_known_by_its_link(tmp_path):
    env = Prefix(tmp_path / "env")
    (env.site / "fast.so").symlink_to(library(tmp_path / "cache/0123/fast.so", BROKEN))
    env.pip("fast", "1.0", env.site / "fast.so")
    (finding,) = report("scan", env.root)["findings"]
    assert "\nfast.so (fast 1.0) needs" in finding["message"]


def test_a_cached_conda_record_is_read_again_once_it_changes(tmp_path, monkeypatch):
    monkeypatch.setattr(cache, "_SETTLING_SECONDS", 0)
    env = Prefix(tmp_path / "env")
    record = env.conda("zlib", "1.3", library(env.lib / "libz.so.1"), depends=["libc >=2"])

    def zlib():
        *_, last = read_records(str(env.root), FileSystem(), Cache(tmp_path / "cache"))
        return last.package.version, last.files, last.requirements()

    first = zlib()
    with monkeypatch.context() as patch:
        patch.delattr(FileSystem, "read_bytes")
        assert zlib() == first
    record.write_text(record.read_text().replace('"1.3"', '"1.3.1"'))
    assert zlib() == ("1.3.1", *first[1:])


def test_a_record_that_is_cut_short_still_owns_what_it_lists(tmp_path):
    env = Prefix(tmp_path)
    with (env.pip("fast", "1.0", env.extension("fast")) / "RECORD").open("a") as record:
        record.write("half_a_li")
    assert owners(tmp_path)["fast.abi3.so"] == package("fast", "1.0", "pip")
