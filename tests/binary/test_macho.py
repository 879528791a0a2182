import pytest

from symgraph.binary.reader import read
from symgraph.binary.record import Binary, Defect, Dependency, Kind, Lookup, Need, Unreadable
from symgraph.binary.symbols import Trait
from tests.foreign_toolchain import (
    MAC,
    bundle,
    calls,
    defines,
    dylib,
    libraries,
    mac_program,
    object_code,
    patch,
    read_damaged,
    universal,
)

BOTH_FORMS = pytest.mark.parametrize("form", ["-no_fixup_chains", "-fixup_chains"])
WEAK_DEFINITION = "__attribute__((weak)) int w(void) { return 0; } int v(void) { return w(); }"


@BOTH_FORMS
def test_each_import_names_its_library(tmp_path, form):
    first = dylib(tmp_path / "liba.dylib", defines("a"))
    second = dylib(tmp_path / "libb.dylib", defines("b"))
    flags = (first, "-weak_library", second, form, "-undefined", "dynamic_lookup")
    path = dylib(tmp_path / "libc.dylib", calls("a", "b", "flat"), *flags, rpaths=["/x", "/y"])
    binary = read(str(path))
    assert (binary.target, binary.kind, binary.soname) == (MAC, Kind.LIBRARY, "@rpath/libc.dylib")
    assert binary.dependencies[:2] == (
        Dependency("@rpath/liba.dylib"),
        Dependency("@rpath/libb.dylib", Need.WEAK),
    )
    expected = {"_a": "@rpath/liba.dylib", "_b": "@rpath/libb.dylib", "_flat": ""}
    assert expected.items() <= libraries(binary.imports).items()
    assert binary.exports.names() == ["_uses"]
    assert binary.search_paths[0].folders == ("/x", "/y")
    assert (binary.macho.minimum_os, binary.macho.sdk) == ((11, 0), (14, 0))


@BOTH_FORMS
def test_a_weak_definition_is_looked_up_again(tmp_path, form):
    binary = read(str(dylib(tmp_path / "liba.dylib", WEAK_DEFINITION, form)))
    (row,) = binary.imports.find("_w")
    assert binary.imports.library(row) == Lookup.COALESCED
    assert binary.imports.has(Trait.OWN)[row]
    assert binary.exports.has(Trait.WEAK)[binary.exports.find("_w")].all()


def test_a_symbol_is_lazy_only_if_every_use_is(tmp_path):
    source = calls("called", "both") + "void *pointer = both;"
    imports = read(str(bundle(tmp_path / "m.so", source))).imports
    assert imports.names(imports.has(Trait.LAZY).nonzero()[0]) == ["_called"]
    assert len(imports.find("_both")) == 1


def test_a_universal_file_holds_each_slice(tmp_path):
    intel = dylib(tmp_path / "intel", defines("intel"), arch="x86_64")
    arm = dylib(tmp_path / "arm", defines("arm"))
    binary = read(str(universal(tmp_path / "fat.dylib", intel, arm)))
    assert binary.exports.names() == ["_intel"]
    assert binary.for_target(MAC).exports.names() == ["_arm"]


def test_a_program_is_told_from_a_library(tmp_path):
    assert read(str(mac_program(tmp_path / "tool"))).kind is Kind.PROGRAM


def test_names_need_not_be_utf8(tmp_path):
    path = dylib(tmp_path / "é.dylib", defines("abcd"), name="libwxyz")
    patch(path, b"abcd", b"ab\xff\xfe")
    patch(path, b"wxyz", b"wx\xff\xfe")
    binary = read(str(path))
    assert (binary.exports.names(), binary.soname) == (["_ab\udcff\udcfe"], "libwx\udcff\udcfe")


@pytest.mark.parametrize("fat", [False, True])
@pytest.mark.parametrize("kept", [100, 5000, -1])
def test_a_file_cut_short_is_not_an_empty_library(tmp_path, fat, kept):
    path = dylib(tmp_path / "liba.dylib", defines("a"))
    if fat:
        path = universal(tmp_path / "fat", path, dylib(tmp_path / "intel", arch="x86_64"))
    path.write_bytes(path.read_bytes()[:kept])
    assert read(str(path)).defect is Defect.TRUNCATED


def test_objects_and_debug_files_are_not_for_loading(tmp_path):
    (tmp_path / "a.o").write_bytes(object_code("arm64-apple-macos11", defines("a")))
    assert read(str(tmp_path / "a.o")).defect is Defect.LINKER_INPUT
    path = dylib(tmp_path / "liba.dylib")
    header = path.read_bytes()[:16]
    patch(path, header, header[:12] + (10).to_bytes(4, "little"))
    assert read(str(path)).defect is Defect.DEBUG_INFO


@BOTH_FORMS
def test_damage_gives_a_record_or_a_reason(tmp_path, form):
    path = bundle(tmp_path / "m.so", calls("a", "b") + WEAK_DEFINITION, form)
    assert set(map(type, read_damaged(path, 150))) == {Binary, Unreadable}
