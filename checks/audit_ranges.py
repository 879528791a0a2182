"""Compares the tables of `audit --with SPEC` with real imports, release by release."""

import os
import shutil
import sys
import sysconfig
import zipfile
from pathlib import Path

from checks.audit_wheels import import_error, install, make_venv, modules_of
from checks.harness import conda, download_wheel, errors, report_of, run

EXTENSION = """
#include <Python.h>
#include <arrow/api.h>
static PyObject *width(PyObject *, PyObject *) {
    return PyLong_FromLong(arrow::int64()->byte_width());
}
static PyMethodDef methods[] = {{"width", width, METH_NOARGS, 0}, {}};
static PyModuleDef module = {PyModuleDef_HEAD_INIT, "_ext", 0, -1, methods};
PyMODINIT_FUNC PyInit__ext() { return PyModule_Create(&module); }
"""


def compare(report, really):
    """`really` gives the error of a real import with a row's release, or None."""
    rows = report["compatibility"]
    for row in rows:
        error = really(row)
        claim = f"{row['package']} {row['version']}: {row['reason'] or 'loads'}"
        yield row["loads"] is (error is None), f"{claim}. Really: {error or 'imports'}"
    rules = [each["rule"] for each in errors(report)]
    has_both = {row["loads"] for row in rows} == {True, False}
    yield has_both, f"require {report['ranges'][0]['requirement']}; errors: {rules}"


def with_pip(python: Path, modules):
    def really(row):
        install(python, "--no-deps", "--no-cache", f"{row['package']}=={row['version']}")
        return import_error(python, modules)

    return really


def check_qt(folder: Path):
    """The host needs Qt's system libraries, such as libEGL, libxkbcommon and libdbus."""
    wheel = download_wheel(folder / "qt", "PyQt6==6.6.0")
    report = report_of("audit", wheel, "--with", "PyQt6-Qt6>=6.5,<6.8", "--no-cache")
    python = make_venv(folder / "qt/venv", "--no-deps", wheel, "PyQt6-sip")
    wanted = ("Core", "Gui", "Widgets", "Network", "Qml", "Quick", "Sql", "Svg", "Test", "Xml")
    modules = [m for m in modules_of(zipfile.ZipFile(wheel).namelist()) if m.endswith(wanted)]
    yield from compare(report, with_pip(python, modules))
    shutil.rmtree(folder / "qt/venv")


def check_arrow(folder: Path):
    home, short = folder / "arrow", "{}{}".format(*sys.version_info)
    python = make_venv(home, "pyarrow==17.0.0", "numpy<2")
    (arrow,) = home.glob("lib/*/site-packages/pyarrow")
    command = ["g++", "-std=c++17", "-shared", "-fPIC", "-o", home / "ext.so", "-xc++", "-"]
    command += [f"-I{arrow}/include", f"-I{sysconfig.get_path('include')}", f"-L{arrow}"]
    run(*command, "-l:libarrow.so.1700", input=EXTENSION, text=True)
    wheel = home / f"widths-1.0-cp{short}-cp{short}-manylinux_2_34_{os.uname().machine}.whl"
    with zipfile.ZipFile(wheel, "w") as archive:
        archive.write(home / "ext.so", f"widths/_ext{sysconfig.get_config_var('EXT_SUFFIX')}")
        archive.writestr("widths/__init__.py", "import pyarrow\nfrom ._ext import width")
        fields = "Metadata-Version: 2.1\nName: widths\nVersion: 1.0\nRequires-Dist: pyarrow>=15\n"
        archive.writestr("widths-1.0.dist-info/METADATA", fields)
        archive.writestr("widths-1.0.dist-info/WHEEL", "Wheel-Version: 1.0\n")
        archive.writestr("widths-1.0.dist-info/RECORD", "")
    report = report_of("audit", wheel, "--with", "pyarrow>=15,<19", "--no-cache")
    install(python, "--no-deps", wheel)
    yield from compare(report, with_pip(python, ["widths"]))
    shutil.rmtree(home)


def check_cusparse(folder: Path):
    """A wheel of one library, which no import loads."""
    home, name = folder / "cusparse", "nvidia-cusparse-cu12==12.3.1.170"
    python = make_venv(home, "--no-deps", name)
    wheel = download_wheel(home, name)
    report = report_of("audit", wheel, "--with", "nvidia-nvjitlink-cu12", "--no-cache")
    (site,) = home.glob("lib/*/site-packages")
    library = site / "nvidia/cusparse/lib/libcusparse.so.12"
    (site / "opens.py").write_text(f"import ctypes\nctypes.CDLL({str(library)!r})")
    yield from compare(report, with_pip(python, ["opens"]))
    shutil.rmtree(home)


def check_conda_pair(folder: Path):
    """The host must not have ICU 75, or a real import takes that one."""
    prefix, cache = folder / "pair/env", folder / "pair/packages"

    def really(row):
        icu = f"icu={row['version']}={row['build']}"
        conda(prefix, "--no-pyc", "--no-deps", icu, verb="install", CONDA_PKGS_DIRS=cache)
        return import_error(prefix / "bin/python", ["icu"])

    conda(prefix, "--no-pyc", "python=3.11", "pyicu", "icu=75", CONDA_PKGS_DIRS=cache)
    archive = next(cache.rglob("pyicu-*.conda"))
    yield from compare(report_of("audit", archive, "--with", "conda-forge::icu>=73"), really)
    shutil.rmtree(folder / "pair")
