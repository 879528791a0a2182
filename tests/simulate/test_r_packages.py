"""R's packages, in whichever library R finds them."""

import pytest

from tests.environments import Prefix, problems, report
from tests.toolchain import library, program

PERSONAL = "R/x86_64-pc-linux-gnu-library/4.3"


@pytest.fixture
def env(tmp_path):
    env = Prefix(tmp_path / "env")
    env.home = env.lib / "R"
    env.libr = library(env.home / "lib/libR.so")
    program(env.home / "bin/exec/R", "int main() {}", needs=[env.libr], runpath=env.libr.parent)
    (env.home / "etc").mkdir()
    (env.home / "etc/Renviron").write_text(
        "R_PLATFORM=${R_PLATFORM-'x86_64-pc-linux-gnu'}\nR_LIBS_USER=${R_LIBS_USER:-'%U'}\n"
    )
    (env.home / "library/base").mkdir(parents=True)
    (env.home / "library/base/DESCRIPTION").write_text("Package: base\nVersion: 4.3.1\n")
    return env


def install(folder, code=None, **options):
    code = code or folder.name
    compiled = library(folder / f"libs/{code}.so", **options)
    (folder / "DESCRIPTION").write_text(f"Package: {folder.name}\nVersion: 1.2\n")
    (folder / "NAMESPACE").write_text(f'# useDynLib(old)\nuseDynLib("{code}", .registration=TRUE)')
    return compiled


def test_the_library_that_the_namespace_names_is_the_packages_own(env, tmp_path):
    gone = library(tmp_path / "libgone.so")
    install(env.home / "library/data.table", "data_table", needs=[gone])
    assert problems("scan", env.root) == [("error", "missing-library", "data_table.so")]


def test_a_packages_library_is_loaded_in_rs_process(env):
    compiled = install(env.home / "library/cli", needs=[env.libr])
    assert report("load", compiled)["steps"][0]["error"] is None


@pytest.mark.parametrize(
    ("folder", "variable", "renviron"),
    [
        (PERSONAL, "A=1", ""),
        ("mine/4.3", "R_LIBS_USER=~/mine/%v", ""),
        ("my libs", "A=1", "R_LIBS_USER = ${HOME}/my libs\n"),
    ],
)
def test_a_personal_package_built_for_an_older_library_is_compiled_again(
    env, tmp_path, folder, variable, renviron
):
    install(tmp_path / folder / "stringi", needs=[library(tmp_path / "old/libicux.so.69")])
    library(env.lib / "libicux.so.70")
    (tmp_path / ".Renviron").write_text(renviron)
    (finding,) = report("scan", env.root, f"-eHOME={tmp_path}", "-e", variable)["findings"]
    assert (finding["severity"], finding["cause"]["kind"]) == ("error", "stale-build")
    call = finding["actions"][0]["command"][-1]
    assert call.startswith(f'install.packages("stringi", lib="{tmp_path / folder}"')


def test_a_personal_package_that_hides_a_working_one_is_removed(env, tmp_path):
    install(tmp_path / PERSONAL / "stringi", needs=[library(tmp_path / "old/libicux.so.69")])
    install(env.home / "library/stringi")
    (finding,) = report("scan", env.root, f"-eHOME={tmp_path}")["findings"]
    assert finding["cause"]["kind"] == "hidden-copy"
    call = finding["actions"][0]["command"][-1]
    assert call == f'remove.packages("stringi", lib="{tmp_path / PERSONAL}")'


def test_a_declared_library_that_is_gone_is_an_error(env):
    install(env.home / "library/data.table", "data_table").unlink()
    with open(env.home / "library/data.table/NAMESPACE", "a") as namespace:
        namespace.write('\nif (getRversion() >= "4.0.0") S3method(rbind, data.table)')
    (finding,) = report("scan", env.root)["findings"]
    assert (finding["severity"], finding["victims"]) == ("error", ["data.table"])


def test_only_r_code_may_make_a_librarys_symbols_global(env):
    low, top = env.home / "library/low", env.home / "library/top"
    install(low, source="int f(void) { return 0; }")
    install(top, source="int f(void); int g(void) { return f(); }")
    (top / "NAMESPACE").write_text("import(low)\nuseDynLib(top)")
    assert problems("scan", env.root) == [("error", "undefined-symbol", "top.so")]
    (low / "NAMESPACE").write_text("")
    found = report("scan", env.root)
    assert not found["findings"]
    assert any("local = FALSE" in each["reason"] for each in found["unchecked"])


@pytest.mark.parametrize(("has", "fix"), [("qq_old", "set-variable"), ("qq_kept", "manual")])
def test_an_import_may_bring_the_wrong_copy_of_a_library(env, has, fix):
    old = library(env.lib / "old/libqq.so", "void qq_old(void) {} void qq_kept(void) {}")
    new = library(env.lib / "new/libqq.so", "void qq_old(void) {} void qq_new(void) {}")
    for name, copy, symbol in (("low", old, has), ("top", new, "qq_new")):
        source = f"void {symbol}(void); void f(void) {{ {symbol}(); }}"
        install(env.home / "library" / name, source=source, needs=[copy], runpath=copy.parent)
    (env.home / "library/top/NAMESPACE").write_text("import(low)\nuseDynLib(top)")
    (finding,) = report("scan", env.root)["findings"]
    assert (finding["severity"], finding["rule"]) == ("error", "shadowed-library")
    assert [action["kind"] for action in finding["actions"]] == [fix]


@pytest.mark.parametrize("variable", ["A=1", "LD_LIBRARY_PATH=/mine"])
def test_the_library_path_that_r_sets_is_not_the_users_to_change(env, variable):
    (env.home / "etc/ldpaths").write_text(
        ": ${R_LD_LIBRARY_PATH=${R_HOME}/lib}\nexport LD_LIBRARY_PATH\n"
    )
    library(env.home / "lib/libqq.so", "void qq_old(void) {}")
    new = library(env.lib / "new/libqq.so", "void qq_new(void) {}")
    source = "void qq_new(void); void f(void) { qq_new(); }"
    install(env.home / "library/top", source=source, needs=[new])
    (finding,) = report("scan", env.root, "-e", variable)["findings"]
    assert (finding["severity"], finding["cause"]["kind"]) == ("error", "off-search-path")
    assert finding["fix"].startswith("load lib/new/libqq.so first")


def test_load_takes_a_packages_requirements_first_where_it_needs_them(env):
    threads = library(env.home / "library/parallel/lib/libthreads.so")
    first = install(env.home / "library/parallel", needs=[threads], runpath=threads.parent)
    compiled = install(user := env.home / "library/user", needs=[threads])
    assert report("load", compiled)["steps"][0]["error"]
    (user / "NAMESPACE").write_text("import(parallel)\nuseDynLib(user)")
    steps = [(each["step"], each["error"]) for each in report("load", compiled)["steps"]]
    assert (steps[0], steps[-1]) == ((str(first), None), (str(compiled), None))


def test_a_profile_that_may_add_libraries_is_unchecked(env, tmp_path):
    install(env.home / "library/cli")
    for code, count in (("options(digits = 3)", 0), ('source("renv/activate.R")', 1)):
        (tmp_path / ".Rprofile").write_text(code)
        assert len(report("scan", env.root, f"-eHOME={tmp_path}")["unchecked"]) == count
