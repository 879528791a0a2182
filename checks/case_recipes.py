"""Builds real broken and sound environments from published packages.

It needs micromamba, pip, g++, and Debian 12 for the cases that take Debian's packages.
"""

import json
import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

WRAP_DIM = """
#include <Python.h>
#include <c10/core/WrapDimMinimal.h>
long last_axis(long rank) { return c10::maybe_wrap_dim(-1, rank); }
static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "ph_cpu"};
PyMODINIT_FUNC PyInit_ph_cpu() { return PyModule_Create(&definition); }
"""
TORCH_1_11 = "pytorch=1.11.0=cpu_py39h7613f69_0"
TORCH_1_12 = "pytorch=1.12.1=cpu_py39h5d22d69_0"
RECIPES = {}


class Case:
    def __init__(self, folder, fixed):
        self.folder, self.fixed, self.env = folder, fixed, folder / "env"

    def pick(self, broken, fixed):
        return fixed if self.fixed else broken

    @property
    def site(self):
        return (
            next(p for p in self.env.glob("lib/python3.*") if not p.is_symlink()) / "site-packages"
        )

    def run(self, *command, **options):
        subprocess.run([*map(str, command)], check=True, cwd=self.folder, **options)

    def conda(self, *specs, prefix=None, verb="create"):
        channel = ("--override-channels", "-c", "conda-forge")
        self.run("micromamba", verb, "-qy", "-p", prefix or self.env, *channel, *specs)

    def venv(self, version):
        self.conda(f"python={version}", "pip", prefix=self.folder / "base")
        self.run(self.folder / "base/bin/python", "-m", "venv", self.env)

    def pip(self, *specs):
        self.run(self.env / "bin/python", "-m", "pip", "install", "-q", "--no-compile", *specs)

    def debian(self, into, *packages):
        self.run("apt-get", "download", "-qq", *packages)
        for archive in self.folder.glob("*.deb"):
            self.run("dpkg-deb", "-x", archive, into)
            archive.unlink()

    def torch_extension(self, torch, *flags):
        output = self.site / "ph_cpu.cpython-39-x86_64-linux-gnu.so"
        paths = (f"-I{self.env}/include/python3.9", f"-I{torch}/include", f"-L{torch}/lib")
        compiler = ("g++", "-O1", "-shared", "-fPIC", "-xc++", "-")
        self.run(*compiler, *paths, "-lc10", *flags, "-o", output, input=WRAP_DIM.encode())


def build(folder, name, fixed=False):
    case = Case(folder / (f"{name}-fixed" if fixed else name), fixed)
    if not case.env.exists():
        case.folder.mkdir(parents=True, exist_ok=True)
        try:
            RECIPES[name](case)
        except BaseException:
            shutil.rmtree(case.env, ignore_errors=True)  # so that the next run starts it again
            raise
    return case.folder


def recipe(function):
    RECIPES[function.__name__] = function
    return function


def replace_file(path, contents):
    """Never in place: conda hard-links its files to its cache."""
    path.unlink()
    path.write_bytes(contents)


@recipe
def healthy_conda(case):
    case.conda("python=3.11", "pytorch-cpu=2.12.1", "torchvision=0.27.1", *SCIENCE)


SCIENCE = ("scipy", "pandas", "pyarrow", "scikit-learn", "matplotlib-base", "h5py", "gdal")


@recipe
def healthy_cuda(case):
    case.venv("3.11")
    case.pip("torch==2.14.1", "torchvision==0.29.1")


@recipe
def torchaudio_unpinned(case):
    case.venv("3.11")
    case.pip("torch==2.6.0", f"torchaudio=={case.pick('2.11.0', '2.6.0')}", "numpy==2.2.6")


@recipe
def not_a_loader_bug(case):
    case.venv("3.7")
    case.pip("--upgrade", "pip>=21,<24.1")  # the bundled one lets a constraint override a pin
    case.pip("--no-deps", "torch==1.1.0", "numpy==1.16.3")


@recipe
def cxx11_dual_abi(case):
    case.conda("python=3.9", "pip", "numpy=1.22", "tqdm", "requests", *case.pick([TORCH_1_12], []))
    case.pip("torchtext==0.13.1", *case.pick(["--no-deps"], ["torch==1.12.1"]))


@recipe
def execstack_glibc241(case):
    case.venv("3.11")
    case.pip(f"ctranslate2=={case.pick('4.5.0', '4.6.0')}", "numpy==1.26.4")


@recipe
def glibc_too_old(case):
    case.conda("python=3.11", "pip", "libstdcxx=15.2.0")
    case.conda(f"sysroot_linux-64={case.pick('2.17', '2.28')}", prefix=case.folder / "sysroot")
    (case.folder / "root").symlink_to("sysroot/x86_64-conda-linux-gnu/sysroot")
    case.pip("--no-deps", "nvidia-cuda-runtime==13.0.96", "nvidia-cuda-cupti==13.0.85")
    case.run(case.env / "bin/pip", "download", "-q", "--no-deps", "torch==2.14.1")
    (wheel,) = case.folder.glob("*.whl")
    with zipfile.ZipFile(wheel) as archive:
        names = ("libtorch_cpu.so", "libc10.so", "libgomp.so.1")
        archive.extractall(case.site, [f"torch/lib/{name}" for name in names])
    wheel.unlink()


@recipe
def glibcxx_import_order(case):
    case.conda("python=3.12", "pip", "scipy=1.16.2", "libstdcxx=15.2.0")
    case.pip("PyQt6==6.6.0", "PyQt6-Qt6==6.6.0", "PyQt5==5.15.11")
    if case.fixed:
        preload = "import ctypes, sys; ctypes.CDLL(sys.prefix + '/lib/libstdc++.so.6')\n"
        (case.site / "preload.pth").write_text(preload)


@recipe
def libc10_needs_torch_first(case):
    case.conda("python=3.9", TORCH_1_12, "numpy=1.22")
    case.torch_extension(case.site / "torch", *case.pick([], ["-Wl,-rpath,$ORIGIN/torch/lib"]))


@recipe
def libpython_conda(case):
    case.conda("python=3.10", "pip")
    case.pip("libroadrunner==2.8.0", "numpy<2.3")
    if case.fixed:
        state = {"env_vars": {"LD_LIBRARY_PATH": str(case.env / "lib")}}
        (case.env / "conda-meta/state").write_text(json.dumps(state))


@recipe
def libtinfo_ldpath(case):
    case.conda(f"ncurses={case.pick('6.1', '6.5')}")


@recipe
def llvm15_llvm19(case):
    llvmlite = f"llvmlite=0.44.0=py312h374181b_{case.pick(0, 1)}"
    case.conda("python=3.12", "numba=0.61.0", llvmlite, "libllvm19=19.1.7")


@recipe
def opencv_clobber(case):
    case.venv("3.11")
    case.pip("numpy==1.26.4", "opencv-python==4.10.0.84")
    if not case.fixed:
        case.pip("opencv-python-headless==4.10.0.84")


@recipe
def opencv_libgl_slim(case):
    case.venv("3.11")
    case.debian("root", "base-files", "libc6", "libgcc-s1", "libstdc++6", "zlib1g")
    case.pip("numpy==1.26.4", f"opencv-python{case.pick('', '-headless')}==4.10.0.84")


@recipe
def opencv_uninstalled_twin(case):
    case.venv("3.11")
    case.pip("numpy==1.26.4", "opencv-python==4.10.0.84", "opencv-python-headless==4.10.0.84")
    case.run(case.env / "bin/pip", "uninstall", "-qy", "opencv-python")
    if case.fixed:
        case.pip("--force-reinstall", "--no-deps", "opencv-python-headless==4.10.0.84")


@recipe
def pillow_libtiff_soname(case):
    case.conda("python=3.11.0", "pillow=9.2.0", "libtiff=4.4.0")
    if not case.fixed:
        case.conda("--no-deps", "libtiff=4.5.0", verb="install")


@recipe
def pyqt6_qt_skew(case):
    case.venv("3.11")
    case.pip("PyQt6==6.6.0", f"PyQt6-Qt6=={case.pick('6.6.1', '6.6.0')}")


@recipe
def python_abi_tag(case):
    case.venv("3.12")
    version = f"--python-version={case.pick('3.11', '3.12')}"
    case.pip("--target", case.site, version, "--only-binary=:all:", "pydantic-core==2.27.2")


@recipe
def pyzbar_find_library(case):
    """The host must have no libzbar."""
    case.venv("3.11")
    case.pip("pyzbar==0.1.9")
    if case.fixed:
        case.debian("root", "libzbar0", "libv4l-0", "libv4lconvert0", "libjpeg62-turbo")
        (case.folder / "root/usr/lib/x86_64-linux-gnu/libzbar.so").symlink_to("libzbar.so.0")


@recipe
def r_stringi_icu(case):
    """A build for another ICU stands in for one that was compiled before an upgrade."""
    case.conda("r-base=4.1.3", "icu=70.1")
    build = case.pick("1.7.6=r41h337692f_1", "1.7.8=r41h30a9eb7_1")
    case.conda("--no-deps", f"r-stringi={build}", prefix=case.folder / "donor")
    personal = case.folder / "home/R/x86_64-conda-linux-gnu-library/4.1"
    shutil.copytree(case.folder / "donor/lib/R/library/stringi", personal / "stringi")
    shutil.rmtree(case.folder / "donor")


@recipe
def stale_rpath_skew(case):
    case.conda("python=3.9", case.pick(TORCH_1_11, TORCH_1_12), "numpy=1.22")
    isolated = case.folder / "pip-build-env-0a1b2c3d/overlay"
    case.conda("--no-deps", TORCH_1_12, prefix=isolated)
    torch = isolated / "lib/python3.9/site-packages/torch"
    case.torch_extension(torch, f"-Wl,-rpath,{torch}/lib")
    shutil.rmtree(isolated.parent)


@recipe
def static_tls_jemalloc(case):
    case.venv("3.11")
    case.debian("debian", "libjemalloc2")
    shutil.copy(case.folder / "debian/usr/lib/x86_64-linux-gnu/libjemalloc.so.2", case.env / "lib")


@recipe
def symlink_as_text(case):
    case.conda("python=3.12.8", "libffi=3.4.6")
    link = case.env / "lib/libffi.so.8"
    if not case.fixed:
        replace_file(link, bytes(link.readlink()))


@recipe
def tf_triton_llvm_global(case):
    case.venv("3.12")
    case.pip("tensorflow-cpu==2.21.0", "triton==3.7.0")
    if case.fixed:
        (case.site / "tensorflow/python/pywrap_dlopen_global_flags.py").unlink()


@recipe
def torchvision_skew(case):
    torch = case.pick("pytorch=1.11.0=cpu_py38h39c826d_2", "pytorch=1.10.2=cpu_py38hb2150b6_1")
    case.conda("python=3.8", torch, "numpy=1.22", "pillow", "jpeg=9e", "libpng")
    case.conda("--no-deps", "torchvision=0.11.3=cpu_py38hafa2af7_2", verb="install")


@recipe
def truncated_so(case):
    case.venv("3.11")
    case.pip("numpy==1.26.4")
    (blas,) = case.site.glob("numpy.libs/libopenblas*")
    if not case.fixed:
        replace_file(blas, blas.read_bytes()[: 8 << 20])


@recipe
def two_aten_global(case):
    case.conda("python=3.9", TORCH_1_11, "numpy=1.22")
    case.debian(
        "caffe2", "libtorch1.13", "libgoogle-glog0v6", "libgflags2.2", "libunwind8", "libnuma1"
    )
    c10 = case.folder / "caffe2/usr/lib/x86_64-linux-gnu/libc10.so.1.13"
    mode = case.pick("RTLD_GLOBAL", "RTLD_LOCAL")
    (case.site / "extension_loader.py").write_text(
        f"import ctypes\npath = {str(c10)!r}\nctypes.CDLL(path, ctypes.{mode})\n"
    )


@recipe
def two_openmp(case):
    case.conda("python=3.12.8", "pip", "llvm-openmp=19.1.7")
    if not case.fixed:
        case.pip("--no-deps", "intel-openmp==2024.2.1")


@recipe
def user_site_shadow(case):
    case.conda("python=3.11", "pip")
    case.pip("fireducks==1.2.5", "pyarrow==19.0.1", "pandas==2.2.3", "numpy==1.26.4")
    if not case.fixed:
        site = case.folder / "home/.local/lib/python3.11/site-packages"
        case.pip("--target", site, "--no-deps", "pyarrow==17.0.0")


@recipe
def wrong_arch(case):
    case.venv("3.11")
    platform = f"--platform=manylinux_2_28_{case.pick('aarch64', 'x86_64')}"
    case.pip("--target", case.site, platform, "--only-binary=:all:", "bcrypt==4.2.0")


@recipe
def numpy2_abi(case):
    case.venv("3.11")
    case.pip("pandas==2.0.3", f"numpy=={case.pick('2.0.2', '1.26.4')}")


@recipe
def numpy_too_old(case):
    case.venv("3.9")
    case.pip("--no-deps", "onnxruntime==1.15.1", f"numpy=={case.pick('1.19.5', '1.21.6')}")


@recipe
def h5py_netcdf4_order(case):
    case.venv("3.11")
    case.pip("numpy==1.26.4", "h5py==3.11.0", f"netCDF4=={case.pick('1.7.1.post2', '1.6.5')}")


@recipe
def torchvision_nms(case):
    """pip must be set up to find PyTorch's +cpu builds."""
    if case.fixed:
        case.conda("python=3.11", "nomkl", "pytorch=2.7.1=cpu_generic*", "torchvision=0.22.0=cpu*")
    else:
        case.venv("3.11")
        case.pip("torch==2.13.0+cpu", "numpy==1.26.4", "pillow")
        case.pip("--no-deps", "torchvision===0.28.0")


@recipe
def onnxruntime_cuda_major(case):
    case.venv("3.11")
    cuda = ("nvidia-cuda-runtime-cu12==12.1.105", "nvidia-cublas-cu12==12.1.3.1")
    case.pip(f"onnxruntime-gpu=={case.pick('1.18.0', '1.19.2')}", "numpy==1.26.4", *cuda)


@recipe
def ctranslate2_cudnn(case):
    case.venv("3.11")
    case.pip(f"ctranslate2=={case.pick('4.4.0', '4.6.0')}", "numpy==1.26.4", "setuptools<81")
    case.pip("--no-deps", "nvidia-cudnn-cu12==9.1.0.70")


@recipe
def qt_xcb_plugin(case):
    """For a host that lacks these two packages."""
    case.venv("3.11")
    case.pip("PySide6-Essentials==6.7.2")
    if case.fixed:
        case.debian("host", "libxcb-icccm4", "libxcb-keysyms1")


@recipe
def conda_libstdcxx_mesa(case):
    """For a host with libgl1 and libgl1-mesa-dri."""
    case.conda("python=3.9.7", f"libstdcxx-ng={case.pick('11.2.0', '12.2.0')}")


@recipe
def torch_open3d_global(case):
    not_a_loader_bug(case)
    case.pip("open3d-python==0.6.0.0")


@recipe
def xmlsec_uwsgi(case):
    """For a host with libxml2-dev. uWSGI did not compile against conda's Python."""
    case.run(sys.executable, "-m", "venv", case.env)
    case.pip("lxml==5.2.1", "xmlsec==1.3.14")
    profile = {"UWSGI_PROFILE_OVERRIDE": f"xml={case.pick('libxml2', 'false')}"}
    pip = (case.env / "bin/pip", "install", "-q", "--no-cache-dir", "--no-binary=uwsgi")
    case.run(*pip, "uwsgi==2.0.25.1", env=os.environ | profile)


if __name__ == "__main__":
    for case_name in sys.argv[2:] or RECIPES:
        print(build(Path(sys.argv[1]).resolve(), case_name))
