"""Checks what is said of R packages against conda-forge's real R.

    python -m checks.r_package FOLDER [published] [broken] [shipped]

published  a scan is quiet where `library()` works, and `load` agrees with `dyn.load()`
broken     a scan fails the same packages as R, once a file is gone, cut short or out of date
shipped    so it does for a package that brings libraries of its own, as R's torch does

Needs micromamba and a C compiler.
"""

import json
import shutil
import subprocess
import sys
from contextlib import contextmanager

from checks.case_recipes import Case
from checks.parts import run_parts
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
    case = Case(folder, fixed=False)
    if not (case.env / "lib/R/library/stringfish").exists():
        case.conda(*PACKAGES)
    return case.env


def symgraph(*arguments):
    command = [sys.executable, "-m", "symgraph", *arguments, "--clean-env", "--format=json"]
    return json.loads(subprocess.run(command, stdout=subprocess.PIPE).stdout)


def problems(*arguments):
    return [f for f in symgraph("scan", *arguments)["findings"] if f["severity"] != "note"]


def really(env, code):
    """R's error, if it has one."""
    done = subprocess.run([env / "bin/Rscript", "-e", code], capture_output=True, text=True)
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
    found = [finding["message"] for finding in problems(env)]
    yield not found and not failing(env), f"{len(packages(env))} packages load, and {found=}"
    files = [*env.glob("lib/R/library/*/libs/*.so")]
    # Rcpp.so loads, and only then does its own start-up code fail.
    errors = {file.name: really(env, f'dyn.load("{file}")') or "" for file in files}
    real = {name for name, error in errors.items() if "unable to load shared object" in error}
    ours = {file.name for file in files if symgraph("load", file)["steps"][0]["error"]}
    yield real == ours, f"of {len(files)} libraries, dyn.load fails on {real}, `load` on {ours}"


@contextmanager
def replaced(path, contents):
    """By renaming, since the file is a hard link into the package cache."""
    path = path.resolve()
    aside = path.rename(path.with_name("aside"))
    try:
        if contents is not None:
            path.write_bytes(contents)
        yield
    finally:
        aside.replace(path)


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
        with replaced(path, contents):
            real, ours = failing(env), said_to_fail(problems(env))
        yield bool(real) and real == ours, f"{fault}: R fails on {real}, the scan on {ours}"


def install(env, source, namespace="", description=""):
    (source / "DESCRIPTION").write_text(DESCRIPTION.format(source.name) + description)
    (source / "NAMESPACE").write_text(namespace)
    command = [env / "bin/R", "CMD", "INSTALL", "--no-test-load", source]
    subprocess.run(command, capture_output=True, check=True)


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
        said, found = really(env, f"library({name})"), problems(env)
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
        rules = [f["rule"] for f in problems(env, "--glibc=2.17") if "torchy" in f["path"]]
        yield rules == ["host-too-old"], "it is too new for glibc 2.17"
        install_user(env, "import(torchy)")
        yield agree("user", None), "a package that NAMESPACE imports is loaded first"
        install_user(env, "")
        yield agree("user", "liblantern.so: cannot open"), "one that only DESCRIPTION lists is not"
    finally:
        for name in ("torchy", "user"):
            shutil.rmtree(env / "lib/R/library" / name, ignore_errors=True)


if __name__ == "__main__":
    parts = {"published": check_published, "broken": check_broken, "shipped": check_shipped}
    sys.exit(run_parts(parts, sys.argv[1:], __doc__))
