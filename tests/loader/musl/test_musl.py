import shutil
import subprocess

import pytest

from symgraph.loader.failures import StaticTlsExhausted
from tests.loader.differential.bench import agreed, driver, loader, simulate
from tests.loader.differential.platforms import MUSL
from tests.toolchain import files, library

pytestmark = pytest.mark.skipif(not shutil.which("musl-gcc"), reason="needs musl-gcc")


@pytest.fixture(scope="module")
def plain(tmp_path_factory):
    return driver(tmp_path_factory.mktemp("plain"), platform=MUSL)


def bare(path, source="", *flags, **options):
    return library(path, source, "-nostdlib", *flags, **options)


def test_the_interpreter_chooses_the_loader_and_gives_its_release(plain):
    facts = loader(plain).describe()
    banner = subprocess.run([facts["interpreter"]], capture_output=True, text=True).stderr
    assert facts["loader"] == "musl"
    assert f"Version {facts['version']}\n" in banner


def test_a_soname_does_not_satisfy_a_later_need(plain, tmp_path):
    leaf = bare(tmp_path / "private/libleaf.so")
    top = bare(tmp_path / "top.so", needs=[leaf])
    assert "libleaf.so: No such file" in agreed(plain, leaf, top, platform=MUSL).errors[1]


def test_the_parts_of_glibc_mean_musl_itself(plain, tmp_path):
    model = agreed(plain, library(tmp_path / "top.so", "", "-lm"), platform=MUSL)
    (outcome,) = model.outcomes
    assert {link.image.file.path for link in outcome.links[outcome.root]} == {model.loaded[1]}


def test_any_other_token_voids_the_whole_run_path(plain, tmp_path):
    top = bare(tmp_path / "top.so", needs=[bare(tmp_path / "liba.so")], runpath="$ORIGIN:/$LIB")
    (failure,) = agreed(plain, top, platform=MUSL).outcomes[0].failures
    assert failure.attempts[0].remark == "ignored: it has a $ other than $ORIGIN"
    assert loader(plain).expand("$ORIGIN", failure.requester) is None


def test_origin_keeps_the_slashes_of_the_path(plain, tmp_path):
    leaf = bare(tmp_path / "libleaf.so", "int f() { return absent(); }")
    bare(tmp_path / "top.so", needs=[leaf], runpath="$ORIGIN")
    (error,) = agreed(plain, f"{tmp_path}//top.so", platform=MUSL).errors
    assert f"{tmp_path}//libleaf.so" in error


def test_initial_exec_tls_works_only_from_start_up(plain, tmp_path):
    top = bare(
        tmp_path / "top.so", "__thread int v; int f() { return v; }", "-ftls-model=initial-exec"
    )
    (failure,) = agreed(plain, top, platform=MUSL).outcomes[0].failures
    assert isinstance(failure, StaticTlsExhausted)
    assert agreed(plain, top, platform=MUSL, LD_PRELOAD=top).errors == [None]


def test_a_lazy_load_puts_off_calls_and_got_entries_but_not_pointers(plain, tmp_path):
    got = bare(tmp_path / "got.so", "extern int v; int f() { return v + g(); }")
    pointer = bare(tmp_path / "pointer.so", "extern int v; int *p = &v;")
    model = agreed(plain, f"lazy:{got}", f"lazy:{pointer}", platform=MUSL)
    assert model.errors == [None, f"Error relocating {pointer}: v: symbol not found"]
    assert len(model.outcomes[0].warnings[0].rows) == 2
    assert "musl may crash" in model.outcomes[0].unchecked[0][1]


def test_a_sysroot_gives_its_own_path_file(plain, tmp_path):
    interpreter = loader(plain).describe()["interpreter"]
    wanted = bare(tmp_path / "opt/libwanted.so")
    for folder in ("lib", "etc"):
        (tmp_path / folder).mkdir()
    shutil.copy(interpreter, f"{tmp_path}{interpreter}")
    assert simulate(plain, wanted.name, files=files(tmp_path, [plain.parent])).errors != [None]
    (tmp_path / "etc/ld-musl-x86_64.path").write_text("/absent\n/opt\n")
    model = simulate(plain, wanted.name, files=files(tmp_path, [plain.parent]))
    assert model.loaded[-1] == str(wanted)


def test_each_loader_names_the_others_files_as_foreign(plain, tmp_path):
    for_glibc, view = library(tmp_path / "a.so"), files()
    assert loader(plain).foreign(view.open(str(plain))) is None
    assert loader(plain).foreign(view.open(str(for_glibc))) == (
        "is built for glibc, and the process uses musl"
    )
    assert loader(for_glibc).foreign(view.open(str(plain))) == (
        "is built for musl, and the process uses glibc"
    )
