"""Checks an R package shaped like R's torch against conda-forge's real R.

    python -m checks.r_package FOLDER

Its R code loads deps/liblantern.so, which needs the libc10.so beside it.
"""

import shutil
import subprocess
import sys
from pathlib import Path

from checks.case_recipes import Case
from checks.cases import problems
from tests.toolchain import library

DESCRIPTION = "Package: torchy\nVersion: 0.1\nTitle: T\nDescription: T.\nLicense: MIT\n"
ON_LOAD = """.onLoad <- function(libname, pkgname) {
  dyn.load(file.path(libname, pkgname, "deps", "liblantern.so"))
}
"""
LANTERN = "long getrandom(); int c10(void); long seed(void) { return getrandom() + c10(); }"
NOT_FOUND = "libc10.so: cannot open shared object file"


def install(case, runpath):
    """Install the package, and return what R says when it is loaded."""
    source = case.folder / "torchy"
    shutil.rmtree(source, ignore_errors=True)
    c10 = library(source / "inst/deps/libc10.so", "int c10(void) { return 0; }")
    library(source / "inst/deps/liblantern.so", LANTERN, needs=[c10], runpath=runpath)
    (source / "R").mkdir()
    (source / "R/load.R").write_text(ON_LOAD)
    (source / "DESCRIPTION").write_text(DESCRIPTION)
    (source / "NAMESPACE").touch()
    case.run(case.env / "bin/R", "CMD", "INSTALL", "--no-test-load", source, capture_output=True)
    command = [case.env / "bin/Rscript", "-e", "library(torchy)"]
    return subprocess.run(command, capture_output=True, text=True).stderr


def main(folder):
    case = Case(Path(folder).resolve(), fixed=False)
    if not case.env.exists():
        case.folder.mkdir(parents=True, exist_ok=True)
        case.conda("r-base")

    def about_it(command):
        return [found for found in problems(command, case.folder) if "torchy" in found["path"]]

    said = install(case, runpath="/nowhere")
    errors = [f["loader_message"] for f in about_it("scan {env}") if f["severity"] == "error"]
    verdicts = {
        "R and the scan both miss libc10.so": NOT_FOUND in said and NOT_FOUND in str(errors)
    }
    said = install(case, runpath="$ORIGIN")
    verdicts["both are quiet once it is sound"] = not said and not about_it("scan {env}")
    rules = [found["rule"] for found in about_it("scan {env} --glibc 2.17")]
    verdicts["it is too new for glibc 2.17"] = rules == ["host-too-old"]
    for claim, holds in verdicts.items():
        print("ok  " if holds else "FAIL", claim)
    return int(not all(verdicts.values()))


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
