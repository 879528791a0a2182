import pytest

from symgraph.binary import cache
from symgraph.binary.cache import Cache
from symgraph.runtime.python.reading import sources
from symgraph.runtime.python.reading.ahead import read_ahead
from tests.runtime.python.sites import loaded

CHAIN = {f"m{i}.py": f"import m{i + 1}" for i in range(9)} | {
    "m9.py": "try:\n    from pkg import inner\nexcept ImportError:\n    pass",
    "pkg/__init__.py": "",
    "pkg/inner.py": "from . import ext",
    "pkg/ext.so": "sound",
}


@pytest.fixture(autouse=True)
def fresh_files_count_as_settled(monkeypatch):
    monkeypatch.setattr(cache, "_SETTLING_SECONDS", 0)


def imported(site, runtime):
    return loaded(runtime.start(site.process())[0].import_module("m0"))


def test_reading_ahead_outlines_all_that_a_module_imports(site, monkeypatch):
    runtime = site.write(CHAIN).runtime()
    read_ahead(runtime.python, site.sources)
    monkeypatch.delattr(sources, "make_outline")
    assert imported(site, runtime) == ["ext"]


def test_nothing_is_read_ahead_for_a_package_in_the_cache(site, tmp_path, monkeypatch):
    stored = Cache(tmp_path / "cache")
    first = site.write(CHAIN).runtime(cache=stored)
    imported(site, first)
    site.sources.save()
    opened = []
    monkeypatch.setattr(sources.Sources, "open", lambda *arguments: opened.append(arguments))
    read_ahead(site.runtime(cache=stored).python, site.sources)
    assert opened == []


def test_reading_a_file_as_the_standard_librarys_does_not_hide_its_calls(site):
    path = str(site.write({"custom.py": "import ctypes\nctypes.CDLL('a')"}).folder / "custom.py")
    site.runtime()
    standard, own = (site.sources.open(path, "custom", each).outline for each in (True, False))
    assert (len(standard.steps), len(own.steps)) == (1, 2)
