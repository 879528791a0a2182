"""Whether an archive loads: alone, with companions, and in a prefix."""

import json
import tempfile

import pytest

from tests.archives import Project
from tests.environments import Prefix, problems, report, run

USES_CORE = "int fresh(void); int use(void) { return fresh(); }"
FRESH, STALE = "int fresh(void) { return 1; }", "int stale(void) { return 1; }"


def core_and_addon(home, source):
    """`core` needs a library and a module of its own dependency, which is never at hand."""
    absent = Project(home, "absent").library("libabsent.so")
    core, addon = Project(home, "core"), Project(home, "addon")
    library = core.library("core/libcore.so", source, needs=[absent], language="c++")
    core.file("core/__init__.py", "import absent\nfrom . import _core")
    core.extension("core._core", needs=[library], rpath="$ORIGIN")
    core.extension("core._broken", "", "-Wl,-z,execstack")
    addon.file("addon/__init__.py", "import core\nfrom . import _ops")
    addon.extension("addon._ops", USES_CORE, needs=[library], language="c++")
    return core.wheel(requires=["absent"]), addon.wheel(requires=["core"])


def test_the_wrong_companion_lacks_symbols(tmp_path):
    core, addon = core_and_addon(tmp_path, STALE)
    found = report("audit", addon, "--with", core)
    (finding,) = found["findings"]
    assert (finding["severity"], finding["rule"]) == ("error", "undefined-symbol")
    assert (finding["path"], finding["archive"]) == ("addon/_ops.abi3.so", str(addon))
    assert finding["symbols"] == [{"name": "_Z5freshv", "demangled": "fresh()"}]
    assert f"{tempfile.gettempdir()}/symgraph-" not in json.dumps(found)


def test_the_right_companion_passes_whatever_its_own_faults(tmp_path):
    core, addon = core_and_addon(tmp_path, FRESH)
    assert report("audit", addon, "--with", core)["findings"] == []
    assert problems("audit", core) == [("warning", "executable-stack", "_broken.abi3.so")]


def test_alone_a_dependencys_library_is_unchecked(tmp_path):
    found = report("audit", core_and_addon(tmp_path, STALE)[1])
    assert found["findings"] == []
    reasons = {each["path"]: each["reason"] for each in found["unchecked"]}
    assert reasons["addon/_ops.abi3.so"].startswith("needs libcore.so, which a declared dependency")


def test_each_file_that_awaits_a_dependency_is_unchecked(tmp_path):
    demo = Project(tmp_path, "demo")
    needs = [demo.library("../liba.so"), demo.library("../libb.so")]
    modules = [demo.extension(name, needs=needs).name for name in ("one", "two")]
    found = report("audit", demo.wheel(requires=["core"]))["unchecked"]
    assert [each["path"] for each in found if "liba.so and libb.so" in each["reason"]] == modules


def test_a_vendored_packages_record_is_not_the_wheels(tmp_path):
    demo = Project(tmp_path, "demo")
    demo.file("demo/_vendor/old-1.dist-info/METADATA", "Name: old\nVersion: 1\nRequires-Dist: x")
    demo.extension("demo._ext", needs=[demo.library("../libgone.so")])
    (finding,) = report("audit", demo.wheel())["findings"]
    assert (finding["rule"], finding["package"]["name"]) == ("platform-tag", "demo")
    demo.extension("demo._ext", USES_CORE)
    (finding,) = report("audit", demo.wheel())["findings"]
    assert (finding["rule"], finding["package"]["name"]) == ("undefined-symbol", "demo")


def test_an_absent_dependency_does_not_cut_the_import_short(tmp_path):
    demo = Project(tmp_path, "demo")
    demo.file("demo/__init__.py", "import yaml.nodes\nfrom numpy import array\nfrom . import _ext")
    demo.extension("demo._ext", "", "-Wl,-z,execstack")
    wheel = demo.wheel(requires=["numpy", "PyYAML"])
    assert problems("audit", wheel) == [("error", "executable-stack", "_ext.abi3.so")]


def test_the_host_explains_only_its_own_symbols(tmp_path):
    demo = Project(tmp_path, "demo")
    source = "double erfc(double); int lost(void); int f(double x) { return erfc(x) + lost(); }"
    demo.extension("demo", source)
    (finding,) = report("audit", demo.wheel())["findings"]
    assert (finding["severity"], [s["name"] for s in finding["symbols"]]) == ("error", ["lost"])


def test_an_absent_dependency_may_make_symbols_global(tmp_path):
    demo = Project(tmp_path, "demo")
    demo.file("demo/__init__.py", "import core\nfrom . import _ext")
    demo.extension("demo._ext", USES_CORE)
    found = report("audit", demo.wheel(requires=["core"]))
    assert found["findings"] == []
    assert "demo/_ext.abi3.so" in [each["path"] for each in found["unchecked"]]


def test_a_library_off_the_search_path_is_missing(tmp_path):
    demo = Project(tmp_path, "demo")
    demo.extension("demo", needs=[demo.library("demo.libs/libown.so")], rpath=tmp_path / "demo-1.0")
    wheel = demo.wheel(requires=["numpy"])
    assert problems("audit", wheel) == [("error", "missing-library", "demo.abi3.so")]


def test_a_wheels_data_folders_are_installed(tmp_path):
    demo = Project(tmp_path, "demo")
    own = demo.library("demo-1.0.data/data/lib/libown.so", USES_CORE)
    demo.extension("demo", site="demo-1.0.data/platlib/", needs=[own], rpath="$ORIGIN/../..")
    (finding,) = report("audit", demo.wheel())["findings"]
    assert finding["rule"] == "undefined-symbol"
    assert finding["path"] == "demo-1.0.data/data/lib/libown.so"


def test_a_module_for_another_python_is_found(tmp_path):
    demo = Project(tmp_path, "demo")
    path = demo.extension("demo", suffix=".cpython-39-x86_64-linux-gnu.so")
    assert problems("audit", demo.wheel("cp39-cp39-manylinux_2_34_x86_64")) == []
    wrong = demo.wheel("cp312-cp312-manylinux_2_34_x86_64")
    assert problems("audit", wrong) == [("error", "unloadable-file", path.name)]


@pytest.mark.parametrize(
    ("tags", "cause"),
    [
        ("cp39-cp39-manylinux_2_34_x86_64", "another Python"),
        ("py3-none-win_amd64", "Windows on x86_64"),
        ("cp313-abi3-manylinux_2_34_x86_64", "Python 3.13 or later"),
    ],
)
def test_companions_must_be_installable_together(tmp_path, tags, cause):
    demo = Project(tmp_path, "demo").wheel("cp312-cp312-manylinux_2_34_x86_64")
    result = run("audit", demo, "--with", Project(tmp_path, "other").wheel(tags))
    assert (result.exit_code, cause in result.stderr) == (2, True)


def test_conda_fills_in_the_prefix(tmp_path):
    demo, placeholder = Project(tmp_path, "demo"), "/build/_h_env" + "_placehold" * 20
    inner = demo.library("lib/inner/libinner.so")
    demo.library("lib/libdemo.so", needs=[inner], rpath=f"{placeholder}/lib/inner")
    entry = {"_path": "lib/libdemo.so", "prefix_placeholder": placeholder, "file_mode": "binary"}
    assert problems("audit", demo.conda(paths=[entry])) == []
    assert problems("audit", demo.conda()) == [("error", "missing-library", "libdemo.so")]


@pytest.mark.parametrize(("source", "rules"), [(FRESH, []), (STALE, ["undefined-symbol"])])
def test_origin_leads_into_the_prefix(tmp_path, source, rules):
    env, demo = Prefix(tmp_path / "env"), Project(tmp_path, "demo")
    core = Project(tmp_path, "core").library(env.lib / "libcore.so", source)
    env.conda("core", "1.0", core)
    demo.library("lib/libdemo.so", USES_CORE, needs=[core], rpath="$ORIGIN")
    before = sorted(env.root.rglob("*"))
    found = problems("audit", demo.conda(["core", "__glibc >=2.34"]), "-p", env.root)
    assert [rule for severity, rule, _ in found if severity == "error"] == rules
    assert sorted(env.root.rglob("*")) == before


def test_an_archive_replaces_its_installed_release(tmp_path):
    env, demo = Prefix(tmp_path / "env"), Project(tmp_path, "demo")
    dropped = demo.library(env.site / "demo/libdropped.so")
    env.pip("demo", "0.9", dropped, env.module("demo/__init__.py"))
    demo.file("demo/__init__.py", "from . import _ext")
    demo.extension("demo._ext", needs=[dropped], rpath="$ORIGIN")
    found = problems("audit", demo.wheel(), "-p", env.root)
    assert found == [("error", "platform-tag", "_ext.abi3.so")]


def test_in_a_prefix_an_absent_library_excuses_only_its_own_symbols(tmp_path):
    env, demo = Prefix(tmp_path / "env"), Project(tmp_path, "demo")
    core = demo.library(env.site / "core/libcore.so", STALE, language="c++")
    env.pip("core", "1.0", core)
    gpu = demo.library("../libgpu.so", "void launch(void) {}", versions="GPU { global: *; };")
    source = f'{USES_CORE} extern "C" void launch(void); void start(void) {{ launch(); }}'
    demo.extension("demo", source, needs=[core, gpu], rpath="$ORIGIN/core", language="c++")
    (finding,) = report("audit", demo.wheel(requires=["core", "gpu"]), "-p", env.root)["findings"]
    assert [symbol["demangled"] for symbol in finding["symbols"]] == ["fresh()"]


def test_the_prefixs_own_modules_find_what_an_archive_adds_to_their_package(tmp_path):
    env, demo = Prefix(tmp_path / "env"), Project(tmp_path, "demo")
    env.pip("host", "1.0", env.module("host/__init__.py", "from .plugin import _ext"))
    demo.file("host/plugin/__init__.py")
    demo.extension("host.plugin._ext", USES_CORE)
    (finding,) = report("audit", demo.wheel(requires=["host"]), "-p", env.root)["findings"]
    assert (finding["severity"], finding["path"]) == ("error", "host/plugin/_ext.abi3.so")
    assert finding["source"]["file"] == str(env.site / "host/__init__.py")
    assert finding["loader_message"].startswith("host/plugin/_ext.abi3.so: undefined symbol")


def test_a_module_that_holds_itself_under_an_unknown_name(tmp_path):
    demo = Project(tmp_path, "demo")
    source = "import sys\nme = sys.modules[__name__]\nglobals()[input()] = me\nme.other\n"
    demo.file("demo/__init__.py", source + "from . import _ext")
    demo.extension("demo._ext", USES_CORE)
    assert problems("audit", demo.wheel()) == [("error", "undefined-symbol", "_ext.abi3.so")]


def test_unsure_fails_only_a_gate_that_stops_at_warnings(tmp_path):
    core, addon = core_and_addon(tmp_path, FRESH)
    assert run("audit", addon).exit_code == 0
    assert run("audit", addon, "--fail-on=warning").exit_code == 1
    assert run("audit", addon, "--fail-on=warning", "--with", core).exit_code == 0


@pytest.mark.parametrize(
    ("module", "start", "severity"),
    [
        ("kit._k", "from . import _k", "error"),
        ("kit._k", "", "error"),
        ("_k", "import core, _k", "warning"),
        ("kit._k", "import core\nfrom . import _k", None),
    ],
)
def test_an_import_that_needs_another_first(tmp_path, module, start, severity):
    core, kit = Project(tmp_path, "core"), Project(tmp_path, "kit")
    library = core.library("core/libcore.so", FRESH)
    core.file("core/__init__.py", "from . import _core")
    core.extension("core._core", needs=[library], rpath="$ORIGIN")
    kit.file("kit/__init__.py", start)
    kit.extension(module, USES_CORE, needs=[library])
    found = report("audit", kit.wheel(requires=["core"]), "--with", core.wheel())["findings"]
    expected = [(severity, "add `import core` to kit")] if severity else []
    assert [(each["severity"], each["fix"].partition(",")[0]) for each in found] == expected


def test_a_symbol_that_only_an_unknown_library_could_have_is_unchecked(tmp_path):
    demo = Project(tmp_path, "demo")
    demo.extension("demo", USES_CORE, needs=[demo.library("../libsite.so")])
    found = report("audit", demo.wheel("cp312-abi3-linux_x86_64"))
    assert not found["archives"][0]["fully_checked"]
    assert found["unchecked"][-1]["reason"] == "needs fresh, which libsite.so may or may not have"


@pytest.mark.parametrize(
    ("source", "modules", "expected"),
    [
        (FRESH, ["util"], []),
        (STALE, ["util"], [("error", "undefined-symbol", "app.abi3.so")]),
        (FRESH, [], [("error", "missing-library", "tool.py")]),
    ],
)
def test_an_upgrade_is_blamed_for_what_it_breaks_in_a_prefix(tmp_path, source, modules, expected):
    env, new = Prefix(tmp_path / "env"), Project(tmp_path, "core", "2.0")
    old = new.library(env.site / "core/libcore.so", FRESH)
    env.pip("core", "1.0", old, env.module("core/__init__.py"), env.module("core/util.py"))
    env.pip("app", "1.0", env.extension("app", USES_CORE, needs=[old], rpath="$ORIGIN/core"))
    env.pip("tool", "1.0", env.module("tool.py", "import core.util"))
    env.pip("broken", "1.0", env.extension("broken", needs=[new.library("../libgone.so")]))
    new.library("core/libcore.so", source)
    for module in ("__init__", *modules):
        new.file(f"core/{module}.py")
    assert problems("audit", new.wheel(), "-p", env.root) == expected


@pytest.mark.parametrize("with_app", [False, True])
def test_an_upgrade_with_no_binaries_is_blamed_too(tmp_path, with_app):
    env, new, app = (
        Prefix(tmp_path / "env"),
        Project(tmp_path, "core", "2"),
        Project(tmp_path, "app"),
    )
    old = new.library(env.site / "core/libcore.so", FRESH)
    env.pip("core", "1.0", old, env.module("core/__init__.py"))
    env.pip("app", "1.0", env.extension("app", USES_CORE, needs=[old], rpath="$ORIGIN/core"))
    app.extension("app", USES_CORE, needs=[old], rpath="$ORIGIN/core")
    new.file("core/__init__.py")
    others = ["--with", app.wheel()] * with_app
    found = problems("audit", new.wheel("py3-none-any"), "-p", env.root, *others)
    assert [each[:2] for each in found] == [("error", "missing-library")]


def test_a_release_that_lacks_a_module_of_the_import_does_not_load(tmp_path):
    kit, releases = Project(tmp_path, "kit"), []
    kit.file("kit/__init__.py", "import core.util\nfrom . import _k")
    kit.extension("kit._k")
    for version, module in (("1.0", "util"), ("2.0", "tools")):
        core = Project(tmp_path, "core", version)
        core.file("core/__init__.py")
        core.file(f"core/{module}.py")
        releases.append(f"--with={core.wheel()}")
    rows = report("audit", kit.wheel(requires=["core"]), *releases)["compatibility"]
    assert [row["reason"] for row in rows] == [None, "it does not have core.util"]


@pytest.mark.parametrize(
    ("other", "requires", "error"),
    [
        (None, [], "No module named 'kit._m'"),
        ("kit._m", [], "does not define module export function (PyInit__m)"),
        (None, ["kit-core"], None),
    ],
)
def test_an_import_that_fails_though_no_load_does(tmp_path, other, requires, error):
    kit = Project(tmp_path, "kit")
    kit.file("kit/__init__.py", "from ._m import f")
    if other:
        kit.extension(other, "", "-fvisibility=hidden")
    found = report("audit", kit.wheel(requires=requires))
    assert [(f["severity"], error in f["message"]) for f in found["findings"]] == (
        [("error", True)] if error else []
    )
    assert error or not found["archives"][0]["fully_checked"]
