"""What the host must provide, and does not."""

import pytest

from tests.environments import Prefix, problems, report
from tests.toolchain import library, program


@pytest.fixture
def env(tmp_path):
    return Prefix(tmp_path / "env")


@pytest.fixture
def gone(tmp_path):
    return lambda *names: [library(tmp_path / "elsewhere" / name) for name in names]


def test_all_that_entry_points_need_are_one_finding(env, gone):
    env.module("cv/__init__.py", "from . import _a, _b")
    env.pip("cv", "1", env.extension("cv._a", needs=gone("libone.so.1", "libtwo.so.2")))
    env.extension("cv._b", needs=gone("libbehind.so.3"))
    env.extension("sound", needs=gone("libother.so.4"))
    env.module("db/__init__.py", "from . import _core")
    env.extension("db._core")
    env.extension("db.driver", needs=gone("liboptional.so.5"))
    error, warning = report("scan", env.root)["findings"]
    (action,) = error["actions"]
    expected = ["libbehind.so.3", "libone.so.1", "libother.so.4", "libtwo.so.2"]
    assert sorted(action["libraries"]) == expected
    assert warning["actions"][0]["libraries"] == ["liboptional.so.5"]


@pytest.mark.parametrize(
    ("tag", "kind"), [("linux_x86_64", "stale-build"), ("manylinux2014_x86_64", "host-library")]
)
def test_the_host_has_another_major_version(env, gone, tag, kind):
    record = env.pip("pg", "1", env.extension("pg", needs=gone("libm.so.5")))
    (record / "WHEEL").write_text(f"Tag: cp312-cp312-{tag}\n")
    (finding,) = report("scan", env.root)["findings"]
    assert finding["cause"]["kind"] == kind
    assert "libm.so.6" in finding["message"]


def test_the_library_path_that_a_fix_gives_works(env):
    python = library(env.lib / "libpython3.12.so.1.0")
    env.extension("runner", needs=[python], runpath="$ORIGIN")
    action = report("scan", env.root)["findings"][0]["actions"][0]
    assert problems("scan", env.root, "-e", f"{action['variable']}={action['value']}") == []


LOOKUP = """
import ctypes.util
path = ctypes.util.find_library("%s")
if not path:
    raise ImportError("Unable to find the shared library")
"""


@pytest.fixture
def host(env):
    (env.site.parent / "ctypes.py").unlink()
    for name in ("__init__", "util"):
        env.module(f"../ctypes/{name}.py")
    return env


@pytest.mark.parametrize(
    ("user", "expected"), [("__init__", ["error"]), ("bar", ["error"]), ("optional", [])]
)
def test_a_failed_lookup_is_an_error_if_the_package_cannot_work(host, user, expected):
    for name in ("__init__", "errors", "shapes", "tables", "text"):
        host.module(f"bar/{name}.py")
    host.module("bar/library.py", LOOKUP % "nosuchbar")
    host.module(f"bar/{user}.py", "from . import library")
    assert [severity for severity, _, _ in problems("scan", host.root)] == expected


def test_a_failed_lookup_is_explained_once_in_a_load(host):
    host.module("bar.py", LOOKUP % "nosuchbar")
    (finding,) = report("load", "-p", host.root, "bar")["findings"]
    assert "ImportError: Unable to find the shared library" in finding["message"]
    assert finding["actions"][0]["libraries"] == ["libnosuchbar.so.*"]


def test_a_lookup_that_the_package_can_do_without_is_no_finding(host):
    host.module("bar.py", "import ctypes.util\nfast = ctypes.util.find_library('nosuchbar')")
    assert report("scan", host.root)["findings"] == []


@pytest.mark.parametrize(
    "source",
    [
        "try:\n    from . import _c\nexcept ImportError as e:\n    raise RuntimeError('no') from e",
        "try:\n    from . import _c\nexcept ImportError:\n    _c = None\n"
        "if _c is None:\n    raise ImportError('build it')",
    ],
)
def test_an_import_that_raises_after_a_handler_is_an_error(env, gone, source):
    env.module("p/__init__.py", source)
    env.extension("p._c", needs=gone("libgone.so.1"))
    assert problems("scan", env.root) == [("error", "missing-library", "_c.abi3.so")]


@pytest.fixture
def headless(env, gone):
    """Python requires a toolkit, and that needs a library of the host."""
    kit = library(env.lib / "libkit.so.8", needs=gone("libdisplay.so.6"))
    env.conda(
        "kit", "8", kit, program(env.root / "bin/wish", "main(){}", needs=[kit], rpath=env.lib)
    )
    path = env.site.parent / "lib-dynload/_tkinter.abi3.so"
    module = library(path, "void PyInit__tkinter(void) {}", needs=[kit], soname="")
    (env.site.parent / "tkinter.py").write_text("import _tkinter")
    env.conda("python", "3.12.0", env.python, module, depends=["kit >=8"])
    return env


def test_what_came_with_python_and_is_not_used_is_a_warning(headless):
    (finding,) = report("scan", headless.root)["findings"]
    assert (finding["severity"], finding["victims"]) == ("warning", ["_tkinter", "bin/wish"])
    assert "matters only if you use it" in finding["message"]


def test_it_is_an_error_once_it_is_used(headless):
    error = [("error", "missing-library", "libkit.so.8")]
    assert problems("load", "tkinter", "-p", headless.root) == error
    assert problems("scan", headless.root / "bin/wish") == error
    headless.module("paint.py", "import tkinter")
    assert problems("scan", headless.root) == error


def test_a_standard_module_that_fails_by_itself_is_an_error_and_is_named(env, gone):
    path = env.site.parent / "lib-dynload/_ssl.abi3.so"
    module = library(path, "void PyInit__ssl(void) {}", needs=gone("libtls.so.1"), soname="")
    env.conda("python", "3.12.0", env.python, module)
    (finding,) = report("scan", env.root)["findings"]
    assert finding["severity"] == "error"
    assert finding["message"].startswith("Python's _ssl cannot find libtls.so.1\n")
