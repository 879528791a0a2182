"""A requirement excuses a missing library only if it applies, and could supply it."""

import pytest

from tests.archives import Project
from tests.environments import problems, report, run

ERROR, WARNING = ([(severity, "platform-tag", "_ext.abi3.so")] for severity in ("error", "warning"))


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    demo = Project(tmp_path_factory.mktemp("suppliers"), "demo")
    demo.file("demo/__init__.py", "from . import _ext")
    needs = [demo.library("../libarrow.so.17")]
    demo.extension("demo._ext", needs=needs, rpath="$ORIGIN/../columns/lib")
    return demo


@pytest.mark.parametrize(
    ("requirement", "expected"),
    [
        ("pytest; extra == 'test'", ERROR),
        ("pyarrow; extra == 'fast'", ERROR),
        ("pyarrow; sys_platform == 'win32'", ERROR),
        ("pyarrow; python_version < '3.9'", ERROR),
        ("numpy", ERROR),
        ("stranger", WARNING),
        ("pyarrow; sys_platform == 'linux'", []),
        ("columns", []),
    ],
)
def test_which_requirements_excuse_a_library(demo, requirement, expected):
    assert problems("audit", demo.wheel(requires=[requirement])) == expected


def test_an_archive_that_awaits_a_dependency_is_not_ok(demo):
    assert run("audit", demo.wheel(requires=["pyarrow"])).stdout.startswith("unsure ")


def test_a_companion_with_another_version_is_to_be_pinned(demo, tmp_path):
    other = Project(tmp_path, "pyarrow", "16.1")
    other.library("pyarrow/libarrow.so.16")
    company = other.wheel(requires=["numpy", "stranger"])
    found = report("audit", demo.wheel(requires=["pyarrow"]), "--with", company)["findings"]
    (finding,) = [each for each in found if each["severity"] != "note"]
    assert (finding["severity"], finding["rule"]) == ("error", "missing-library")
    assert finding["fix"].startswith("pin pyarrow to the releases that demo was built for")


def test_a_damaged_file_is_to_be_built_again(tmp_path):
    demo = Project(tmp_path, "demo")
    path = demo.extension("demo")
    path.write_bytes(path.read_bytes()[:3000])
    (finding,) = report("audit", demo.wheel())["findings"]
    assert finding["fix"].startswith("build the archive again")


@pytest.mark.parametrize(
    ("symbol", "best_tag"), [("uncompress2", "manylinux_2_34_x86_64"), ("zcalloc", "linux_x86_64")]
)
def test_symbols_that_only_some_systems_export(tmp_path, symbol, best_tag):
    demo = Project(tmp_path, "demo")
    libz = demo.library("../libz.so.1", f"void {symbol}(void) {{}}")
    demo.extension("demo", f"void {symbol}(void); void f(void) {{ {symbol}(); }}", needs=[libz])
    found = report("audit", demo.wheel("cp312-abi3-manylinux_2_28_x86_64"))
    (finding,) = found["findings"]
    assert (finding["rule"], finding["symbols"][0]["name"]) == ("platform-tag", symbol)
    assert found["archives"][0]["best_tag"] == best_tag
    assert problems("audit", demo.wheel(f"cp312-abi3-{best_tag}")) == []
