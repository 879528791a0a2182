"""A variable brings in another release, or a library is nowhere. The finding must say which."""

import subprocess

import pytest

from tests.environments import Prefix, distribution, report
from tests.toolchain import library, program


@pytest.fixture
def env(tmp_path):
    return Prefix(tmp_path / "env")


def loud(*arguments):
    return [each for each in report(*arguments)["findings"] if each["severity"] != "note"]


@pytest.mark.parametrize(
    ("runpath", "kind"), [("$ORIGIN/../jit", "unset-variable"), (None, "set-variable")]
)
def test_the_library_path_is_named_when_it_replaces_a_wheels_library(env, tmp_path, runpath, kind):
    def jit(folder, function):
        source, versions = f"void {function}(void) {{}}", "V { global: *; };"
        return library(folder / "libjit.so.12", source, versions=versions)

    own = jit(env.site / "gpu/jit", "newer")
    source = "void newer(void); void f(void) { newer(); }"
    user = library(env.site / "gpu/sparse/libsparse.so", source, needs=[own], runpath=runpath)
    env.pip("jit", "12.1", own)
    env.pip("sparse", "12.1", user)
    older = jit(tmp_path / "toolkit", "older")
    (finding,) = loud("scan", env.root, f"-eLD_LIBRARY_PATH={older.parent}")
    assert f"LD_LIBRARY_PATH leads to {older.parent}" in finding["message"]
    action = finding["actions"][0]
    assert (action["kind"], action["variable"]) == (kind, "LD_LIBRARY_PATH")
    mended = action["value"] if kind == "set-variable" else ""
    assert loud("scan", env.root, f"-eLD_LIBRARY_PATH={mended}") == []


@pytest.mark.parametrize(
    ("complaint", "release", "is_found"),
    [("Safe", "3.6", True), ("Safe", "3.0", False), ("Protocol", "3.6", False)],
)
def test_a_program_that_checks_its_librarys_version(tmp_path, complaint, release, is_found):
    def safe(folder, release):
        source = f"double Safe_version(void) {{ return {release}; }}"
        file = library(tmp_path / folder / f"libsafe.so.{release}", source, soname="libsafe.so.3")
        if not (link := file.with_name("libsafe.so.3")).exists():
            link.symlink_to(file.name)
        return file

    source = f"""
        int puts(const char *); double Safe_version(void);
        int main(void) {{ return Safe_version() != 3.0 && puts("{complaint} version mismatch"); }}
    """
    own, other = safe("host", "3.0"), safe("env", release)
    shell = program(tmp_path / "bin/shell", source, needs=[own], runpath=str(own.parent))
    real = subprocess.run([shell], env={"LD_LIBRARY_PATH": str(other.parent)}, capture_output=True)
    assert (b"Safe version mismatch" in real.stdout) == is_found
    found = loud("scan", shell, f"-eLD_LIBRARY_PATH={other.parent}")
    expected = "LD_LIBRARY_PATH gives shell another version of libsafe.so.3"
    assert [each["message"].splitlines()[0] for each in found] == [expected] * is_found


@pytest.mark.parametrize(("version", "is_found"), [("1.16", True), ("1.17", False)])
def test_python_code_gets_the_module_of_another_release(env, tmp_path, version, is_found):
    env.pip("ffi", "1.17", env.module("ffi/__init__.py"), env.extension("_backend"))
    site, source = tmp_path / "extra", "void *PyInit__backend(void) { return 0; }"
    module = library(site / "_backend.cpython-39-x86_64-linux-gnu.so", source, soname="")
    (site / "ffi").mkdir()
    (site / "ffi/__init__.py").touch()
    distribution(site, "ffi", version, module, site / "ffi/__init__.py")
    found = loud("scan", env.root, f"-ePYTHONPATH={site}")
    assert len(found) == is_found
    if is_found:
        assert "for Python 3.9" in found[0]["message"]
        assert "ffi 1.16 gets _backend.abi3.so (ffi 1.17)" in found[0]["message"]
        log = tmp_path / "log"
        log.write_text("Exception: Version mismatch: this is the 'ffi' package version 1.16")
        (explained,) = loud("explain", log, "-p", env.root, f"-ePYTHONPATH={site}")
        assert explained["id"] == found[0]["id"]


def test_the_dlopen_of_cffis_python_class(env):
    env.module("cffi/__init__.py", "from .api import FFI")
    env.module("cffi/api.py", "class FFI:\n def dlopen(self, name): return self.backend.open(name)")
    env.module("vips.py", "import cffi\ncffi.FFI().dlopen('libnowhere.so.42')")
    (finding,) = loud("scan", env.root)
    assert finding["severity"] == "error"
    assert "`import vips` fails" in finding["message"]
    assert finding["actions"][0]["libraries"] == ["libnowhere.so.42"]


@pytest.mark.parametrize(
    ("needed", "has_other_code", "is_found"),
    [("libmpi.so.97", False, True), ("libmpi.so.97", True, False), ("libcuda.so.97", False, False)],
)
def test_a_package_that_is_nothing_without_mpi(env, tmp_path, needed, has_other_code, is_found):
    needs = [library(tmp_path / needed)]
    files = [env.extension("parallel.MPI", suffix=".mpich.abi3.so", needs=needs)]
    files += [env.extension("parallel.serial")] if has_other_code else []
    env.pip("parallel", "4", env.module("parallel/__init__.py"), *files)
    assert [each["severity"] for each in loud("scan", env.root)] == ["warning"] * is_found


def test_an_mpi_in_the_environment_may_be_opened_by_its_path(env):
    own = library(env.site / "mpich/libmpi.so.97")
    env.pip("mpich", "5", own)
    module = env.extension("parallel.MPI", suffix=".mpich.abi3.so", needs=[own])
    env.pip("parallel", "4", env.module("parallel/__init__.py"), module)
    assert loud("scan", env.root) == []


@pytest.mark.parametrize("has_module", [True, False])
def test_the_library_of_a_fallback_counts_only_if_that_is_taken(env, has_module):
    first = "try:\n import _vips\n if _vips.version() != 8: raise Exception()\n"
    env.module("vips.py", f"import ctypes\n{first}except Exception:\n ctypes.CDLL('libno.so.42')")
    if has_module:
        env.extension("_vips")
    assert [each["severity"] for each in loud("scan", env.root)] == ["error"] * (not has_module)
