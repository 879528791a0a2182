"""What the models leave out is reported as unchecked, and only where a load meets it."""

import pytest

from tests.environments import Prefix, report, run
from tests.foreign_toolchain import dll
from tests.toolchain import library, program


def reasons(*arguments):
    return [each["reason"] for each in report(*arguments)["unchecked"]]


def test_a_symbol_with_no_version_that_an_older_glibc_lacks(tmp_path):
    source = "int getentropy(), puts(); int f() { return getentropy() + puts(); }"
    path = library(tmp_path / "libloose.so", source, "-nostdlib", "-fno-builtin")
    assert reasons("scan", path, "--glibc", "2.25") == []
    assert reasons("scan", path, "--glibc", "2.17") == [
        "uses getentropy with no version, which glibc 2.17 may lack"
    ]


def test_an_auditing_library(tmp_path):
    [reason] = reasons("scan", library(tmp_path / "liba.so"), "-e", "LD_AUDIT=libwatch.so")
    assert reason.startswith("runs with LD_AUDIT,")


def test_a_set_user_id_program_that_relies_on_its_origin(tmp_path):
    needs = [library(tmp_path / "liba.so")]
    path = program(tmp_path / "tool", "int main() {}", needs=needs, rpath="$ORIGIN")
    assert reasons("scan", path) == []
    path.chmod(0o4700)
    assert reasons("scan", path)[0].startswith("is set-user-ID")


def test_an_app_that_is_packed_into_one_file(tmp_path):
    path = program(tmp_path / "app", "void *dlopen(); int main() { dlopen(0, 0); }", "-ldl")
    with open(path, "ab") as file:
        file.write(b"MEI\14\13\12\13\16" + bytes(16) + b"libpython3.9.so.1.0".ljust(64, b"\0"))
    assert reasons("scan", path)[0].startswith("is a PyInstaller app")


def test_a_cycle_of_filters(tmp_path):
    for name, other in ("ab", "ba"):
        library(tmp_path / f"lib{name}.so", "", f"-Wl,-F,lib{other}.so", rpath="$ORIGIN")
    assert reasons("load", tmp_path / "liba.so")[0].startswith("is a filter of a filter")


@pytest.mark.parametrize(("glibc", "count"), [("2.17", 1), ("2.22", 0)])
def test_static_tls_after_many_files_under_an_old_glibc(tmp_path, glibc, count):
    env = Prefix(tmp_path / "env")
    first = library(tmp_path / "lib0.so", "__thread int value;", soname="")
    for number in range(1, 15):
        (tmp_path / f"lib{number}.so").write_bytes(first.read_bytes())
    source = "static __thread int own; int *f() { return &own; }"
    last = library(tmp_path / "last.so", source, "-ftls-model=initial-exec")
    steps = [*sorted(tmp_path.glob("lib*.so")), last]
    found = reasons("load", "-p", env.root, "--glibc", glibc, *steps)
    assert sum("uses static TLS" in reason for reason in found) == count


@pytest.mark.parametrize(("glibc", "count"), [("2.28", 1), ("2.31", 0)])
def test_a_failed_load_with_a_unique_symbol_under_an_old_glibc(tmp_path, glibc, count):
    source = 'int one; asm(".type one, @gnu_unique_object"); extern int gone; int *p = &gone;'
    steps = library(tmp_path / "libfails.so", source), library(tmp_path / "liblater.so")
    found = reasons("load", "-p", Prefix(tmp_path / "env").root, "--glibc", glibc, *steps)
    assert sum("may stay loaded" in reason for reason in found) == count


def test_what_a_windows_scan_cannot_see(tmp_path):
    found = reasons("scan", dll(tmp_path / "a.dll", ["f"]))
    assert sum("side-by-side" in reason for reason in found) == 1


@pytest.mark.parametrize("command", ["scan", "load"])
def test_what_reading_never_shows_is_in_json_and_verbose_text(tmp_path, command):
    path = library(tmp_path / "liba.so")
    assert "what compiled code does" in report(command, path)["always_unchecked"][0]
    assert "what compiled code does" in run(command, path, "-v").stdout
    assert "unchecked" not in run(command, path).stdout
