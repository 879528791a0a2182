"""Checks that a scan names the true cause in real broken environments, and spares sound ones.

    python -m checks.cases FOLDER [NAME]...

Each environment is FOLDER/NAME/env, and its repaired twin FOLDER/NAME-fixed/env. Those that are
not there yet are built from published packages.
"""

import json
import shlex
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from checks.case_recipes import RECIPES, build

MOST_WARNINGS = 5


@dataclass(frozen=True)
class Expect:
    case: str
    rule: str
    words: tuple[str, ...]
    """What the finding must mention: the culprit and the cause."""
    command: str = "scan {env}"
    severity: str | None = None
    has_twin: bool = True
    never: tuple[str, ...] = ()


ATEN = "-p {env} -e LD_LIBRARY_PATH={case}/caffe2/usr/lib/x86_64-linux-gnu"
FOUND = [
    Expect("cxx11_dual_abi", "undefined-symbol", ("libtorchtext.so", "CXX11_ABI=0", "15 symbols")),
    Expect(
        "execstack_glibc241", "executable-stack", ("libctranslate2",), "scan {env} --glibc 2.41"
    ),
    Expect(
        "glibc_too_old",
        "host-too-old",
        ("libtorch_cpu.so", "@GLIBC_2.2"),
        "scan {env} --sysroot {case}/root",
    ),
    Expect(
        "glibc_too_old",
        "host-too-old",
        ("libtorch_cpu.so", "@GLIBC_2.2"),
        "scan {env} --glibc 2.17",
        has_twin=False,
    ),
    Expect(
        "glibcxx_import_order", "shadowed-library", ("PyQt6", "CXXABI_1.3.15"), never=("PyQt5",)
    ),
    Expect(
        "glibcxx_import_order",
        "shadowed-library",
        ("PyQt6",),
        "load -p {env} PyQt6.QtCore scipy.optimize",
        "error",
    ),
    Expect("libc10_needs_torch_first", "needs-preload", ("ph_cpu", "libc10.so", "import torch")),
    Expect(
        "libtinfo_ldpath",
        "shadowed-library",
        ("libtinfo.so.6", "LD_LIBRARY_PATH"),
        "scan /bin/bash -e LD_LIBRARY_PATH={env}/lib",
    ),
    Expect(
        "llvm15_llvm19",
        "duplicate-provider",
        ("libLLVM-15", "libLLVM.so.19", "UNIQUE"),
        "load {env}/lib/libLLVM.so.19.1 numba",
    ),
    Expect("opencv_clobber", "clobbered-file", ("cv2.abi3.so", "opencv-python-headless overwrote")),
    Expect(
        "pyqt6_qt_skew",
        "undefined-symbol",
        ("QtCore.abi3.so", "libQt6Core.so.6", "another version"),
        severity="error",
    ),
    Expect(
        "libpython_conda",
        "missing-library",
        ("libpython3.10.so.1.0", "off-search-path", "export LD_LIBRARY_PATH="),
        severity="error",
    ),
    Expect(
        "opencv_libgl_slim",
        "missing-library",
        ("libGL.so.1", "libgl1 libglib2.0-0"),
        "scan {env} --sysroot {case}/root",
        "error",
    ),
    Expect(
        "opencv_uninstalled_twin",
        "missing-library",
        ("cv2.abi3.so", "--force-reinstall", "opencv-python-headless==4.10.0.84"),
        severity="error",
    ),
    Expect(
        "pillow_libtiff_soname",
        "missing-library",
        ("libtiff.so.5", "import PIL.Image", "libtiff >=4.4.0"),
        severity="error",
    ),
    Expect(
        "pyzbar_find_library",
        "missing-library",
        ("zbar_library.py", "libzbar0"),
        "scan {env} -e LD_LIBRARY_PATH={case}/root/usr/lib/x86_64-linux-gnu",
        "error",
    ),
    Expect(
        "r_stringi_icu",
        "missing-library",
        ("libicui18n.so.69", "stale-build", "install.packages"),
        "scan {env} -e HOME={case}/home",
        "error",
    ),
    Expect(
        "user_site_shadow",
        "missing-library",
        ("libarrow_python.so.1900", "hides pyarrow 19.0.1", "uninstall -y pyarrow"),
        "scan {env} -e HOME={case}/home",
        "error",
    ),
    Expect("python_abi_tag", "unloadable-file", ("_pydantic_core.cpython-311", "Python 3.12")),
    Expect(
        "stale_rpath_skew", "undefined-symbol", ("ph_cpu", "maybe_wrap_dim_slow", "pip-build-env")
    ),
    Expect(
        "static_tls_jemalloc",
        "static-tls",
        ("libjemalloc.so.2",),
        "load {env}/lib/libjemalloc.so.2",
        has_twin=False,
    ),
    Expect("symlink_as_text", "unloadable-file", ("libffi.so.8", "file too short")),
    Expect(
        "tf_triton_llvm_global",
        "duplicate-provider",
        ("libtriton.so", "libtensorflow_framework", "pywrap_dlopen_global_flags.py"),
        severity="warning",
    ),
    Expect(
        "tf_triton_llvm_global",
        "duplicate-provider",
        ("libtriton.so",),
        "load -p {env} tensorflow triton",
        "error",
    ),
    Expect(
        "torchvision_skew", "undefined-symbol", ("_C.so", "needs 5 symbols", "requires pytorch")
    ),
    Expect("torchaudio_unpinned", "undefined-symbol", ("_torchaudio.abi3.so", "another torch")),
    Expect("truncated_so", "unloadable-file", ("libopenblas64_", "cut short")),
    Expect(
        "two_aten_global",
        "duplicate-provider",
        ("libc10.so.1.13", "torch/lib/libc10.so", "extension_loader.py:3"),
        f"scan {ATEN}",
        "warning",
    ),
    Expect(
        "two_aten_global",
        "duplicate-provider",
        ("c10::",),
        f"load {ATEN} extension_loader torch",
        "error",
    ),
    Expect("two_openmp", "clobbered-file", ("libiomp5.so", "intel-openmp overwrote")),
    Expect(
        "two_openmp",
        "duplicate-runtime",
        ("libiomp5.so", "libomp.so"),
        "load {env}/lib/libomp.so {env}/lib/libiomp5.so",
    ),
    Expect("numpy2_abi", "api-mismatch", ("pandas", "NumPy 1", "numpy<2"), severity="error"),
    Expect(
        "numpy_too_old", "api-mismatch", ("onnxruntime", "NumPy 1.20 or later"), severity="error"
    ),
    Expect(
        "h5py_netcdf4_order",
        "shadowed-library",
        ("libhdf5_hl", "h5py", "netCDF4"),
        never=("reorder-imports",),
    ),
    Expect(
        "torchvision_nms",
        "missing-library",
        ("libc10_cuda.so", "is a build for CUDA"),
        severity="error",
    ),
    Expect("onnxruntime_cuda_major", "missing-library", ("built for CUDA 11", "has CUDA 12")),
    Expect("ctranslate2_cudnn", "missing-library", ("libcudnn_", "libcudnn.so.9")),
    Expect(
        "qt_xcb_plugin",
        "missing-library",
        ("libxcb-icccm.so.4", "Opening a window"),
        "scan {env} -e LD_LIBRARY_PATH={case}/host/usr/lib/x86_64-linux-gnu",
    ),
    Expect("conda_libstdcxx_mesa", "missing-version", ("GLIBCXX_3.4.30", "OpenGL", "libstdcxx")),
    Expect(
        "torch_open3d_global",
        "duplicate-provider",
        ("std::regex", "import open3d, torch"),
        has_twin=False,
    ),
    Expect("xmlsec_uwsgi", "duplicate-provider", ("libxml2", "bin/uwsgi")),
    Expect(
        "xmlsec_uwsgi",
        "duplicate-provider",
        ("libxml2", "bin/uwsgi"),
        "load -p {env} --exe {env}/bin/uwsgi xmlsec",
    ),
    Expect("wrong_arch", "unloadable-file", ("_bcrypt.abi3.so", "aarch64")),
]
# Each: the case, the command, and what its warnings must mention.
SOUND = [
    ("healthy_conda", "scan {env}", ("pyarrow/_flight", "pyarrow/gandiva")),
    ("healthy_cuda", "scan {env}", ()),
    ("not_a_loader_bug", "scan {env}", ()),
    ("glibcxx_import_order", "load -p {env} scipy.optimize PyQt6.QtCore", ()),
    ("glibcxx_import_order", "load -p {env} PyQt5.QtCore scipy.optimize", ()),
    ("torch_open3d_global", "load -p {env} open3d torch", ()),
    ("tf_triton_llvm_global", "load -p {env} triton tensorflow", ()),
    ("two_aten_global", f"load {ATEN} torch extension_loader", ()),
]


def problems(command, case):
    arguments = [word.format(case=case, env=case / "env") for word in shlex.split(command)]
    run = [sys.executable, "-m", "symgraph", *arguments, "--clean-env", "--format=json"]
    result = subprocess.run(run, stdout=subprocess.PIPE, check=False)
    return [f for f in json.loads(result.stdout)["findings"] if f["severity"] != "note"]


def matches(finding, expect):
    text = json.dumps(finding)
    return (
        finding["rule"] == expect.rule
        and expect.severity in (None, finding["severity"])
        and all(word in text for word in expect.words)
        and not any(word in text for word in expect.never)
    )


def verdicts(folder, names):
    for expect in (expect for expect in FOUND if expect.case in names):
        found = problems(expect.command, build(folder, expect.case))
        yield any(matches(f, expect) for f in found[:3]), expect.case, expect.command, found
        if expect.has_twin:
            found = problems(expect.command, build(folder, expect.case, fixed=True))
            is_cured = not any(
                f["rule"] == expect.rule and expect.words[0] in str(f) for f in found
            )
            yield is_cured, f"{expect.case}-fixed", expect.command, found
    for case, command, words in (sound for sound in SOUND if sound[0] in names):
        found = problems(command, build(folder, case))
        is_quiet = len(found) <= MOST_WARNINGS and all(f["severity"] == "warning" for f in found)
        yield is_quiet and all(word in str(found) for word in words), case, command, found


def main(folder, *names):
    failed = 0
    for passed, case, command, found in verdicts(Path(folder).resolve(), names or RECIPES):
        failed += not passed
        print("ok  " if passed else "FAIL", case, command, flush=True)
        for finding in found:
            print(f"       {finding['severity']}: {finding['message'].splitlines()[0]}")
    return int(failed > 0)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
