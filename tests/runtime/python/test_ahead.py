import sys
import time

import pytest

from symgraph.binary.cache import Cache
from symgraph.runtime.python.reading import ahead, sources
from tests.runtime.python.sites import loaded

CHAIN = {f"m{i}.py": f"import m{i + 1}" for i in range(9)} | {
    "m9.py": "try:\n    from pkg import inner\nexcept ImportError:\n    pass",
    "pkg/__init__.py": "",
    "pkg/inner.py": "from . import ext",
    "pkg/ext.so": "sound",
}
LATER = "import time; now = time.time; time.time = lambda: now() + 60"


@pytest.fixture(autouse=True)
def settled_files(monkeypatch):
    """A file that has just been written is not trusted, so both processes' clocks run ahead."""
    now = time.time
    monkeypatch.setattr(time, "time", lambda: now() + 60)
    monkeypatch.setattr(ahead.os, "cpu_count", lambda: 2)
    serve = f"{LATER}; from {ahead.COMMAND[-1]} import _serve; _serve()"
    monkeypatch.setattr(ahead, "COMMAND", (sys.executable, "-c", serve))


def scouting(site, **options):
    runtime = site.runtime(reads_ahead=True, **options)
    runtime.top_level_modules()
    return runtime, runtime._world.ahead


def wait_for(reader, count):
    deadline = time.monotonic() + 120
    while len(reader._arrived) < count and time.monotonic() < deadline:
        time.sleep(0.02)


def imported(site, runtime):
    try:
        return loaded(runtime.start(site.process())[0].import_module("m0"))
    finally:
        runtime.close()


def test_the_scout_outlines_what_the_top_level_modules_import(site, monkeypatch):
    runtime, reader = scouting(site.write(CHAIN))
    scout = reader._process
    wait_for(reader, 12)
    monkeypatch.delattr(sources, "make_outline")
    assert imported(site, runtime) == ["ext"]
    assert scout.poll() is not None


def test_an_outline_of_a_file_that_has_changed_since_is_not_used(site):
    runtime, reader = scouting(site.write(CHAIN))
    wait_for(reader, 12)
    site.write({"pkg/inner.py": ""})
    assert imported(site, runtime) == []


@pytest.mark.parametrize("code", ["", "print('not an outline')", "import time; time.sleep(600)"])
def test_a_scout_that_fails_costs_only_time(site, monkeypatch, code):
    monkeypatch.setattr(ahead, "COMMAND", (sys.executable, "-c", code))
    assert imported(site, scouting(site.write(CHAIN))[0]) == ["ext"]


def test_the_scout_ends_when_its_pipe_closes(site):
    runtime, reader = scouting(site.write(CHAIN))
    wait_for(reader, 12)
    reader._process.stdin.close()
    assert reader._process.wait(120) == 0
    runtime.close()


def test_no_scout_starts_for_packages_in_the_cache(site, tmp_path):
    cache = Cache(tmp_path / "cache")
    first = site.write(CHAIN).runtime(cache=cache)
    imported(site, first)
    first.save()
    runtime, reader = scouting(site, cache=cache)
    assert reader._process is None
    assert imported(site, runtime) == ["ext"]
