import pytest

from symgraph.binary import cache
from symgraph.binary.cache import Cache
from symgraph.runtime.python import session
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
