"""`audit --with SPEC`, against an index on this machine."""

import json

import pytest

from tests.archives import MANYLINUX, Project
from tests.environments import report, run
from tests.served import conda_package, wheel
from tests.toolchain import library

USE = "int fresh(void); int use(void) { return fresh(); }"
RELEASES = {"1.0": "old", "2.0": "new", "2.1": "old", "2.2": "new", "3.0": "next"}


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    home = tmp_path_factory.mktemp("ranges")
    kinds = {"old": (1, "stale"), "new": (1, "fresh"), "next": (2, "fresh")}
    return {
        kind: library(home / kind / f"libcore.so.{major}", f"int {name}(void) {{ return 1; }}")
        for kind, (major, name) in kinds.items()
    }


@pytest.fixture
def addon(built, server, tmp_path):
    for version, kind in RELEASES.items():
        files = {f"core/{built[kind].name}": built[kind].read_bytes()}
        server.add_wheel(*wheel("core", version, files, ["numpy"], "py3-none-linux_x86_64"))
    addon = Project(tmp_path, "addon")
    addon.extension("addon", USE, needs=[built["new"]], rpath="$ORIGIN/core")
    return addon


def table(found):
    return {row["version"]: row["loads"] for row in found["compatibility"]}


def test_the_requirement_that_is_given_passes(addon):
    found = report("audit", addon.wheel(requires=["core>=2"]), "--with", "core")
    assert table(found) == {version: kind == "new" for version, kind in RELEASES.items()}
    (finding,) = found["findings"]
    assert (finding["rule"], finding["fix"]) == (
        "loose-requirement",
        "require core>=2.0,!=2.1,<3.0",
    )
    assert "fails with 2.1 and 3.0" in finding["message"]
    pinned = addon.wheel(requires=[found["ranges"][0]["requirement"]])
    result = run("audit", pinned, "--with", "core>=2")
    assert (result.exit_code, result.stdout.split()[0]) == (0, "ok")


def test_a_release_that_cannot_be_fetched_is_no_pass(addon, server):
    server.files["/files/core-2.2-py3-none-linux_x86_64.whl"] = b"changed"
    found = report("audit", addon.wheel(requires=["core==2.2"]), "--with", "core==2.2")
    assert (table(found), found["archives"][0]["fully_checked"]) == ({"2.2": None}, False)


@pytest.mark.parametrize(("spec", "cause"), [("core>9", "no release"), ("core >>1", "neither")])
def test_a_requirement_with_nothing_to_try(addon, spec, cause):
    result = run("audit", addon.wheel(), "--with", spec)
    assert (result.exit_code, cause in result.stderr) == (2, True)


def test_a_wheel_with_no_binaries_does_not_fail_its_wheelhouse(addon):
    addon.wheel(requires=["core==2.2"])
    Project(addon.home, "plain").wheel("py3-none-any")
    found = report("audit", addon.home, "--with", "core==2.2", "-j0")
    assert [each["refused"] for each in found["archives"]] == [None, None]
    assert [row["loads"] for row in found["compatibility"]] == [True]


def test_sarif_points_at_the_requirement(addon, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    lines = ["[build-system]", 'requires = ["core==2.0"]', "[project]", 'name = "addon"']
    (tmp_path / "pyproject.toml").write_text("\n".join([*lines, 'dependencies = ["Core>=2"]']))
    arguments = addon.wheel(requires=["core>=2"]), "--with", "core>2.1", "--format=sarif"
    (result,) = json.loads(run("audit", *arguments).stdout)["runs"][0]["results"]
    place = result["locations"][0]["physicalLocation"]
    assert (place["artifactLocation"]["uri"], place["region"]["startLine"]) == ("pyproject.toml", 5)


def test_a_conda_release_brings_the_package_with_its_library(built, server, tmp_path):
    for version, kind in {"1.0": "old", "2.0": "new"}.items():
        files = {"lib/libcore.so.1": built[kind].read_bytes()}
        server.add_conda(*conda_package("libcore", version, files))
        server.add_conda(*conda_package("core", version, {}, [f"libcore {version}"]))
    addon = Project(tmp_path, "addon")
    addon.library("lib/libaddon.so", USE, needs=[built["new"]], rpath="$ORIGIN")
    archive = addon.conda(["core", "__glibc >=2.34"])
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CONDA_CHANNELS", f"{server.url}/channel")
        found = report("audit", archive, "--with", "core")
    assert table(found) == {"1.0": False, "2.0": True}
    assert [finding["fix"] for finding in found["findings"]] == ["require core ==2.0"]


def test_a_file_whose_version_is_not_valid_is_named_and_the_others_are_tried(tmp_path):
    archive = Project(tmp_path, "addon").conda(["core"])
    files = [Project(tmp_path, "core", version).conda() for version in ("1.0", "2.0", "1!!x")]
    found = report("audit", archive, *(f"--with={file}" for file in files))
    assert table(found) == {"1.0": True, "2.0": True}
    assert any("1!!x, is not valid" in each["reason"] for each in found["unchecked"])


@pytest.mark.parametrize("tags", [MANYLINUX, "py3-none-linux_x86_64"])
def test_a_wheel_of_libraries_is_judged_by_their_loads(addon, built, tmp_path, tags):
    kit = Project(tmp_path, "kit")
    kit.library("kit/libkit.so", USE, needs=[built["new"]], rpath="$ORIGIN/../core")
    found = report("audit", kit.wheel(tags, ["core"]), "--with", "core")
    assert table(found) == {version: kind == "new" for version, kind in RELEASES.items()}
    assert run("audit", kit.wheel(tags, ["core"]), "--with", "core==1.0").exit_code == 1


def test_only_a_file_that_has_to_do_with_the_release_counts(addon, built, tmp_path):
    kit = Project(tmp_path, "kit")
    kit.extension("main")
    kit.library("kit/plugin.so", "int of_its_program(); int f() { return of_its_program(); }")
    driver = kit.library("../libcuda.so.1")
    kit.extension("kit.gpu", USE, needs=[driver, built["new"]], rpath="$ORIGIN/../core")
    found = report("audit", kit.wheel(requires=["core"]), "--with", "core<=2.0")
    assert table(found) == {"1.0": False, "2.0": True}
    assert found["compatibility"][1]["reason"].startswith("except kit/plugin.so, which no import")


@pytest.mark.parametrize(("has_it", "loads"), [(True, True), (False, False), (None, None)])
def test_the_dependencies_are_fetched_until_nothing_is_left_to_guess(
    built, server, tmp_path, monkeypatch, has_it, loads
):
    server.add_conda(*conda_package("picture", "1.0", {}, ["middle"]))
    server.add_conda(*conda_package("middle", "1.0", {}, ["bottom"]))
    if has_it is not None:
        files = {"lib/libcore.so.1": built["new"].read_bytes()} if has_it else {}
        server.add_conda(*conda_package("bottom", "1.0", files))
    addon = Project(tmp_path, "addon")
    addon.library("lib/libaddon.so", USE, needs=[built["new"]], rpath="$ORIGIN")
    monkeypatch.setenv("CONDA_CHANNELS", f"{server.url}/channel")
    found = report("audit", addon.conda(["picture", "__glibc >=2.34"]), "--with", "picture")
    assert table(found) == {"1.0": loads}
    errors = [each["rule"] for each in found["findings"] if each["severity"] == "error"]
    assert errors == ["missing-library"] * (loads is False)
