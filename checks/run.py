"""Checks `symgraph run` on real programs, broken and working.

It must name the cause in a broken environment, and be quiet in a working one. The simulated loader
must agree with the trace in both, and tracing must cost little.

    python -m checks.run FOLDER [broken] [plugin] [working] [speed]

FOLDER/cases holds the environments of checks.cases, and FOLDER/field those of checks.field. A case
is started by the `repro.sh` in its folder if there is one. Some are skipped without it.
"""

import compileall
import json
import os
import resource
import shlex
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

from checks.case_recipes import CASES, build
from checks.field.build import build as build_field
from checks.harness import CHECKOUT, SYMGRAPH, headline, problems, run_parts, with_details
from tests.toolchain import library, program

ROUNDS = 7
MOST_SLOWDOWN = 1.25

CDLL = "import ctypes, sys; load = lambda name: ctypes.CDLL(sys.prefix + '/lib/' + name)"
# For each case: Python code that fails there, or None for its script, and the words of the cause.
BROKEN = {
    "conda_libstdcxx_mesa": (None, "libstdc++.so.6", "GLIBCXX_3.4.30"),
    "cxx11_dual_abi": ("import torchtext", "libtorchtext.so", "CXX11_ABI=0"),
    "dgl_graphbolt": ("import dgl", "libgraphbolt_pytorch", "2.2.1"),
    "glibcxx_import_order": (
        "import PyQt6.QtCore, scipy.optimize",
        "PyQt6",
        "libstdc++.so.6",
        "`import scipy.optimize, PyQt6.QtCore`",
    ),
    "h5py_netcdf4_order": (
        "import h5py, netCDF4; netCDF4.Dataset('t.nc')",
        "h5py",
        "netCDF4",
        "libhdf5_hl",
    ),
    "libc10_needs_torch_first": ("import ph_cpu", "libc10.so", "`import torch`"),
    "libpython_conda": ("import roadrunner", "libpython3.10.so.1.0", "off-search-path"),
    "libtinfo_ldpath": (
        "import os, sys; os.execve('/bin/bash', ['/bin/bash', '-c', 'true'], "
        "os.environ | {'LD_LIBRARY_PATH': sys.prefix + '/lib'})",
        "libtinfo.so.6",
        "LD_LIBRARY_PATH",
    ),
    "llvm15_llvm19": (
        f"{CDLL}; load('libLLVM.so.19.1'); import numba; numba.njit(lambda a: a * 2)(1)",
        "libLLVM-15",
        "libLLVM.so.19",
        "UNIQUE",
    ),
    "mkl_ijit": (None, "iJIT_NotifyEvent", "mkl 2024"),
    "mmcv_no_ext": ("import mmcv.ops", "mmcv._ext", "never-built"),
    "nccl_cu12_over_cu13": ("import torch", "ncclCommResume", "overwritten-file"),
    "numpy2_abi": ("import pandas", "pandas", "numpy 2", "api-mismatch"),
    "onnxruntime_cuda_major": (None, "onnxruntime-gpu", ".so.11", ".so.12"),
    "opencv_clobber": ("import cv2; cv2.destroyAllWindows()", "opencv-python-headless overwrote"),
    "pillow_libtiff_soname": ("from PIL import Image", "libtiff.so.5", "libtiff 4.5"),
    "pyqt6_qt_skew": ("from PyQt6 import QtCore", "libQt6Core.so.6", "PyQt6-Qt6"),
    "python_abi_tag": ("import pydantic_core", "_pydantic_core.cpython-311", "Python 3.12"),
    "pyzbar_find_library": ("from pyzbar import pyzbar", "zbar", "host-install"),
    "qt_xcb_plugin": (None, "libxcb-icccm.so.4", "libqxcb.so"),
    "r_stringi_icu": (None, "stringi", "libicui18n.so.69", "icu 70"),
    "stale_rpath_skew": ("import torch, ph_cpu", "maybe_wrap_dim_slow", "pip-build-env"),
    "static_tls_jemalloc": (f"{CDLL}; load('libjemalloc.so.2')", "libjemalloc", "static-tls"),
    "symlink_as_text": ("import ctypes", "libffi.so.8", "file too short"),
    "tf_triton_llvm_global": ("import tensorflow, triton", "libtriton.so", "RTLD_GLOBAL"),
    "torch_open3d_global": ("import torch, open3d", "open3d", "torch", "RTLD_GLOBAL"),
    "torch_scatter_skew": ("import torch_scatter", "_version_cpu.so", "another torch"),
    "torchaudio_unpinned": ("import torchaudio", "_torchaudio.abi3.so", "another torch"),
    "torchvision_nms": ("import torchvision", "torchvision", "is a build for CUDA", "+cpu"),
    "torchvision_skew": ("import torchvision", "_C.so", "requires pytorch"),
    "truncated_so": ("import numpy", "libopenblas64_", "cut short"),
    "two_aten_global": (None, "libc10.so.1.13", "torch/lib/libc10.so", "RTLD_GLOBAL"),
    "two_openmp": (
        f"{CDLL}; [load(name).omp_get_max_threads() for name in ('libomp.so', 'libiomp5.so')]",
        "intel-openmp overwrote",
    ),
    "user_site_shadow": (None, "pyarrow", "hidden-copy"),
    "wrong_arch": ("import bcrypt", "_bcrypt.abi3.so", "aarch64"),
    "xmlsec_uwsgi": (None, "uwsgi", "libxml2"),
}

# Each prints something, and writes the file `result`.
WORKING = {
    "cases/healthy_conda": """
import multiprocessing, torch, torchvision, scipy.linalg, pandas, pyarrow.parquet, h5py
import sklearn.cluster, matplotlib.pyplot as plt
from osgeo import gdal, osr
print(torchvision.ops.nms(torch.tensor([[0., 0, 1, 1]]), torch.ones(1), 0.5))
print(scipy.linalg.det([[2, 0], [0, 3]]), gdal.GetDriverCount(), osr.SpatialReference())
print(sklearn.cluster.KMeans(2, random_state=0).fit([[0], [1], [9]]).labels_)
pandas.DataFrame({"a": [1, 2]}).to_parquet("result")
h5py.File("h5", "w", driver="core", backing_store=False)["a"] = [1]
plt.plot([1, 2]); plt.savefig("plot.png")
with multiprocessing.get_context("fork").Pool(2) as pool: print(pool.map(abs, [-1, -2]))
""",
    "cases/healthy_cuda": """
import torch, torchvision, PIL.Image
print(torch.cuda.is_available(), torch.nn.functional.conv2d(*[torch.ones(1, 1, 3, 3)] * 2))
print(torchvision.ops.nms(torch.tensor([[0., 0, 1, 1]]), torch.ones(1), 0.5))
PIL.Image.new("RGB", (4, 4)).save("result", "PNG")
""",
    "field/learning": """
import numpy, tensorflow, jax, onnxruntime, xgboost, lightgbm, faiss, sentencepiece, tokenizers
x = numpy.eye(4, dtype="float32")
print(tensorflow.reduce_sum(x), jax.numpy.sum(x), onnxruntime.get_available_providers())
index = faiss.IndexFlatL2(4); index.add(x); faiss.write_index(index, "result")
print(xgboost.XGBRegressor(n_estimators=2).fit(x, numpy.arange(4)).predict(x))
""",
    "field/media": """
import av, cv2, numpy, pygame, soundfile, skimage.filters, pedalboard, pymupdf
from PyQt6.QtWidgets import QApplication
print(QApplication(["a", "-platform", "offscreen"]).platformName(), av.Codec("h264").name)
print(cv2.blur(numpy.eye(3), (3, 3)).sum(), skimage.filters.sobel(numpy.eye(3)).sum())
soundfile.write("result", numpy.zeros(9), 8000, format="WAV")
""",
    "field/statistics": """
import subprocess, sys
code = "library(dplyr); library(xml2); library(Matrix); library(igraph); library(stringi)\\n"
code += "print(stri_length('abc')); data.table::fwrite(list(a = 1:3), 'result')"
subprocess.run([sys.prefix + "/bin/Rscript", "-e", code], check=True)
""",
    "field/toolchain": """
import subprocess, sys, llvmlite.binding, psycopg2
open("a.cc", "w").write("int main() { return 0; }")
for words in ("g++ a.cc -o result", "clang -c a.cc", "cmake --version", "git --version"):
    subprocess.run(f"{sys.prefix}/bin/{words}", shell=True, check=True)
""",
}

OPENER = r"""
#include <dlfcn.h>
#include <stdio.h>
int main(int count, char **words) {
  char name[4096];
  sprintf(name, "%s/lib%s_%d.so", words[1], words[2], count);
  return !dlopen(name, RTLD_NOW);
}
"""


def traced(command, folder):
    """The ended command, and its report."""
    with tempfile.TemporaryDirectory() as scratch:
        report = Path(scratch, "report.json")
        ended = finished([*SYMGRAPH, "run", "-o", report, "--", *command], folder)
        if not report.exists():
            sys.exit(ended.stderr.decode())
        return ended, json.loads(report.read_text())


def finished(command, folder):
    return subprocess.run(command, cwd=folder, stdin=subprocess.DEVNULL, capture_output=True)


def agreement(name, report):
    loads = sum(len(process["loaded"]) for process in report["processes"])
    skipped = [each["reason"] for each in report["unchecked"] if "replay" in each["reason"]]
    wrong = [*report["disagreements"], *skipped, *filter(None, [report["untraced"]])]
    claim = f"{name}: the replay agrees on {loads:,} loads in {len(report['processes'])} processes"
    return not wrong, with_details(claim, wrong)


def cause(name, report, words):
    first = problems(report)[:2]
    is_named = any(all(word in json.dumps(each) for word in words) for each in first)
    return is_named, with_details(f"{name}: the cause", map(headline, first))


def broken(folder):
    for name, (code, *words) in BROKEN.items():
        case = folder / "cases" / name
        if (case / "repro.sh").exists():
            command = [case / "repro.sh"]
        elif code and name in CASES:
            command = [build(folder / "cases", name) / "env/bin/python", "-c", code]
        else:
            print("skip ", name, "has no repro.sh")
            continue
        report = traced(command, case)[1]
        yield cause(name, report, words)
        yield agreement(name, report)


def plugin(_):
    with tempfile.TemporaryDirectory() as scratch:
        top = Path(scratch)
        library(top / "plugins/libcodec_3.so", needs=[library(top / "libgone.so")])
        (top / "libgone.so").unlink()
        report = traced([program(top / "player", OPENER, "-ldl"), "plugins", "codec"], top)[1]
    yield cause("a plugin with a computed name", report, ("libcodec_3.so", "libgone.so", "error"))
    yield agreement("that program", report)


def working(folder):
    for name, code in WORKING.items():
        kind, leaf = name.split("/")
        home = folder / kind
        env = home / leaf / "env"
        if not env.exists():
            (build if kind == "cases" else build_field)(home, leaf)
        command = [env / "bin/python", "-B", "-c", code]
        with tempfile.TemporaryDirectory() as one, tempfile.TemporaryDirectory() as other:
            plain, (ended, report) = finished(command, one), traced(command, other)
            files = [{p.name: p.read_bytes() for p in Path(f).iterdir()} for f in (one, other)]
        if plain.returncode:
            sys.exit(plain.stderr.decode())
        found = problems(report)
        is_quiet = all(each["severity"] == "warning" for each in found)
        yield is_quiet, with_details(f"{leaf}: no error", map(headline, found))
        # Some libraries log the time and the process.
        logs = [each.stderr.translate(None, b"0123456789 ") for each in (plain, ended)]
        is_same = ended.returncode == 0 and ended.stdout == plain.stdout
        is_same &= logs[0] == logs[1] and files[0] == files[1]
        yield is_same and "result" in files[0], f"{leaf}: the same status, output and files"
        yield agreement(leaf, report)


def timed(command):
    """Seconds of wall time and of CPU."""
    before, start = resource.getrusage(resource.RUSAGE_CHILDREN), time.time()
    subprocess.run(command, check=True, capture_output=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.time() - start, sum(after[:2]) - sum(before[:2])


def timed_in_two(wrapper, command):
    """The costs until the command has ended, and from then on.

    A shell around the command notes the moment, and the CPU time of the processes above it.
    """
    with tempfile.NamedTemporaryFile("r") as note:
        above = (
            "k=$PPID; p=$(cut -d' ' -f4 /proc/$k/stat); "
            "cat /proc/$k/task/*/schedstat /proc/$p/schedstat | cut -d' ' -f1 | xargs"
        )
        script = f"{shlex.join(map(str, command))}; (date +%s.%N; {above}) > {note.name}"
        script += f"; times >> {note.name}"
        start = time.time()
        wall, cpu = timed([*wrapper, "sh", "-c", script])
        moment, nanoseconds, *times = note.read().splitlines()
    spans = (each.rstrip("s").split("m") for line in times for each in line.split())
    used = sum(60 * int(minutes) + float(seconds) for minutes, seconds in spans)
    used += sum(map(int, nanoseconds.split())) / 1e9 if wrapper else 0
    return (float(moment) - start, used), (start + wall - float(moment), cpu - used)


def speed(folder):
    compileall.compile_dir(CHECKOUT / "symgraph", quiet=1)
    for name in ("healthy_conda", "healthy_cuda"):
        env = build(folder / "cases", name) / "env"
        with tempfile.TemporaryDirectory() as bytecode:
            # A real environment has its bytecode, and one of these was installed without.
            python = [env / "bin/python", "-E", "-X", f"pycache_prefix={bytecode}"]
            command = [*python, "-c", "import torch"]
            rounds = [
                (
                    timed_in_two([], command)[0],
                    *timed_in_two([*SYMGRAPH, "run", "--"], command),
                    timed([*SYMGRAPH, "scan", env, "--fail-on=never"]),
                )
                for _ in range(1 + ROUNDS)
            ][1:]
        print(f"{name}: load average {os.getloadavg()[0]:.1f}")
        for column, clock in enumerate(("wall", "CPU")):
            alone, under, report, scan = (
                median(cost[column] for cost in costs) for costs in zip(*rounds, strict=True)
            )
            ratio = median(each[1][column] / each[0][column] for each in rounds)
            claim = (
                f"{clock}: `import torch` {alone:.2f} s, under run {under:.2f} s, ratio {ratio:.2f}"
            )
            yield ratio <= MOST_SLOWDOWN, claim
            yield report < scan, f"{clock}: the report {report:.2f} s, a cached scan {scan:.2f} s"


if __name__ == "__main__":
    run_parts(__doc__, broken=broken, plugin=plugin, working=working, speed=speed)
