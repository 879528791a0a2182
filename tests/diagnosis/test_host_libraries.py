"""What the host must provide, and does not."""

import pytest

from tests.environments import Prefix, problems, report
from tests.toolchain import library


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
