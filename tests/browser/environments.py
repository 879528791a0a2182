"""The environments whose pages the browser tests read."""

import shutil
from types import SimpleNamespace

from tests.conflicts import captured_library, make_environment
from tests.environments import Prefix
from tests.foreign_toolchain import calls, defines
from tests.graphs import layered
from tests.toolchain import library

MISSING = "_Z7nowhere3BoxIS_IiEERSo"
MISSING_AS_SHOWN = "nowhere(Box<Box<int>>, std::ostream&)"
PARTS = [f"libpart{number}.so" for number in range(16)]


def crowded(folder):
    """`layered`, and what a real environment has besides."""
    env = layered(folder)
    env.pip("pure_python", "4.1", env.module("pure_python.py"))

    # vision needs a symbol that nothing has, and one that only libraries out of its reach have.
    source = calls(MISSING, "elsewhere", "draw")
    env.pip("vision", "0.11", env.extension("vision", source, needs=[env.lib / "libdraw.so.2"]))
    for name in ("libone.so", "libtwo.so"):
        library(env.lib / name, defines("elsewhere"))

    # One file stands in for three libraries, and a wheel has renamed another.
    source, versions = defines("gemm"), "BLAS_1.3.15 { global: gemm; };"
    blas = library(env.lib / "libfast.so.2", source, versions=versions)
    names = ("libblas.so.3", "liblapack.so.3", "libcblas.so.3")
    stubs = [library(folder / name, source, versions=versions) for name in names[:2]]
    for name in names:
        (env.lib / name).symlink_to(blas.name)
    omp = library(env.lib / "libgomp-a34b3233.so.1")
    source = calls("gemm", "open")
    env.pip("solver", "1.11.0", env.extension("solver", source, needs=[*stubs, omp]))

    part = library(folder / "part.so", soname="", needs=[env.lib / "libbase.so.1"])
    for name in PARTS:
        shutil.copy(part, env.lib / name)
    library(env.lib / "libwide.so", "", f"-L{env.lib}", *(f"-l:{name}" for name in PARTS), "-lm")
    return env


def sound(folder):
    env = Prefix(folder / "env")
    env.pip("viewer", "1.0", env.extension("viewer", calls("getpid")))
    return env


def rivals(folder):
    """Each of two packages bundles a libcore, and breaks the other if it is imported first."""
    env = Prefix(folder / "env")
    for name in ("pyqt", "pyside"):
        versions = f"{name.upper()}_6 {{ global: {name}_only; }};"
        source = defines(f"{name}_only")
        core = library(env.site / f"{name}.libs/libcore.so.6", source, versions=versions)
        source = calls(f"{name}_only")
        module = env.extension(name, source, needs=[core], runpath=f"$ORIGIN/{name}.libs")
        env.pip(name, "6.0", module, core)
    return env


def split(folder):
    captured_library(make_environment(folder / "env"))
    return SimpleNamespace(root=folder / "env")
