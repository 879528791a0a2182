import pytest

from symgraph.loader.process import Machine
from symgraph.loader.select import loader_for
from symgraph.simulate.r.loads import RRuntime
from symgraph.simulate.r.namespace import parse_namespace
from tests import toolchain

LDPATHS = ": ${R_LD_LIBRARY_PATH=${R_HOME}/lib:/opt/lib}\nexport LD_LIBRARY_PATH\n"


@pytest.fixture
def home(tmp_path):
    home = tmp_path / "lib" / "R"
    toolchain.library(home / "lib" / "libR.so")
    toolchain.program(home / "bin" / "exec" / "R", "int main() {}")
    (home / "etc").mkdir()
    (home / "etc" / "ldpaths").write_text(LDPATHS)
    return home


def install(home, name, imports="", **options):
    folder = home / "library" / name
    toolchain.library(folder / "libs" / f"{name}.so", **options)
    (folder / "DESCRIPTION").write_text(f"Package: {name}\nVersion: 1.2\nImports: {imports}\n")
    return folder


def load(home, name):
    files = toolchain.files()
    runtime = RRuntime.find(str(home.parent.parent), files.filesystem, {})
    target = files.binary(runtime.program).target
    loader = loader_for(Machine(files=files, target=target, variables=runtime.variables))
    package = next(package for package in runtime.packages() if package.name == name)
    result = runtime.load_package(loader.start(runtime.program)[0], package)
    return [load.name.rpartition("/")[2] for load in result.loads], result.error


def test_a_prefix_without_r_has_none(tmp_path):
    assert RRuntime.find(str(tmp_path), toolchain.files().filesystem, {}) is None


def test_rs_library_path_comes_before_the_users(home):
    runtime = RRuntime.find(str(home), toolchain.files().filesystem, {"LD_LIBRARY_PATH": "/mine"})
    assert runtime.variables["LD_LIBRARY_PATH"] == f"{home}/lib:/opt/lib:/mine"


def test_a_script_that_returns_early_sets_nothing(home):
    early = 'if [ "$(uname -s)" = "Linux" ]; then\n  return 0\nfi\n'
    (home / "etc" / "ldpaths").write_text(early + LDPATHS)
    assert RRuntime.find(str(home), toolchain.files().filesystem, {}).variables == {}


def test_imports_load_first_under_rs_library_path(home):
    install(home, "low", "top", needs=[home / "lib" / "libR.so"])
    install(home, "top", "R (>= 4.0),\n    low (>= 1.0)")
    assert load(home, "top") == (["low.so", "top.so"], None)


@pytest.mark.parametrize("runpath", ["$ORIGIN", None])
def test_only_the_roots_of_shipped_libraries_are_opened(home, runpath):
    deps = install(home, "top") / "deps"
    core = toolchain.library(deps / "libcore.so")
    toolchain.library(deps / "libfront.so", needs=[core], runpath=runpath)
    missing = "libcore.so: cannot open shared object file: No such file or directory"
    assert load(home, "top") == (["top.so", "libfront.so"], None if runpath else missing)


def test_compiled_code_may_count_on_a_library_that_r_code_loads_first(home):
    runtime = toolchain.library(home / "library" / "top" / "lib" / "libruntime.so")
    install(home, "top", needs=[runtime])
    assert load(home, "top") == (["top.so", "libruntime.so"], None)


def test_a_broken_plugin_fails_neither_its_package_nor_an_importer(home):
    toolchain.library(install(home, "low") / "libs" / "plugin.so", "int g(); int f() { g(); }")
    install(home, "top", "low")
    assert load(home, "low") == (["low.so", "plugin.so"], None)
    assert load(home, "top") == (["low.so", "top.so"], None)


def test_a_declared_library_loads_before_any_r_code(home):
    runtime = toolchain.library(home / "library" / "top" / "lib" / "libruntime.so")
    (install(home, "top", needs=[runtime]) / "NAMESPACE").write_text("useDynLib(top)")
    assert load(home, "top")[1].startswith("libruntime.so: cannot open")


@pytest.mark.parametrize(("imports", "first"), [("", []), ("importFrom(low, f)", ["low.so"])])
def test_the_namespace_says_which_packages_load_first(home, imports, first):
    install(home, "low")
    (install(home, "top", "low") / "NAMESPACE").write_text(f"{imports}\nuseDynLib(top)")
    assert load(home, "top") == ([*first, "top.so"], None)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('useDynLib("a_b", .registration=TRUE)\nif (x > "4") { export(f) }', ("", "a_b", "")),
        ('if (f(x)) { export(g) }\nexportPattern("^[(#]")\nuseDynLib(n = a)', ("", "a", "")),
        ("if (f(x))\n  useDynLib(a) else useDynLib(b)\nuseDynLib(c)", ("", "a b c", "a b")),
        ("if (x) {\n  export(f)\n  useDynLib(a)\n}", ("", "a", "a")),
        ("import(a, # it's (b\n 'c')\nimport(d, except = c(e, f))", ("a c d", "", "")),
        ("importFrom(a,b)\nimportClassesFrom(`c`, d)\n# import(e)\nimport(", ("a c", "", "")),
    ],
)
def test_the_directives_of_a_namespace(text, expected):
    assert tuple(map(" ".join, parse_namespace(text))) == expected
