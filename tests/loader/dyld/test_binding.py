import pytest

from symgraph.loader.failures import LibraryNotFound
from symgraph.loader.process import Mode
from tests.foreign_toolchain import (
    MAC,
    bundle,
    calls,
    defines,
    dylib,
    lacking,
    mac_program,
    macho,
    patch,
    providers,
    start,
)

HERE = {"rpaths": ["@loader_path/"]}
BOTH_FORMS = pytest.mark.parametrize("form", ["-no_fixup_chains", "-fixup_chains"])
WEAK_DEFINITION = "__attribute__((weak)) int w(void) { return 0; }" + calls("w")


def bound(process, path, mode=Mode.NOW):
    outcome = process.open(str(path), mode)
    assert outcome.error is None
    return providers(process, outcome.root)


@BOTH_FORMS
def test_only_the_named_library_counts(tmp_path, form):
    a, b = dylib(tmp_path / "liba.dylib", defines("f", "g")), dylib(tmp_path / "libb.dylib")
    path = bundle(tmp_path / "m.so", calls("f", "g"), a, b, form, **HERE)
    dylib(a, defines("g"))
    dylib(b, defines("f"))
    (failure,) = start(MAC).open(str(path)).failures
    assert lacking(failure) == ["_f"]
    assert failure.message == (
        f"dlopen({path}, 0x0002): Symbol not found: _f\n"
        f"  Referenced from: {path}\n  Expected in: {a}"
    )


def test_a_lazy_load_puts_off_missing_functions(tmp_path):
    path = bundle(tmp_path / "m.so", calls("f"))
    outcome = start(MAC).open(str(path), Mode.LAZY)
    assert (outcome.error, lacking(outcome.warnings[0])) == (None, ["_f"])


def test_reexported_libraries_are_followed_even_in_a_cycle(tmp_path):
    a = dylib(tmp_path / "liba.dylib", defines("f", "gone"))
    b = dylib(tmp_path / "libb.dylib", "", "-reexport_library", a, **HERE)
    sound = bundle(tmp_path / "m.so", calls("f"), b, **HERE)
    broken = bundle(tmp_path / "n.so", calls("gone"), b, **HERE)
    dylib(a, defines("f"), "-reexport_library", dylib(tmp_path / "stub/libb.dylib"))
    assert bound(start(MAC), sound) == {"_f": "liba.dylib"}
    assert lacking(start(MAC).open(str(broken)).failures[0]) == ["_gone"]


def test_what_a_library_may_reexport_from_the_system_is_not_missing(tmp_path):
    a = dylib(tmp_path / "liba.dylib", defines("f"))
    path = bundle(tmp_path / "m.so", calls("f"), a, **HERE)
    dylib(a, "", "-reexport_library", dylib(tmp_path / "stub", name="/usr/lib/sub/libz.dylib"))
    assert bound(start(MAC), path) == {}


def test_a_single_symbol_is_reexported_under_another_name(tmp_path):
    a = dylib(tmp_path / "liba.dylib", defines("g"))
    b = dylib(tmp_path / "libb.dylib", "char f __attribute__((aligned(4096))) = 1;", a, **HERE)
    path = bundle(tmp_path / "m.so", "extern char f; char *p = &f;", b, **HERE)
    # lld cannot write one, so rewrite the trie's only leaf: size, flags, ordinal 1, "_g", no edges.
    patch(b, b"_f\0\x06\x04\x00\x80\x80\x01\0\0\0\0", b"_f\0\x06\x05\x08\x01_g\0\0\0\0")
    assert bound(start(MAC), path) == {"_f": "liba.dylib"}
    dylib(a, defines("f"))
    (failure,) = start(MAC).open(str(path)).failures
    assert [image.path for image in failure.scope] == [str(a)]


@BOTH_FORMS
def test_a_flat_lookup_takes_the_first_visible_image(tmp_path, form):
    program = mac_program(tmp_path / "python", defines("PyList_New"))
    inner = dylib(tmp_path / "libinner.dylib", defines("g"))
    local = dylib(tmp_path / "liblocal.dylib", defines("f", "g"), inner, **HERE)
    extension = bundle(tmp_path / "e.so", defines("f", "g"))
    path = bundle(tmp_path / "m.so", calls("PyList_New", "f", "g"), form)
    process = start(MAC, program)
    process.open(str(local))
    assert process.open(str(path)).error.endswith("symbol not found in flat namespace '_f'")
    process.open(str(extension))
    twin = process.fork()
    expected = {"_PyList_New": "python", "_f": "e.so", "_g": "libinner.dylib"}
    assert bound(twin, path) == expected
    process.open(str(local), Mode.GLOBAL)
    assert bound(process, path)["_f"] == "liblocal.dylib"


def test_pythons_symbols_are_checked_only_against_a_program(tmp_path):
    path = str(bundle(tmp_path / "m.so", calls("PyList_New", "_ZdlPv", "objc_msgSend")))
    assert start(MAC).open(path).error is None
    (failure,) = start(MAC, mac_program(tmp_path / "python")).open(path).failures
    assert lacking(failure) == ["_PyList_New"]


def test_a_flat_symbol_in_apples_style_is_unchecked_once_a_framework_is_loaded(tmp_path):
    path, process = str(bundle(tmp_path / "m.so", calls("CFRelease"))), start(MAC)
    assert lacking(process.open(path).failures[0]) == ["_CFRelease"]
    metal = dylib(tmp_path / "stub", name="/System/Library/Frameworks/Metal.framework/Metal")
    process.open(str(dylib(tmp_path / "libgpu.dylib", "", metal)))
    outcome = process.open(path)
    assert (outcome.error, len(outcome.unchecked)) == (None, 1)


def test_in_a_flat_namespace_file_a_c_symbol_may_be_the_systems(tmp_path):
    path = bundle(tmp_path / "m.so", calls("malloc", "_ZN3c101fEv"), "-flat_namespace")
    outcome = start(MAC).open(str(path))
    assert lacking(outcome.failures[0]) == ["__ZN3c101fEv"]
    assert [file.path for file, _ in outcome.unchecked] == [str(path)]


def test_an_import_from_the_bundle_loader_is_sought_in_the_program(tmp_path):
    host = mac_program(tmp_path / "host", defines("f"))
    path = macho(tmp_path / "plugin", calls("f"), "-bundle", "-bundle_loader", host)
    assert bound(start(MAC, host), path) == {"_f": "host"}
    process = start(MAC, mac_program(tmp_path / "other"))
    process.open(str(dylib(tmp_path / "liba.dylib", defines("f"))), Mode.GLOBAL)
    assert lacking(process.open(str(path)).failures[0]) == ["_f"]


@BOTH_FORMS
def test_the_first_weak_definition_wins_unless_one_is_strong(tmp_path, form):
    first, second, last = (bundle(tmp_path / f"{n}.so", WEAK_DEFINITION, form) for n in "abc")
    unrelated = bundle(tmp_path / "unrelated.so", defines("w"))
    strong = bundle(tmp_path / "strong.so", defines("w") + "__attribute__((weak)) int other = 1;")
    process = start(MAC)
    process.open(str(unrelated))
    process.open(str(first))
    assert bound(process, second) == {"_w": "a.so"}
    process.open(str(strong))
    assert bound(process, last) == {"_w": "strong.so"}


@BOTH_FORMS
def test_a_hidden_library_prefers_its_dependencys_weak_definition(tmp_path, form):
    inner = dylib(tmp_path / "liba.dylib", WEAK_DEFINITION, form)
    outer = dylib(tmp_path / "libb.dylib", WEAK_DEFINITION, inner, form, **HERE)
    assert bound(start(MAC), outer) == {"_w": "liba.dylib"}


@BOTH_FORMS
def test_a_weak_library_or_import_may_be_absent(tmp_path, form):
    a, b = (
        dylib(tmp_path / "liba.dylib", defines("f")),
        dylib(tmp_path / "libb.dylib", defines("g")),
    )
    source = "int g(void) __attribute__((weak_import));" + calls("f", "g")
    path = bundle(tmp_path / "m.so", source, "-weak_library", a, b, form, **HERE)
    a.unlink()
    dylib(b)
    assert bound(start(MAC), path) == {}


def test_a_strong_import_needs_its_weak_library(tmp_path):
    a = dylib(tmp_path / "liba.dylib", defines("f"))
    path = bundle(tmp_path / "m.so", calls("f"), a, **HERE)
    a.unlink()
    load_dylib = bytes.fromhex("0c000000 30000000 18000000")
    patch(path, load_dylib, bytes.fromhex("18000080") + load_dylib[4:])
    (failure,) = start(MAC).open(str(path)).failures
    assert isinstance(failure, LibraryNotFound)
    assert failure.name == "@rpath/liba.dylib"
    assert "Symbol not found: _f" in failure.message


@pytest.mark.parametrize("fault", ["is hidden", "has no weak definition"])
def test_a_weak_definition_is_not_sought_in_a_linked_library_that(tmp_path, fault):
    a = dylib(tmp_path / "liba.dylib", "__attribute__((weak)) " + defines("_Z1wv"))
    chained, opcodes = (
        bundle(tmp_path / f"{name}.so", calls("_Z1wv"), a, form, **HERE)
        for name, form in (("m", "-fixup_chains"), ("n", "-no_fixup_chains"))
    )
    assert bound(start(MAC), chained) == {"__Z1wv": "liba.dylib"}
    process = start(MAC)
    if fault == "is hidden":
        process.open(str(a))
    else:
        dylib(a, defines("_Z1wv"))
    assert process.open(str(chained)).error.endswith("weak-def export from some loaded dylib")
    # The older form binds to the library first, and only then looks for an earlier definition.
    assert bound(process, opcodes) == {"__Z1wv": "liba.dylib"}


@BOTH_FORMS
def test_a_hidden_library_falls_back_to_its_own_weak_definition(tmp_path, form):
    path = dylib(tmp_path / "liba.dylib", WEAK_DEFINITION, form)
    assert bound(start(MAC), path) == {"_w": "liba.dylib"}
