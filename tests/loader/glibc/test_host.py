import os
import platform
import shutil
import subprocess

import pytest

from symgraph.binary.record import Format, Target
from symgraph.loader.failures import HostTooOld, LibraryNotFound
from symgraph.loader.image import ASSUMED
from symgraph.loader.process import Machine
from symgraph.loader.select import loader_for
from tests.loader.differential.bench import agreed, loader, simulate
from tests.toolchain import files, library, program

USES_NEWER = "int old(), mid(), new(); int f() { return old() + mid() + new(); }"


def needing(folder, *versions):
    """A library that needs `old`, `mid` and `new` from libm, at these versions."""
    names = ("old", "mid", "new")
    script = "".join(f"GLIBC_{v} {{ {name}; }};" for v, name in zip(versions, names, strict=True))
    source = "".join(f"int {name}() {{}}" for name in names)
    libm = library(folder / "stub/libm.so.6", source, versions=script)
    return library(folder / "top.so", USES_NEWER, needs=[libm])


def test_the_release_and_the_default_folders_are_read_from_the_loader(plain):
    model = loader(plain)
    assert model.describe()["version"] == platform.libc_ver()[1]
    usage = subprocess.check_output([model.describe()["interpreter"], "--help"], text=True)
    folders = [line.split()[0] + "/" for line in usage.splitlines() if "(system search" in line]
    assert list(model.system.host.default_folders) == folders


def test_versions_above_the_host_make_one_failure(plain, tmp_path):
    top = needing(tmp_path, "2.2.5", "2.98", "2.99")
    (failure,) = agreed(plain, top).outcomes[0].failures
    assert isinstance(failure, HostTooOld)
    assert failure.needed == (2, 99)
    assert sorted(failure.requester.binary.imports.names(failure.rows)) == ["mid", "new"]


def test_a_newer_glibc_is_taken_to_have_its_versions_and_symbols(plain, tmp_path):
    top = needing(tmp_path, "2.97", "2.98", "2.99")
    assert simulate(plain, top, system_version=(2, 99)).errors == [None]
    (failure,) = simulate(plain, top, system_version=(2, 98)).outcomes[0].failures
    assert failure.requester.binary.imports.names(failure.rows) == ["new"]


def test_an_older_glibc_refuses_all_but_the_hosts_own_files(plain, tmp_path):
    top = library(tmp_path / "top.so", "int f() { return getrandom(0, 0, 0); }")
    (failure,) = simulate(plain, top, system_version=(2, 17)).outcomes[0].failures
    assert (failure.needed, failure.present) == ((2, 25), (2, 17))
    exempt = simulate(plain, top, system_version=(2, 17), is_host_file=lambda _: True)
    assert exempt.errors == [None]


def test_a_sysroot_supplies_the_loader_the_libraries_and_the_preloads(plain, tmp_path):
    root, host = tmp_path / "root", simulate(plain)
    for image in list(host.process.links)[1:]:
        os.makedirs(f"{root}{os.path.dirname(image.path)}", exist_ok=True)
        shutil.copy(image.path, f"{root}{image.path}")
    inside = library(root / "opt/real/libinside.so")
    (root / "opt/link").symlink_to("/opt/real")
    preloaded = library(root / "opt/libfirst.so")
    (root / "etc").mkdir()
    (root / "etc/ld.so.preload").write_text("# libignored.so\n/opt/libfirst.so\n")
    top = library(tmp_path / "env/top.so", needs=[inside], runpath="/opt/link")
    model = simulate(plain, top, "libm.so.6", files=files(root, [top.parent, plain.parent]))
    assert (model.start.error, model.start.warnings, model.errors[0]) == (None, (), None)
    assert model.errors[1].startswith("libm.so.6: cannot open")
    assert (model.loaded[1], model.loaded[-1]) == (str(preloaded), str(inside))
    assert set(model.loaded) - {str(plain), str(top)} <= set(map(str, root.rglob("*")))


def test_a_sysroot_may_be_for_another_machine():
    sysroot = "/usr/aarch64-linux-gnu"
    if not os.path.exists(f"{sysroot}/lib/libm.so.6"):
        pytest.skip("needs libc6-arm64-cross")
    model = loader_for(Machine(files=files(sysroot), target=Target(Format.ELF, "aarch64")))
    process, start = model.start(None)
    assert start.error is None
    assert process.open("libm.so.6").root.file.path == f"{sysroot}/lib/libm.so.6"


def test_without_a_c_library_everything_missing_is_assumed_but_versions_are_judged(plain, tmp_path):
    top = library(tmp_path / "env/top.so", "int f() { return getrandom(0, 0, 0); }")
    (tmp_path / "empty").mkdir()
    nowhere = files(tmp_path / "empty", [top.parent, plain.parent])
    model = simulate(plain, top, files=nowhere)
    (outcome,) = model.outcomes
    assert (model.start.error, outcome.error) == (None, None)
    assert [link.via for link in outcome.links[outcome.root]] == [ASSUMED]
    assert [file.path for file, _ in outcome.unchecked] == [str(top)]
    (failure,) = simulate(plain, top, files=nowhere, system_version=(2, 17)).outcomes[0].failures
    assert (failure.needed, failure.provider) == ((2, 25), None)


def test_a_missing_interpreter_is_a_missing_library(tmp_path):
    path = program(tmp_path / "p", "int main() {}", "-Wl,--dynamic-linker=/absent/ld-linux.so.2")
    (failure,) = simulate(path).start.failures
    assert (type(failure), failure.name) == (LibraryNotFound, "/absent/ld-linux.so.2")


def test_a_static_program_starts_alone(tmp_path):
    path = program(tmp_path / "p", "void _start() {}", "-static", "-nostdlib")
    model = simulate(path, variables={"LD_PRELOAD": "libm.so.6"})
    assert (model.start.error, model.loaded) == (None, [str(path)])


def test_a_library_can_stand_as_the_program(tmp_path):
    top = library(tmp_path / "top.so", needs=[library(tmp_path / "liba.so")], runpath="$ORIGIN")
    model = simulate(top)
    assert (model.start.error, model.loaded[:2]) == (None, [str(top), str(tmp_path / "liba.so")])
