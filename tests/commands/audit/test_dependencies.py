import pytest

from tests.archives import Project
from tests.environments import Prefix, problems, report, run

USE = "int core(void); int use(void) { return core(); }"


@pytest.fixture(scope="module")
def env(tmp_path_factory):
    env = Prefix(tmp_path_factory.mktemp("dependencies") / "env")
    build = Project(env.root.parent, "build").library
    core = build(env.lib / "libcore.so.1", "int core(void) { return 0; }")
    (env.lib / "libapi.so").symlink_to(core.name)
    env.conda("core", "1.0", core)
    env.conda("api", "1.0", env.lib / "libapi.so", depends=["core"])
    env.conda("meta", "1.0", depends=["core"])
    env.conda("middle", "1.0", build(env.lib / "libmiddle.so", USE), depends=["core"])
    return env


def verdict(env, tmp_path, depends, source=USE):
    demo = Project(tmp_path, "demo")
    demo.library("lib/libdemo.so", source, needs=[env.lib / "libcore.so.1"], rpath="$ORIGIN")
    found = problems("audit", demo.conda([*depends, "__glibc >=2.34"]), "-p", env.root)
    return [(severity, rule) for severity, rule, _ in found]


@pytest.mark.parametrize("depends", [["core >=1"], ["meta"]])
def test_a_declared_dependency_passes(env, tmp_path, depends):
    assert verdict(env, tmp_path, depends) == []


def test_an_undeclared_dependency_is_an_error(env, tmp_path):
    assert verdict(env, tmp_path, []) == [("error", "undeclared-dependency")]


def test_one_that_arrives_through_another_is_a_warning(env, tmp_path):
    rules = [("warning", "undeclared-dependency"), ("warning", "unused-dependency")]
    assert verdict(env, tmp_path, ["middle"]) == rules


def test_linking_without_taking_a_symbol_is_no_use(env, tmp_path):
    assert verdict(env, tmp_path, ["core"], source="") == [("warning", "unused-dependency")]


def test_an_installed_package_is_audited_by_name(env):
    assert problems("audit", "--package", "middle", "-p", env.root) == []
    result = run("audit", "--package", "absent", "-p", env.root)
    assert (result.exit_code, "absent: no such package" in result.stderr) == (2, True)


def test_a_damaged_file_of_an_installed_package_is_unchecked(tmp_path):
    env = Prefix(tmp_path)
    env.pip("demo", "1.0", module := env.extension("demo"))
    module.write_bytes(module.read_bytes()[:300])
    found = report("audit", "--package", "demo", "-p", env.root)
    assert [each["path"] for each in found["unchecked"]] == [str(module)]


def test_an_extra_declares_a_dependency(tmp_path):
    core, demo = Project(tmp_path, "core"), Project(tmp_path, "demo")
    library = core.library("core/libcore.so", "int core(void) { return 0; }")
    demo.extension("demo", USE, needs=[library], rpath="$ORIGIN/core")
    company = ["--with", core.wheel()]
    assert problems("audit", demo.wheel(requires=["core; extra == 'fast'"]), *company) == []
    assert [rule for _, rule, _ in problems("audit", demo.wheel(), *company)] == [
        "undeclared-dependency"
    ]


def test_the_flag_that_a_leak_names_hides_it(tmp_path):
    demo = Project(tmp_path, "demo")
    source = "#include <string>\nint f(const char *text) { return std::string(text).size(); }"
    demo.extension("demo", source, "-static-libstdc++", language="c++")
    wheel = "cp312-abi3-linux_x86_64"
    assert problems("audit", demo.wheel(wheel)) == [("warning", "leaked-symbols", "demo.abi3.so")]
    demo.extension("demo", source, "-static-libstdc++", "-Wl,--exclude-libs,ALL", language="c++")
    assert problems("audit", demo.wheel(wheel)) == []


def test_a_link_does_not_make_another_packages_file_its_own(env, tmp_path):
    alias = Project(tmp_path, "alias")
    (alias.root / "lib").mkdir()
    (alias.root / "lib/libalias.so").symlink_to("libmiddle.so")
    found = report("audit", alias.conda(["middle"]), "-p", env.root)
    assert (found["summary"]["binaries"], found["findings"]) == (0, [])
