import subprocess
import sys

from symgraph.binary import worker
from symgraph.binary.cache import Cache
from symgraph.python.syntax import sources

MANY_SYMBOLS = {f"pkg/m{n}.py": f"x = {n}" for n in range(30)}
IMPORT_ALL = "\n".join(f"from . import m{n}" for n in range(30))


def test_the_helper_parses_what_the_model_will_need(site, tmp_path, monkeypatch):
    tops = {f"top{n}.py": f"x = {-n}" for n in range(1, 21)}
    guarded = "try:\n    import pkg.deep.leaf\nexcept ImportError:\n    pass"
    site.write(
        MANY_SYMBOLS | tops | {"pkg/__init__.py": f"{IMPORT_ALL}\n{guarded}", "ext.so": "sound"}
    )
    site.write({"pkg/deep/__init__.py": "deep = 1", "pkg/deep/leaf.py": "import ext"})
    runtime = site.runtime(cache=Cache(tmp_path / "cache"))
    # Wait for the helper to finish, where a scan would end it.
    monkeypatch.setattr(subprocess.Popen, "kill", subprocess.Popen.wait)
    with runtime.parsing_ahead(["pkg", *(name.removesuffix(".py") for name in tops)]):
        pass
    monkeypatch.delattr(sources, "parse_module")
    result = runtime.start(site.process())[0].import_module("pkg")
    assert [load.name for load in result.loads] == [str(site.folder / "ext.so")]
    assert not result.unchecked


def test_a_helper_that_dies_changes_nothing(site, tmp_path, monkeypatch):
    site.write(MANY_SYMBOLS | {"pkg/__init__.py": f"{IMPORT_ALL}\nimport ext", "ext.so": "sound"})
    mark = tmp_path / "started"
    monkeypatch.setattr(worker, "_COMMAND", (sys.executable, "-c", f"open('{mark}', 'w')"))
    monkeypatch.setattr(subprocess.Popen, "kill", subprocess.Popen.wait)
    runtime = site.runtime(cache=Cache(tmp_path / "cache"))
    with runtime.parsing_ahead(["pkg"]):
        result = runtime.start(site.process())[0].import_module("pkg")
    assert mark.exists()
    assert [load.name for load in result.loads] == [str(site.folder / "ext.so")]


def test_a_source_that_changes_in_a_scan_is_unchecked_and_does_not_spoil_the_cache(site, tmp_path):
    before, after = "def f():\n    import ext\n", "def f():\n    import new\n"
    others = {f"o{n}.py": f"x = {n}" for n in range(40)}
    site.write(others | {"lib.py": before, "pkg.py": "import lib\nlib.f()", "ext.so": "sound"})
    runtime = site.runtime(cache=Cache(tmp_path / "cache"))
    session = runtime.start(site.process())[0]
    for name in ("lib.py", *others):
        session.import_module(name.removesuffix(".py"))
    site.write({"lib.py": after})
    assert session.import_module("pkg").unchecked
    runtime.save()
    result = site.write({"lib.py": before}).run(cache=Cache(tmp_path / "cache"))
    assert [load.name for load in result.loads] == [str(site.folder / "ext.so")]
