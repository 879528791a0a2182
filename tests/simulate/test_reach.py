"""Severity follows reach, and one cause gives one finding."""

import pytest

from tests.environments import Prefix, problems, report
from tests.toolchain import library, program

UNDEFINED = "int absent(void); int f(void) { return absent(); }"
SWALLOWING = "try:\n    from . import _c\nexcept ImportError:\n    pass\n"


@pytest.fixture
def env(tmp_path):
    return Prefix(tmp_path / "env")


@pytest.fixture
def gone(tmp_path):
    """Makes a library to link against that the loader will not find."""
    return lambda name="libgone.so", source="": library(tmp_path / "elsewhere" / name, source)


def severities(*arguments):
    return [(f["severity"], f["rule"]) for f in report(*arguments)["findings"]]


@pytest.mark.parametrize(
    ("initialiser", "severity"),
    [("from . import _c", "error"), ("", "warning"), (SWALLOWING, "warning")],
)
def test_a_missing_library_matters_as_far_as_it_reaches(env, gone, initialiser, severity):
    env.module("p/__init__.py", initialiser)
    env.extension("p._c", needs=[gone()])
    env.extension("p._other")
    assert severities("scan", env.root) == [(severity, "missing-library")]


def test_a_swallowed_load_is_an_error_if_its_provider_is_there_but_wrong(env):
    env.module("p/__init__.py", SWALLOWING)
    env.extension("p._c", UNDEFINED)
    assert severities("scan", env.root) == [("error", "undefined-symbol")]


@pytest.mark.parametrize(("folder", "severity"), [("bin", "error"), ("libexec", "note")])
def test_programs_in_bin_are_entry_points(env, gone, folder, severity):
    program(env.root / folder / "tool", "int main() {}", needs=[gone()])
    assert severities("scan", env.root) == [(severity, "missing-library")]


def test_a_plugin_is_a_note_until_it_is_named(env):
    plugins = [library(env.lib / f"plugins/lib{name}.so", UNDEFINED) for name in "ab"]
    env.conda("host", "1", *plugins)
    assert severities("scan", env.root) == [("note", "undefined-symbol")]
    assert severities("scan", plugins[0]) == [("error", "undefined-symbol")]


def test_an_unreached_library_whose_dependency_lies_elsewhere_is_a_warning(env):
    library(env.root / "opt/a/liba.so", needs=[library(env.root / "opt/b/libc10.so")])
    assert problems("scan", env.root) == [("warning", "missing-library", "liba.so")]


def test_no_gpu_driver_is_a_note(env, gone):
    env.extension("gpu", needs=[gone("libnvidia-imaginary.so.1")])
    assert severities("scan", env.root) == [("note", "missing-library")]


def test_a_deleted_library_is_one_finding_with_its_owner(env):
    lost = library(env.lib / "libzip9.so.1", "int absent(void) {}")
    env.conda("zlib", "1.3", lost)
    for name in "abc":
        env.pip(name, "1", env.extension(name, UNDEFINED, needs=[lost]))
    lost.unlink()
    (finding,) = report("scan", env.root)["findings"]
    assert "zlib 1.3 installed lib/libzip9.so.1, and it is gone." in finding["message"]
    assert finding["fix"] == env.conda_command("--force-reinstall --no-deps zlib==1.3")


def test_a_deleted_library_is_blamed_when_the_hosts_stands_in(env):
    lost = library(env.lib / "libm.so.6", "int absent(void) {}", versions="M_1 { absent; };")
    env.conda("libm", "1.0", lost)
    env.extension("a", UNDEFINED, needs=[lost])
    lost.unlink()
    (finding,) = report("scan", env.root)["findings"]
    assert finding["fix"] == env.conda_command("--force-reinstall --no-deps libm==1.0")


def test_a_note_about_one_deleted_file_does_not_hide_the_loss_of_another(env):
    core, helper = env.extension("pkg._core"), library(env.site / "pkg/libhelp.so")
    plugin = library(env.site / "pkg/libplug.so", needs=[helper], runpath="$ORIGIN")
    env.pip("pkg", "1", env.module("pkg/__init__.py", "from . import _core"), core, helper, plugin)
    core.unlink()
    helper.unlink()
    (finding,) = report("scan", env.root)["findings"]
    assert (finding["severity"], finding["path"]) == ("error", str(core))
    assert "`import pkg` fails." in finding["message"]


def test_a_host_too_old_shows_behind_a_missing_library(env, gone):
    source = "long getrandom(); long f(void) { return getrandom(); }"
    library(env.lib / "libnew.so", source, needs=[gone()])
    findings = report("scan", env.root, "--glibc", "2.17")["findings"]
    (finding,) = (f for f in findings if f["rule"] == "host-too-old" and "libnew" in f["path"])
    assert (finding["severity"], finding["symbols"][0]["name"]) == ("error", "getrandom")


def test_a_module_for_another_machine_is_named(env):
    module = env.extension("a")
    data = bytearray(module.read_bytes())
    data[18:20] = (243).to_bytes(2, "little")
    module.write_bytes(data)
    (finding,) = report("scan", env.root)["findings"]
    assert (finding["rule"], finding["loader_message"]) == (
        "unloadable-file",
        *env.really_load(module),
    )
    assert "is built for riscv64" in finding["message"]


def test_what_remains_after_a_preload_is_the_fault(env):
    c10 = library(env.site / "torch/lib/libc10.so")
    env.module("torch/__init__.py", "from . import _C")
    env.extension("torch._C", needs=[c10], runpath="$ORIGIN/lib")
    env.extension("vision", UNDEFINED, needs=[c10], runpath="/tmp/pip-build-env-x1/torch/lib")
    error = report("scan", env.root)["findings"][0]
    assert (error["rule"], error["steps"]) == ("undefined-symbol", ["torch", "vision"])


def test_a_library_path_that_shadows_a_programs_library_is_blamed(env, tmp_path):
    right = library(tmp_path / "host/libinfo.so.6", "int t(void) {}", versions="INFO_6 { t; };")
    source = "int t(void); int main() { t(); }"
    shell = program(tmp_path / "host/shell", source, needs=[right], runpath="$ORIGIN")
    library(env.lib / "libinfo.so.6", "int t(void) { puts(0); }")
    result = report("scan", shell, "-e", f"LD_LIBRARY_PATH={env.lib}")
    (finding,) = result["findings"]
    assert (finding["rule"], finding["path"]) == ("shadowed-library", str(env.lib / "libinfo.so.6"))
    assert result["variables"] == {"LD_LIBRARY_PATH": str(env.lib)}


def test_unique_symbols_collide_in_spite_of_rtld_local(env):
    source = "".join(
        f"inline int &v{n}() {{ static int v; return v; }} int f{n}() {{ return v{n}(); }}"
        for n in range(60)
    )
    for name in "ab":
        env.pip(name, "1", env.extension(name, source, "-fgnu-unique", language="c++"))
    (finding,) = report("load", "-p", env.root, "a", "b")["findings"]
    assert finding["severity"] == "warning"
    assert "STB_GNU_UNIQUE" in finding["message"]
    assert severities("scan", env.root) == [("warning", "duplicate-provider")]


def test_identical_copies_do_not_count_as_duplicates(env):
    first = library(env.site / "a/liba.so", "int g(void) {} int f(void) { return g(); }", soname="")
    second = env.module("b/libb.so")
    second.write_bytes(first.read_bytes())
    assert severities("load", f"global:{first}", second) == []


def test_packages_that_fit_alone_can_exhaust_static_tls_together(env):
    source = "static __thread char v[1000]; char *f() { return v; }"
    modules = [env.extension(name, source, "-ftls-model=initial-exec") for name in "ab"]
    assert "static TLS" in env.really_load(*modules)[1]
    assert severities("scan", env.root) == [("warning", "static-tls")]


def test_the_fixes_for_static_tls_keep_what_the_variables_hold(env, tmp_path):
    source = "static __thread char v[9000]; char *f() { return v; }"
    module = env.extension("a", source, "-ftls-model=initial-exec")
    mine = library(tmp_path / "libmine.so")
    variables = [f"-eLD_PRELOAD={mine}", "-eGLIBC_TUNABLES=glibc.malloc.check=1"]
    (finding,) = report("scan", env.root, *variables)["findings"]
    assert [action["value"] for action in finding["actions"]] == [
        f"{module}:{mine}",
        "glibc.malloc.check=1:glibc.rtld.optional_static_tls=16384",
    ]


def test_a_load_is_found_at_the_end_of_a_long_chain_of_calls(env):
    chain = "".join(f"def f{n}():\n    f{n + 1}()\n" for n in range(8))
    env.module("app.py", f"import ctypes\n{chain}def f8():\n    ctypes.CDLL('libnope.so')\nf0()\n")
    assert severities("scan", env.root) == [("error", "missing-library")]


def test_a_package_that_falls_back_from_its_only_extension_is_not_broken(tmp_path):
    env = Prefix(tmp_path / "env")
    env.module("p/__init__.py", SWALLOWING)
    env.extension("p._c", needs=[library(tmp_path / "elsewhere/libgone.so.1")])
    assert [finding["severity"] for finding in report("scan", env.root)["findings"]] == ["warning"]
