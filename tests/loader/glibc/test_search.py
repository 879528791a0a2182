import shutil

import pytest

from symgraph.loader.failures import FileRefused, LibraryNotFound
from symgraph.loader.image import ASSUMED
from symgraph.loader.process import Mode
from tests.loader.differential.bench import agreed, driver, loader, patch, simulate
from tests.toolchain import library, program


@pytest.mark.parametrize(
    "subfolder", ["glibc-hwcaps/x86-64-v2", "glibc-hwcaps/x86-64-v4", "tls/x86_64", "haswell"]
)
def test_subfolders_for_processors_are_tried_as_the_real_loader_tries_them(
    plain, tmp_path, subfolder
):
    base = library(tmp_path / "liba.so")
    (tmp_path / subfolder).mkdir(parents=True)
    shutil.copy(base, tmp_path / subfolder)
    assert agreed(plain, "liba.so", LD_LIBRARY_PATH=tmp_path).errors == [None]


def test_tokens_expand_and_look_alikes_do_not(plain, tmp_path):
    host = loader(plain).system.host
    folders = [host.lib, host.cpu.platform(host.version), "$ORIGINX", "$FOO"]
    needs = [library(tmp_path / folder / f"lib{n}.so") for n, folder in enumerate(folders)]
    runpath = "$ORIGIN/$LIB:${ORIGIN}/$PLATFORM:$ORIGIN/$ORIGINX:$ORIGIN/$FOO"
    assert agreed(plain, library(tmp_path / "top.so", needs=needs, runpath=runpath)).errors == [
        None
    ]


def test_an_empty_entry_is_the_working_directory(plain, tmp_path, monkeypatch):
    library(tmp_path / "liba.so")
    monkeypatch.chdir(tmp_path)
    assert agreed(plain, "liba.so", LD_LIBRARY_PATH="/absent:").errors == [None]
    assert agreed(plain, "liba.so", LD_LIBRARY_PATH="").errors != [None]


def test_a_programs_origin_is_where_it_really_lies(tmp_path):
    needed = library(tmp_path / "real/liba.so")
    (tmp_path / "link").symlink_to(driver(tmp_path / "real", needed, "-Wl,-rpath=$ORIGIN"))
    assert str(needed) in agreed(tmp_path / "link").loaded


def test_a_loop_of_links_ends_its_list_of_folders(plain, tmp_path):
    library(tmp_path / "good/liba.so")
    (tmp_path / "liba.so").symlink_to("liba.so")
    model = agreed(
        plain, "liba.so", tmp_path / "liba.so", LD_LIBRARY_PATH=f"{tmp_path}:{tmp_path}/good"
    )
    assert model.errors[0].endswith("No such file or directory")
    assert model.errors[1].endswith("Too many levels of symbolic links")


def test_nodeflib_hides_the_cache_and_the_default_folders(plain, tmp_path):
    top = library(tmp_path / "top.so", "", "-Wl,-z,nodefaultlib", "-lm")
    (failure,) = agreed(plain, top).outcomes[0].failures
    assert failure.name == "libm.so.6"
    assert all("NODEFLIB" in attempt.remark for attempt in failure.attempts)


def test_a_failed_search_tells_every_place_and_what_it_left_out(plain, tmp_path):
    leaf = library(tmp_path / "foreign/libleaf.so")
    middle = library(tmp_path / "libmiddle.so", needs=[leaf], runpath="$ORIGIN/foreign")
    top = library(tmp_path / "top.so", needs=[middle], rpath="$ORIGIN")
    patch(leaf, 18, b"\xb7\0")
    (failure,) = agreed(plain, top).outcomes[0].failures
    skipped, runpath, cache, *defaults = failure.attempts
    assert (skipped.via, skipped.remark) == ("RPATH", "not searched, as the file has a RUNPATH")
    assert (runpath.folder, runpath.skipped_file.path) == (str(leaf.parent), str(leaf))
    assert cache.via == "ld.so.cache"
    assert {attempt.via for attempt in defaults} == {"default folders"}


def test_mapping_goes_on_past_a_missing_library_and_no_later_phase_runs(plain, tmp_path):
    gone = [library(tmp_path / "gone" / name) for name in ("liba.so", "libb.so")]
    top = library(tmp_path / "top.so", "int f(); int g() { return f(); }", needs=gone)
    failures = agreed(plain, top).outcomes[0].failures
    assert [(type(f), f.name) for f in failures] == [(LibraryNotFound, p.name) for p in gone]


def test_the_caller_searches_only_for_the_file_that_it_names(plain, tmp_path):
    leaf = library(tmp_path / "private/libleaf.so")
    library(tmp_path / "private/libplugin.so", needs=[leaf])
    model = simulate(plain, library(tmp_path / "host.so", rpath="$ORIGIN/private"))
    outcome = model.process.open("libplugin.so", caller=model.outcomes[0].root)
    assert [failure.name for failure in outcome.failures] == ["libleaf.so"]


def test_noload_finds_without_loading(plain, tmp_path):
    path, process = str(library(tmp_path / "liba.so")), simulate(plain).process
    outcome = process.open(path, Mode.NOLOAD)
    assert (outcome.root, outcome.error) == (None, None)
    root = process.open(path).root
    process.open(path, Mode.NOLOAD | Mode.GLOBAL)
    assert process.global_images()[-1] is root


def test_files_that_end_the_search_are_refused_in_the_loaders_words(plain, tmp_path):
    sound = library(tmp_path / "sound.so")
    (tmp_path / "folder.so").mkdir()
    (tmp_path / "script.so").write_text("/* GNU ld script */\n" * 5 + "INPUT(libm.so.6)\n")
    refused = [
        tmp_path / "folder.so",
        tmp_path / "script.so",
        patch(shutil.copy(sound, tmp_path / "freebsd.so"), 7, b"\x09"),
        patch(shutil.copy(sound, tmp_path / "abi.so"), 8, b"\x09"),
        patch(shutil.copy(sound, tmp_path / "skewed.so"), 64 + 56 + 8, b"\x08"),
        program(tmp_path / "object.so", "int x;", "-c"),
        program(tmp_path / "fixed.so", "int main() {}", "-no-pie"),
        program(tmp_path / "pie.so", "int main() {}", "-pie"),
        library(tmp_path / "noopen.so", "", "-Wl,-z,nodlopen"),
    ]
    outcomes = agreed(plain, *refused).outcomes
    assert [type(outcome.failures[0]) for outcome in outcomes] == [FileRefused] * len(refused)


def test_a_processor_level_above_this_machines_is_refused(plain, tmp_path):
    top = library(tmp_path / "top.so", "", "-Wl,-z,x86-64-v4")
    refused = agreed(plain, top).errors != [None]
    assert refused == (loader(plain).system.host.cpu.level < 4)


def test_a_truncated_library_is_said_to_kill_the_process(plain, tmp_path):
    top = library(tmp_path / "top.so")
    top.write_bytes(top.read_bytes()[:5000])
    assert "SIGBUS" in simulate(plain, top).errors[0]


def test_a_failed_preload_is_only_a_warning(plain):
    (warning,) = agreed(plain, LD_PRELOAD="libabsent.so").start.warnings
    assert warning.message == (
        "ERROR: ld.so: object 'libabsent.so' from LD_PRELOAD cannot be preloaded "
        "(cannot open shared object file): ignored."
    )


def test_symbols_of_an_assumed_library_are_unchecked_and_not_missing(plain, tmp_path):
    gpu = library(tmp_path / "gone/libgpu.so", "int launch() {}")
    top = library(tmp_path / "top.so", "int launch(); int f() { return launch(); }", needs=[gpu])
    (outcome,) = simulate(plain, top, is_assumed=lambda name: name == "libgpu.so").outcomes
    assert outcome.error is None
    assert outcome.links[outcome.root][0].via == ASSUMED
    assert [file.path for file, _ in outcome.unchecked] == [str(top)]


def test_a_chain_of_libraries_deeper_than_pythons_stack_needs_no_recursion(plain, tmp_path):
    leaf = library(tmp_path / "lib0000.so", "", "-nostdlib")
    source = "int absent(); int f() { return absent(); }"
    link = library(tmp_path / "lib9999.so", source, "-nostdlib", needs=[leaf], rpath="$ORIGIN")
    data = link.read_bytes()
    for n in range(1, 1201):
        copy = data.replace(b"lib0000", b"lib%04d" % (n - 1)).replace(b"lib9999", b"lib%04d" % n)
        (tmp_path / f"lib{n:04}.so").write_bytes(copy)
    (outcome,) = simulate(plain, tmp_path / "lib1200.so").outcomes
    assert outcome.error == f"{tmp_path}/lib0001.so: undefined symbol: absent"
    assert len(outcome.failures) == 1200
