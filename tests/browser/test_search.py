"""Finding a name, and what the view of a symbol or a version then says."""

import re
from pathlib import Path

import pytest

from tests.browser.environments import MISSING, MISSING_AS_SHOWN
from tests.environments import run

pytestmark = pytest.mark.browser

THEIRS = "/home/me/env/lib/python3.12/site-packages"
CXXFILT = "nowhere(Box<Box<int> >, std::basic_ostream<char, std::char_traits<char> >&)"

TYPED = {
    "CANVAS": ["canvas"],
    "base::area": ["base::area(int)"],
    "libd*.so.2": ["libdraw.so.2"],
}
OTHER_NAMES = {
    "libblas.so.3": ["libfast.so.2"],
    "liblapack.so.3": ["libfast.so.2"],  # the second name by which one file needs it
    "libcblas.so.3": ["libfast.so.2"],  # a link that nothing needs
    "libgomp.so.1": ["libgomp-a34b3233.so.1"],
}
PASTED = {
    f"undefined symbol: {MISSING}": [MISSING_AS_SHOWN],
    f"ImportError: {THEIRS}/vision.abi3.so: undefined symbol: {MISSING}\n": [
        MISSING_AS_SHOWN,
        "vision.abi3.so",
    ],
    "undefined symbol: gemm, version BLAS_1.3.15": ["gemm", "BLAS_1.3.15"],
    "gemm@@BLAS_1.3.15": ["gemm", "BLAS_1.3.15"],
    "                 U elsewhere": ["elsewhere"],
    CXXFILT: [MISSING_AS_SHOWN],
    f"undefined reference to `{CXXFILT}'": [MISSING_AS_SHOWN],
    "BLAS_1.3.15": ["BLAS_1.3.15"],
    f"/lib/libblas.so.3: version `BLAS_1.3.15' not found (required by {THEIRS}/solver.abi3.so)": [
        "BLAS_1.3.15",
        "solver.abi3.so",
        "libfast.so.2",
    ],
    # `open` is a symbol of this page too.
    "libgone.so.3: cannot open shared object file: No such file or directory": ["libgone.so.3"],
    "solver 1.11.0": ["solver"],
    "pure-python==4.1": ["pure_python"],
    "canvas      2.0      h6183b62_0    conda-forge": ["canvas"],
    "nothing of the kind": [],
}


@pytest.mark.parametrize("cases", [TYPED, OTHER_NAMES, PASTED], ids=["typed", "alias", "pasted"])
def test_search(show, cases):
    page = show()
    assert {text: page.search(text) for text in cases} == cases


def what_why_says(env, name):
    """Each heading, with the names of the files under it."""
    said = {}
    for line in run("why", name, "-p", env.root, "-v").stdout.split("\n\n")[0].splitlines():
        if re.match("  (provided|needed) by", line):
            files = said[line.strip()] = []
        elif re.match(r"    \S", line):
            files.append(Path(line.split()[0]).name)
    return said


def what_the_page_says(page):
    return {
        title[0].lower() + title[1:].removesuffix(" that was checked"): [
            r[0].split()[0] for r in rows
        ]
        for title, rows in page.tables().items()
    }


@pytest.mark.parametrize("options", [[], ["--focus=vision"]], ids=["whole", "focus"])
def test_a_symbol_shows_what_why_says(show, env, options):
    expected = {
        MISSING_AS_SHOWN: {
            "provided by no file": [],
            "needed by 1 file: not found": ["vision.abi3.so"],
        },
        "elsewhere": {
            "provided by 2 files": ["libone.so", "libtwo.so"],
            "needed by 1 file: not found": ["vision.abi3.so"],
        },
        "draw": {
            "provided by 1 file": ["libdraw.so.2"],
            "needed by 1 file: bound to lib/libdraw.so.2": ["viewer.abi3.so"],
            "needed by 1 file: the load fails for another reason": ["vision.abi3.so"],
        },
    }
    page = show(*options)
    for name, answer in expected.items():
        page.find(name)
        assert what_the_page_says(page) == answer == what_why_says(env, name)


def test_a_version_shows_what_why_says(show, env):
    page = show()
    page.find("BLAS_1.3.15")
    answer = {"provided by 1 file": ["libfast.so.2"], "needed by 1 file": ["solver.abi3.so"]}
    assert what_the_page_says(page) == answer == what_why_says(env, "BLAS_1.3.15")
