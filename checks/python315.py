"""Checks Python 3.15's suffixes, entry points and lazy imports, and PYTHONHOME, on the real thing.

    python -m checks.python315 FOLDER [modules] [lazy] [home]

Needs micromamba and a C compiler.
"""

import os
import shutil
import subprocess
import sys

from checks.foreign import errors
from checks.parts import run_parts
from symgraph.analysis.opening import open_world
from symgraph.analysis.steps import Step
from symgraph.model.options import Options
from tests.runtime.python.test_lazy_imports import CASES, OTHERS

_MODULE = """#include <Python.h>
PyABIInfo_VAR(abi);
static PySlot slots[] = {PySlot_STATIC_DATA(Py_mod_abi, &abi), PySlot_END};
PyMODEXPORT_FUNC PyModExport_%s(void) { return slots; }
"""
_BROKEN = "int gone(void); int uses(void) { return gone(); }"


def python(folder):
    prefix = folder / "py315"
    if not prefix.exists():
        create = ["micromamba", "create", "-qy", "-c", "conda-forge", "-p", prefix, "python=3.15"]
        subprocess.run(create, check=True)
    shutil.rmtree(folder / "site", ignore_errors=True)
    (folder / "site/pkg").mkdir(parents=True)
    return prefix, folder / "site"


def really(prefix, code, **variables):
    command = [prefix / "bin/python", "-B", "-c", code]
    return subprocess.run(command, env=variables, capture_output=True, text=True)


def modelled(prefix, module, site):
    options = Options(prefix=str(prefix), variables={"PYTHONPATH": str(site)}, jobs=0)
    with open_world([], options, imports=True) as world:
        return world.start.then(Step(module, is_module=True)).result


def compile_module(prefix, path, more=""):
    command = ["cc", "-shared", "-fPIC", f"-I{prefix}/include/python3.15", "-xc", "-", "-o", path]
    source = _MODULE % path.name.partition(".")[0] + more
    subprocess.run(command, input=source, text=True, check=True)


def check_modules(folder):
    prefix, site = python(folder)
    code = "from importlib.machinery import EXTENSION_SUFFIXES as s; print(*s)"
    suffixes = really(prefix, code).stdout.split()
    with open_world([], Options(prefix=str(prefix), variables={}), imports=True) as world:
        yield [*world.environment.python.extension_suffixes] == suffixes, f"suffixes: {suffixes}"
    for number, suffix in enumerate(suffixes):
        compile_module(prefix, site / f"sound{number}{suffix}")
        compile_module(prefix, site / f"broken{number}{suffix}", _BROKEN)
    modules = [path.name.partition(".")[0] for path in site.glob("*.so")]
    fail = {m for m in modules if really(prefix, f"import {m}", PYTHONPATH=site).returncode}
    found = errors("scan", site, "--prefix", prefix, "--clean-env")
    paths = (each["path"] for finding in found for each in (finding, *finding["related"]))
    named = {os.path.basename(path).partition(".")[0] for path in paths} & {*modules}
    is_right = named == fail and len(fail) == len(suffixes)
    yield (
        is_right,
        f"of {len(modules)} PyModExport_ modules, a scan names the {len(fail)} that fail",
    )
    yield not any(modelled(prefix, m, site).any_error for m in {*modules} - fail), "the rest import"


def check_lazy(folder):
    prefix, site = python(folder)
    for name in "ab":
        compile_module(prefix, site / f"pkg/{name}.abi3t.so")
    for name, source in OTHERS.items():
        (site / name).write_text(source)
    code = "import pkg, sys; print(''.join(n for n in 'ab' if 'pkg.' + n in sys.modules))"
    for source, expected in CASES.items():
        (site / "pkg/__init__.py").write_text(source)
        done = really(prefix, code, PYTHONPATH=site)
        yield done.stdout == f"{expected}\n", f"{source!r} loads {expected!r} {done.stderr[-200:]}"


def check_home(folder):
    prefix, site = python(folder)
    for home in (site, prefix):
        fails = really(prefix, "pass", PYTHONHOME=home).returncode != 0
        found = errors("scan", prefix, "--clean-env", "-e", f"PYTHONHOME={home}")
        named = [finding for finding in found if "PYTHONHOME" in finding["message"]]
        yield len(named) == len(found) == fails, f"PYTHONHOME={home.name}: {len(found)} errors"


if __name__ == "__main__":
    parts = {"modules": check_modules, "lazy": check_lazy, "home": check_home}
    sys.exit(run_parts(parts, sys.argv[1:], __doc__))
