"""Checks Python 3.15's modules and lazy imports, PYTHONHOME and PyPy's suffix on the real thing.

    python -m checks.python315 FOLDER [modules] [lazy] [home] [pypy]

Needs micromamba and a C compiler.
"""

import os
import shutil

from checks.harness import conda, errors, report_of, run, run_parts, setenv, try_run
from symgraph.model.options import Options
from symgraph.simulate.opening import open_world
from tests.python.test_lazy_imports import CASES, OTHERS

_MODULE = """#include <Python.h>
PyABIInfo_VAR(abi);
static PySlot slots[] = {PySlot_STATIC_DATA(Py_mod_abi, &abi), PySlot_END};
PyMODEXPORT_FUNC PyModExport_%s(void) { return slots; }
"""
_PYPY_MODULE = """#include <Python.h>
static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "m"};
PyMODINIT_FUNC PyInit_%s(void) { return PyModule_Create(&definition); }
"""
_BROKEN = "int gone(void); int uses(void) { return gone(); }"


def python(folder, name="py315", spec="python=3.15"):
    prefix = folder / name
    if not prefix.exists():
        conda(prefix, spec)
    shutil.rmtree(folder / "site", ignore_errors=True)
    (folder / "site/pkg").mkdir(parents=True)
    return prefix, folder / "site"


def really(prefix, code, **variables):
    return try_run(prefix / "bin/python", "-B", "-c", code, env=variables)


def predicted_error(prefix, module, site):
    options = ("--prefix", prefix, "--clean-env", *setenv({"PYTHONPATH": site}))
    return report_of("load", module, *options)["steps"][0]["error"]


def compile_module(prefix, path, more="", template=_MODULE, headers="python3.15"):
    command = ["cc", "-shared", "-fPIC", f"-I{prefix}/include/{headers}", "-xc", "-", "-o", path]
    source = template % path.name.partition(".")[0] + more
    run(*command, input=source, text=True)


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
    found = errors(report_of("scan", site, "--prefix", prefix, "--clean-env"))
    paths = (each["path"] for finding in found for each in (finding, *finding["related"]))
    named = {os.path.basename(path).partition(".")[0] for path in paths} & {*modules}
    is_right = named == fail and len(fail) == len(suffixes)
    yield (
        is_right,
        f"of {len(modules)} PyModExport_ modules, a scan names the {len(fail)} that fail",
    )
    yield not any(predicted_error(prefix, m, site) for m in {*modules} - fail), "the rest import"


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
        found = errors(report_of("scan", prefix, "--clean-env", "-e", f"PYTHONHOME={home}"))
        named = [finding for finding in found if "PYTHONHOME" in finding["message"]]
        yield len(named) == len(found) == fails, f"PYTHONHOME={home.name}: {len(found)} errors"


def check_pypy(folder):
    prefix, site = python(folder, "pypy", "pypy3.9")
    code = "from importlib.machinery import EXTENSION_SUFFIXES as s; print(*s)"
    (own,) = really(prefix, code).stdout.split()
    files = (f"own{own}", f"broken{own}", "plain.so", "stable.abi3.so", "other.cpython-39.so")
    for file in files:
        module = file.partition(".")[0]
        compile_module(prefix, site / file, _BROKEN * (module == "broken"), _PYPY_MODULE, "pypy3.9")
        real = really(prefix, f"import {module}", PYTHONPATH=site).stderr.splitlines()
        error = predicted_error(prefix, module, site)
        agrees = real[-1].endswith(error) if real and error else not real and not error
        yield agrees, f"PyPy and {file}: {error or 'imports'}"


if __name__ == "__main__":
    run_parts(__doc__, modules=check_modules, lazy=check_lazy, home=check_home, pypy=check_pypy)
