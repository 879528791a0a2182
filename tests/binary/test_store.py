import os
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from symgraph.binary import cache, store, worker
from symgraph.binary.cache import Cache
from symgraph.binary.record import Defect
from symgraph.binary.store import Store
from symgraph.environment.filesystem import FileSystem
from tests.toolchain import library


@pytest.fixture(autouse=True)
def fresh_files_count_as_settled(monkeypatch):
    monkeypatch.setattr(cache, "_SETTLING_SECONDS", 0)


@pytest.fixture
def path(tmp_path):
    return str(library(tmp_path / "liba.so", soname="libone.so"))


def fingerprints(path):
    return {path: FileSystem().fingerprint(path)}


def soname(path, folder):
    return Store(Cache(folder), jobs=0).read(fingerprints(path))[path].soname


def test_a_cached_file_is_not_parsed_again(path, tmp_path, monkeypatch):
    soname(path, tmp_path / "cache")
    monkeypatch.setattr(store, "_parse_here", None)
    assert soname(path, tmp_path / "cache") == "libone.so"


def test_a_file_changed_with_its_size_and_mtime_kept_is_read_again(path, tmp_path):
    before = os.stat(path)
    assert soname(path, tmp_path / "cache") == "libone.so"
    with open(path, "r+b") as file:
        data = file.read().replace(b"libone", b"libtwo")
        file.seek(0)
        file.write(data)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert soname(path, tmp_path / "cache") == "libtwo.so"


def test_a_file_that_has_just_changed_is_not_cached(path, monkeypatch):
    monkeypatch.setattr(cache, "_SETTLING_SECONDS", 3600)
    assert FileSystem().fingerprint(path) is None


def test_a_corrupt_cache_costs_only_time(path, tmp_path):
    soname(path, tmp_path / "cache")
    (entry,) = (tmp_path / "cache").iterdir()
    entry.write_bytes(entry.read_bytes().replace(b"libone", b"libbad"))
    assert soname(path, tmp_path / "cache") == "libone.so"


def test_a_cache_that_cannot_be_written_costs_only_time(path, tmp_path):
    (tmp_path / "file").touch()
    assert soname(path, tmp_path / "file/cache") == "libone.so"


def test_a_full_disk_leaves_no_half_entry(path, tmp_path, monkeypatch):
    def full(*_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "replace", full)
    assert soname(path, tmp_path / "cache") == "libone.so"
    assert list((tmp_path / "cache").iterdir()) == []


def test_the_cache_keeps_the_newest_entries_within_its_bound(tmp_path):
    bounded = Cache(tmp_path, max_bytes=250)
    for age, key in enumerate("abcd"):
        bounded.put(key, bytes(100))
        os.utime(tmp_path / cache._entry_name(key), (age, age))
    bounded.trim()
    assert [key for key in "abcd" if bounded.get(key)] == ["c", "d"]


def test_concurrent_runs_never_see_half_an_entry(tmp_path):
    payloads = [bytes([n]) * 200_000 for n in range(4)]

    def write_and_read(payload):
        Cache(tmp_path).put("key", payload)
        return Cache(tmp_path).get("key")

    with ThreadPoolExecutor(4) as threads:
        assert set(threads.map(write_and_read, payloads * 20)) <= set(payloads)


def test_a_file_that_vanishes_is_unchecked(path):
    files = fingerprints(path)
    os.unlink(path)
    content = Store(Cache(None), jobs=0).read(files)[path]
    assert content.defect is Defect.UNREAD
    assert content.reason == "cannot be read: No such file or directory"


def test_a_file_that_hangs_the_parser_is_unchecked(monkeypatch):
    task = worker.Task("tests.binary.worker_tasks", "echo", seconds=0.5)
    monkeypatch.setattr(store, "_PARSE", task)
    with closing(Store(Cache(None), jobs=1)) as faulty:
        hung = faulty.read({"hang": None})["hang"]
    assert hung.defect is Defect.UNREAD
    assert hung.reason.endswith("run for over 0.5 seconds")


def test_workers_serve_one_request_after_another(path, tmp_path):
    other = str(library(tmp_path / "libb.so", soname="libtwo.so"))
    with closing(Store(Cache(None), jobs=2)) as background:
        assert background.read(fingerprints(other))[other].soname == "libtwo.so"
        assert background.read(fingerprints(path))[path].soname == "libone.so"


def test_trouble_in_a_workers_thread_reaches_the_scan(path, monkeypatch):
    monkeypatch.delattr(worker.Worker, "run")
    with closing(Store(Cache(None), jobs=1)) as broken, pytest.raises(AttributeError):
        broken.read(fingerprints(path))


def test_closing_the_store_brings_the_cache_within_its_bound(path, tmp_path):
    with closing(Store(Cache(tmp_path / "cache", max_bytes=1), jobs=1)) as background:
        background.read(fingerprints(path))
        assert len(os.listdir(tmp_path / "cache")) == 1
    assert os.listdir(tmp_path / "cache") == []


def test_the_cache_does_not_hide_that_a_file_cannot_be_opened(path, tmp_path, monkeypatch):
    # Tests may run as root, whom no mode bits stop. And another user sees the same timestamps.
    def refuse(*_, **__):
        raise PermissionError(13, "Permission denied")

    assert soname(path, tmp_path / "cache") == "libone.so"
    monkeypatch.setattr("symgraph.environment.filesystem.FileIO", refuse)
    monkeypatch.setattr("symgraph.binary.reader.open", refuse, raising=False)
    content = Store(Cache(tmp_path / "cache"), jobs=0).read(fingerprints(path))[path]
    assert content.reason == "cannot be read: Permission denied"


def test_a_file_can_still_be_read_after_the_store_is_closed(tmp_path):
    path = str(library(tmp_path / "liblate.so"))
    with closing(Store(Cache(None), jobs=1)) as store:
        store.read({path: None})
    assert store.read({path: None})[path].soname == "liblate.so"
