"""Checks what is said of R packages against conda-forge's real R.

    python -m checks.r_package FOLDER [published] [broken] [shipped]

published  a scan is quiet where `library()` works, and `load` agrees with `dyn.load()`
broken     a scan fails the same packages as R, once a file is gone, cut short or out of date
shipped    so it does for a package that brings libraries of its own, as R's torch does

Needs micromamba and a C compiler.
"""

import shutil

from checks.harness import conda, problems, replaced, report_of, run, run_parts, try_run
from tests.toolchain import library

# data.table's library has another name. stringfish needs symbols that RcppParallel makes global.
PACKAGES = ("r-base", "r-data.table", "r-stringfish", "r-proxyc", "r-stringi", "r-xml2")
DESCRIPTION = "Package: {}\nVersion: 0.1\nTitle: T\nDescription: T.\nLicense: MIT\n"
ON_LOAD = """.onLoad <- function(libname, pkgname) {
  dyn.load(file.path(libname, pkgname, "deps", "liblantern.so"))
}
"""
LANTERN = "long getrandom(); int c10(void); long seed(void) { return getrandom() + c10(); }"
NOT_FOUND = "libc10.so: cannot open shared object file"
_NOT_PACKAGES = ("translations", "torchy", "user")


def environment(folder):
    env = folder / "env"
    if not (env / "lib/R/library/stringfish").exists():
        conda(env, *PACKAGES)
    return env


def scan(*arguments):
    return problems(report_of("scan", *arguments, "--clean-env"))


def really(env, code):
    """R's error, if it has one."""
    done = try_run(env / "bin/Rscript", "-e", code)
    return done.stderr if done.returncode else None


def packages(env):
    folders = (env / "lib/R/library").iterdir()
    return sorted(folder.name for folder in folders if folder.name not in _NOT_PACKAGES)


def failing(env):
    """The packages for which `library()` fails in a new R."""
    return {name for name in packages(env) if really(env, f"library({name})")}


def said_to_fail(findings):
    errors = (finding for finding in findings if finding["severity"] == "error")
    return {victim for error in errors for victim in error["victims"] if "/" not in victim}


def check_published(folder):
    env = environment(folder)
    found = [finding["message"] for finding in scan(env)]
    yield not found and not failing(env), f"{len(packages(env))} packages load, and {found=}"
    files = [*env.glob("lib/R/library/*/libs/*.so")]
    # Rcpp.so loads, and only then does its own start-up code fail.
    errors = {file.name: really(env, f'dyn.load("{file}")') or "" for file in files}
    real = {name for name, error in errors.items() if "unable to load shared object" in error}
    loads = {file.name: report_of("load", file, "--clean-env")["steps"][0] for file in files}
    ours = {name for name, load in loads.items() if load["error"]}
    yield real == ours, f"of {len(files)} libraries, dyn.load fails on {real}, `load` on {ours}"


def check_broken(folder):
    env = environment(folder)
    table = env / "lib/R/library/data.table/libs/data_table.so"
    rcpp = env / "lib/R/library/Rcpp/libs/Rcpp.so"
    parallel = env / "lib/R/library/RcppParallel/libs/RcppParallel.so"
    newer = library(folder / "built/data_table.so", "int R_later(); int f() { return R_later(); }")
    faults = {
        "data_table.so is gone": (table, None),
        "data_table.so is cut short": (table, table.read_bytes()[:40]),
        "data_table.so needs a newer R": (table, newer.read_bytes()),
        "Rcpp.so is gone": (rcpp, None),
        "RcppParallel.so lacks a function": (parallel, library(folder / "built/e.so").read_bytes()),
        "libxml2 is gone": (next(env.glob("lib/libxml2.so.*")), None),
    }
    for fault, (path, contents) in faults.items():
        with replaced(path.resolve(), contents):
            real, ours = failing(env), said_to_fail(scan(env))
        yield bool(real) and real == ours, f"{fault}: R fails on {real}, the scan on {ours}"


def install(env, source, namespace="", description=""):
    (source / "DESCRIPTION").write_text(DESCRIPTION.format(source.name) + description)
    (source / "NAMESPACE").write_text(namespace)
    run(env / "bin/R", "CMD", "INSTALL", "--no-test-load", source, capture_output=True)


def install_torchy(env, runpath="$ORIGIN", needs_lantern=False):
    """Its R code loads deps/liblantern.so, which needs the libc10.so beside it."""
    source = env.parent / "torchy"
    shutil.rmtree(source, ignore_errors=True)
    c10 = library(source / "inst/deps/libc10.so", "int c10(void) { return 0; }")
    lantern = library(source / "inst/deps/liblantern.so", LANTERN, needs=[c10], runpath=runpath)
    (source / "R").mkdir()
    (source / "R/load.R").write_text(ON_LOAD)
    if needs_lantern:
        library(source / "inst/libs/torchy.so", needs=[lantern])
    install(env, source, "useDynLib(torchy)" * needs_lantern)


def install_user(env, namespace):
    """Its library needs liblantern.so, and finds it only once torchy has loaded that."""
    source = env.parent / "user"
    library(source / "inst/libs/user.so", needs=[env.parent / "torchy/inst/deps/liblantern.so"])
    install(env, source, f"useDynLib(user)\n{namespace}", "Imports: torchy\n")


def check_shipped(folder):
    env = environment(folder)

    def agree(name, error):
        said, found = really(env, f"library({name})"), scan(env)
        if error is None:
            return said is None and not found
        messages = [f["loader_message"] for f in found if f["severity"] == "error"]
        return error in (said or "") and error in str(messages)

    try:
        install_torchy(env, runpath="/nowhere")
        yield agree("torchy", NOT_FOUND), "R and the scan both miss libc10.so"
        install_torchy(env, needs_lantern=True)
        yield agree("torchy", "liblantern.so: cannot open"), "useDynLib comes before .onLoad"
        install_torchy(env)
        yield agree("torchy", None), "both are quiet once it is sound"
        rules = [f["rule"] for f in scan(env, "--glibc=2.17") if "torchy" in f["path"]]
        yield rules == ["host-too-old"], "it is too new for glibc 2.17"
        install_user(env, "import(torchy)")
        yield agree("user", None), "a package that NAMESPACE imports is loaded first"
        install_user(env, "")
        yield agree("user", "liblantern.so: cannot open"), "one that only DESCRIPTION lists is not"
    finally:
        for name in ("torchy", "user"):
            shutil.rmtree(env / "lib/R/library" / name, ignore_errors=True)


if __name__ == "__main__":
    run_parts(__doc__, published=check_published, broken=check_broken, shipped=check_shipped)
