import errno
import os

import pytest

from symgraph.binary import cache
from symgraph.binary.cache import Cache
from symgraph.environment.filesystem import FileSystem
from symgraph.runtime.python import session
from symgraph.runtime.python.reading import sources
from symgraph.runtime.python.witness import Witness
from tests.runtime.python.sites import loaded

CHOOSER = """
    import ctypes, glob, os
    here = os.path.dirname(__file__)
    import helper
    if os.environ.get("PICK"):
        import by_variable
    if os.path.exists(here + "/flags/on"):
        import by_probe
    if open(here + "/setting.txt").read() == "yes":
        import by_text
    for plugin in glob.glob(here + "/plugins/*.so"):
        ctypes.CDLL(plugin, ctypes.RTLD_GLOBAL)
    try:
        import fast
    except ImportError:
        import by_failure
    try:
        import optional
    except ImportError:
        pass
"""
NAMES = ("by_variable", "by_probe", "by_text", "by_failure", "by_source", "fast", "plugins/one")
FILES = {f"{name}.so": "sound" for name in NAMES} | {
    "pkg.py": CHOOSER,
    "helper.py": "",
    "setting.txt": "no",
    "later.py": "import sys\nif 'helper' in sys.modules:\n    import by_source",
}


@pytest.fixture
def run(site, tmp_path, monkeypatch):
    """Imports some modules in turn, in a new run that shares the cache of the others."""
    monkeypatch.setattr(cache, "_SETTLING_SECONDS", 0)
    site.write(FILES)

    def run(*modules, variables=None, folder=tmp_path / "cache"):
        runtime = site.runtime(variables, Cache(folder))
        python = runtime.start(site.process())[0]
        results = [python.import_module(module) for module in modules]
        facts = [
            (loaded(r), [(load.source, load.mode_source, load.swallowed) for load in r.loads])
            for r in results
        ]
        facts += [(r.error, r.missed, r.unchecked) for r in results]
        facts += [python.has_imported("helper"), runtime.variables_used()]
        runtime.save()
        return [*facts, [image.path for image in python.process.links]]

    return run


def test_an_unchanged_run_is_not_interpreted_again(run, monkeypatch):
    first = run("pkg", "absent", variables={"PICK": "1"})
    assert first[0][0] == ["by_variable", "one+", "fast"]
    monkeypatch.delattr(session, "run_import")
    assert run("pkg", "absent", variables={"PICK": "1", "UNREAD": "1"}) == first


@pytest.mark.parametrize(
    ("files", "variables", "new"),
    [
        ({"helper.py": "import by_source"}, {}, "by_source"),
        ({}, {"PICK": "1"}, "by_variable"),
        ({"flags/on": ""}, {}, "by_probe"),
        ({"setting.txt": "yes"}, {}, "by_text"),
        ({"plugins/two.so": "base"}, {}, "two+"),
        ({"optional.so": "sound"}, {}, "optional"),
        ({"fast.so": "broken"}, {}, "by_failure"),
    ],
)
def test_any_change_gives_what_no_cache_would(site, run, files, variables, new):
    assert new not in run("pkg")[0][0]
    site.write(files)
    changed = run("pkg", variables=variables)
    assert new in changed[0][0]
    assert (
        changed == run("pkg", variables=variables) == run("pkg", variables=variables, folder=None)
    )


def test_a_new_import_sees_what_the_replayed_ones_did(run):
    run("pkg")
    longer = run("pkg", "later")
    assert longer[1][0] == ["by_source"]
    assert longer == run("pkg", "later", folder=None)


def test_a_source_that_has_just_changed_is_not_vouched_for(site, run, monkeypatch):
    monkeypatch.setattr(cache, "_SETTLING_SECONDS", 3600)
    run("pkg")
    site.write({"helper.py": "import by_source"})
    assert "by_source" in run("pkg")[0][0]


def test_a_passing_error_in_reading_is_not_remembered(site, run, monkeypatch):
    def fail(*_):
        raise OSError(errno.EIO, "Input/output error")

    with monkeypatch.context() as patch:
        patch.setattr(sources, "_read", fail)
        assert run("pkg")[0][0] == []
    assert run("pkg")[0][0] == ["one+", "fast"]


def test_a_source_that_becomes_a_fifo_is_no_longer_found(site, run):
    probe = "import importlib.util\nif importlib.util.find_spec('opt'):\n    import by_probe"
    site.write({"opt.py": "", "asks.py": probe})
    assert run("asks")[0][0] == ["by_probe"]
    (site.folder / "opt.py").unlink()
    os.mkfifo(site.folder / "opt.py")
    assert run("asks")[0][0] == []


@pytest.mark.parametrize("path", [r"/a\0.py", r"/\ud800/a.py", "/absent.py"])
def test_a_source_that_cannot_exist_is_no_obstacle(site, run, monkeypatch, path):
    spec = f"util.spec_from_file_location('m', '{path}')"
    code = f"from importlib import util\nutil.module_from_spec({spec})"
    site.write({"odd.py": f"{code}\nimport fast"})
    first = run("odd")
    monkeypatch.delattr(session, "run_import")
    assert (first[0][0], run("odd")) == (["fast"], first)


def test_the_cache_does_not_hold_the_values_of_variables(run, tmp_path):
    assert "by_variable" in run("pkg", variables={"PICK": "hunter2"})[0][0]
    assert not any(b"hunter2" in entry.read_bytes() for entry in (tmp_path / "cache").iterdir())


def test_a_kept_reference_to_the_search_path_holds_in_later_imports(site, run):
    user = f"import sys, keeper\nif sys.path:\n    keeper.PATH.append('{site.folder}/plugins')"
    site.write({"keeper.py": "import sys\nPATH = sys.path", "user.py": f"{user}\nimport one"})
    assert run("keeper", "user")[1][0] == run("user")[0][0] == ["one"]


def test_the_witness_notes_every_way_to_the_disk():
    through_others = {"real", "read_text", "text_or_nothing"}
    methods = {name for name in vars(FileSystem) if not name.startswith("_")}
    assert methods - set(vars(Witness)) == through_others


def test_a_source_that_cannot_be_reached_says_why(site):
    (site.folder / "loop.py").symlink_to("loop.py")
    site.runtime()
    with pytest.raises(OSError, match=os.strerror(errno.ELOOP)):
        site.sources.open(str(site.folder / "loop.py"), "loop", standard=False)
