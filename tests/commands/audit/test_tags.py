from pathlib import Path

import pytest

from symgraph.commands.audit.platform import policy
from tests.archives import Project
from tests.environments import Prefix, problems, report, run
from tests.foreign_toolchain import bundle, universal
from tests.toolchain import program

AARCH64 = (183).to_bytes(2, "little")
ENTROPY = "int getentropy(void *, long); int f(void *p) { return getentropy(p, 1); }"


@pytest.fixture
def demo(tmp_path):
    return Project(tmp_path, "demo")


def needing(demo, soname, version):
    """An extension that takes one symbol of this version from a library of this name."""
    script = f"{version} {{ global: novel; }};"
    host = demo.library(f"../host/{soname}", "void novel(void) {}", versions=script)
    demo.extension("demo", "void novel(void); void f(void) { novel(); }", needs=[host])


def test_the_floor_and_its_symbols_are_reported(demo):
    demo.extension("demo", ENTROPY)
    old, true = (demo.wheel(f"cp312-abi3-manylinux_2_{minor}_x86_64") for minor in (24, 25))
    found = report("audit", old, true)
    (finding,) = found["findings"]
    assert (finding["rule"], finding["archive"]) == ("platform-tag", str(old))
    assert [symbol["name"] for symbol in finding["symbols"]] == ["getentropy"]
    assert found["archives"][0]["floor"] == {"GLIBC": "2.25"}
    assert found["archives"][0]["best_tag"] == "manylinux_2_26_x86_64"


def test_the_manuals_sample_is_real(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    fast = Project("dist", "fast")
    fast.extension("fast", ENTROPY)
    shown = run("audit", fast.wheel("cp312-abi3-manylinux2014_x86_64")).stdout
    sample, _summary = shown.rsplit("\n\n", 1)
    assert f"```\n{sample}\n```" in (Path(__file__).parents[3] / "docs/packagers.md").read_text()


@pytest.mark.parametrize(
    ("soname", "version", "best"),
    [
        ("libstdc++.so.6", "GLIBCXX_3.4.19", "2_17"),
        ("libstdc++.so.6", "GLIBCXX_3.4.20", "2_24"),
        ("libstdc++.so.6", "CXXABI_1.3.13", "2_34"),
        ("libmvec.so.1", "GLIBC_2.22", "2_24"),
        ("libm.so.6", "GLIBC_2.99", "2_99"),
    ],
)
def test_versions_are_judged_by_the_tag_and_not_by_this_host(demo, soname, version, best):
    needing(demo, soname, version)
    best = f"manylinux_{best}_x86_64"
    old = demo.wheel("cp312-abi3-manylinux2010_x86_64")
    found = report("audit", old, demo.wheel(f"cp312-abi3-{best}"))
    assert [(f["rule"], f["archive"]) for f in found["findings"]] == [("platform-tag", str(old))]
    assert found["archives"][0]["best_tag"] == best


def test_no_tag_allows_less_than_the_one_before():
    allowed = [policy.newest_versions((2, minor), "x86_64") for minor in range(5, 42)]
    for family in allowed[0]:
        assert [each[family] for each in allowed] == sorted(each[family] for each in allowed)


@pytest.mark.parametrize("in_prefix", [False, True])
def test_an_outside_library_is_an_error_though_this_host_has_it(demo, in_prefix):
    demo.extension("demo", "", "-l:libcrypt.so.1")
    place = ["-p", Prefix(demo.home / "env").root] if in_prefix else []
    assert problems("audit", demo.wheel(), *place) == [("error", "platform-tag", "demo.abi3.so")]
    assert problems("audit", demo.wheel("cp312-abi3-linux_x86_64"), *place) == []


def test_an_outside_library_matters_less_in_a_plugin_or_from_a_driver(demo):
    demo.library("demo/libplugin.so", needs=[demo.library("../libtbb.so.12")])
    demo.extension("demo", needs=[demo.library("../libcuda.so.1")])
    assert problems("audit", demo.wheel()) == [("warning", "platform-tag", "libplugin.so")]


@pytest.mark.parametrize(
    "tag",
    ["manylinux2014_aarch64", "musllinux_1_2_x86_64", "win_amd64", "macosx_11_0_x86_64", "any"],
)
def test_a_build_for_another_platform_is_one_error(demo, tag):
    demo.extension("demo")
    wheel = demo.wheel(f"cp312-abi3-{tag}")
    assert problems("audit", wheel) == [("error", "platform-tag", "demo.abi3.so")]


@pytest.mark.parametrize(("on_arm", "best"), [("11.0", "10_13"), ("12.0", "12_0")])
def test_an_arm_slice_raises_a_universal_tag_only_past_the_first_arm_macs(demo, on_arm, best):
    intel = bundle(demo.home / "intel/demo.so", arch="x86_64", platform=("macos", "10.13", "14.0"))
    arm = bundle(demo.home / "arm/demo.so", platform=("macos", on_arm, "14.0"))
    universal(demo.root / "demo.abi3.so", intel, arm)
    found = report("audit", demo.wheel("cp312-abi3-macosx_14_0_universal2"))
    assert found["archives"][0]["best_tag"] == f"macosx_{best}_universal2"


def test_a_pure_wheel_passes(demo):
    demo.file("demo.py", "import numpy")
    found = report("audit", demo.wheel("py3-none-any"))
    assert (found["findings"], found["summary"]["binaries"]) == ([], 0)


@pytest.mark.parametrize(
    ("depends", "severities"),
    [
        (["__glibc >=2.17,<3.0.a0"], ["error"]),
        (["__glibc >=2.17,<=2.28"], ["error"]),
        (["__glibc >=2.28"], []),
        ([], ["warning"]),
    ],
)
def test_a_conda_package_is_judged_by_its_glibc_requirement(demo, depends, severities):
    demo.library("lib/libdemo.so", ENTROPY)
    found = report("audit", demo.conda(depends))
    assert [finding["severity"] for finding in found["findings"]] == severities
    assert found["archives"][0]["best_tag"] == "__glibc >=2.25"


def test_a_pure_wheel_may_carry_another_machines_launcher(demo):
    launcher = program(demo.root / "demo/launcher", "int main(void) {}")
    code = launcher.read_bytes()
    launcher.write_bytes(code[:18] + AARCH64 + code[20:])
    wheel, env = demo.wheel("py3-none-any"), Prefix(demo.home / "env")
    assert problems("audit", wheel) == problems("audit", wheel, "-p", env.root) == []


def test_glibc_judges_by_one_host_in_place_of_all(demo):
    demo.extension("demo", ENTROPY, "-Wl,-z,execstack")
    wheel = demo.wheel()
    assert problems("audit", wheel, "--glibc=2.34") == []
    assert problems("audit", wheel, "--glibc=2.17") == [("error", "host-too-old", "demo.abi3.so")]


@pytest.mark.parametrize(
    ("version", "best"),
    [
        ("GLIBC_ABI_DT_RELR", "manylinux_2_36_x86_64"),
        ("GLIBC_ABI_GNU2_TLS", "manylinux_2_43_x86_64"),
        ("GLIBC_ABI_DT_X86_64_PLT", "manylinux_2_43_x86_64"),
        ("GLIBC_ABI_NOT_YET_KNOWN", "linux_x86_64"),
        ("GLIBC_PRIVATE", "linux_x86_64"),
    ],
)
def test_a_version_with_no_number_fits_no_old_tag(demo, version, best):
    needing(demo, "libm.so.6", version)
    found = report("audit", demo.wheel())
    assert [(f["severity"], version in f["message"]) for f in found["findings"]] == [
        ("error", True)
    ]
    assert found["archives"][0]["best_tag"] == best


@pytest.mark.parametrize("level", [2, 4])
def test_a_processor_level_is_judged_by_the_claim_and_not_by_this_machine(demo, level):
    demo.extension("demo", "", f"-Wl,-z,x86-64-v{level}")
    assert problems("audit", demo.wheel()) == [("error", "platform-tag", "demo.abi3.so")]
    assert report("audit", demo.wheel())["archives"][0]["best_tag"] == "linux_x86_64"
    assert problems("audit", demo.wheel("cp312-abi3-linux_x86_64")) == []
    assert problems("audit", demo.conda()) == [("error", "platform-tag", "demo.abi3.so")]
    declared = ["__glibc >=2.34", f"_x86_64-microarch-level >={level}"]
    assert problems("audit", demo.conda(declared)) == []


def test_a_build_for_a_newer_processor_that_no_import_loads_is_a_warning(demo):
    demo.extension("demo")
    demo.library("builds/libfast.so", "", "-Wl,-z,x86-64-v3")
    demo.library("builds/glibc-hwcaps/x86-64-v4/libbest.so", "", "-Wl,-z,x86-64-v4")
    assert problems("audit", demo.wheel()) == [("warning", "platform-tag", "libfast.so")]


def test_musl_supplies_only_what_it_exports(demo):
    source = (
        "int lost(), getentropy(), statx(); int f() { return lost() + getentropy() + statx(); }"
    )
    demo.extension("demo", source, "-nostdlib")
    (finding,) = report("audit", demo.wheel("cp312-abi3-musllinux_1_2_x86_64"))["findings"]
    assert [symbol["name"] for symbol in finding["symbols"]] == ["lost"]
