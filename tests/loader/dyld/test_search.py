from pathlib import Path

import pytest

from symgraph.loader.failures import FileRefused, HostTooOld, LibraryNotFound, VersionNotFound
from symgraph.loader.image import ASSUMED, NOT_FOUND
from tests.foreign_toolchain import (
    MAC,
    bundle,
    dylib,
    loader,
    mac_program,
    patch,
    resolved,
    start,
    universal,
)

A = "@rpath/liba.dylib"
OLD_SDK = ("macos", "11.0", "13.3")


def module(tmp_path, *flags, **options):
    return str(bundle(tmp_path / "pkg/m.so", "", *flags, **options))


def test_a_loaded_install_name_needs_no_rpath(tmp_path):
    library = dylib(tmp_path / "elsewhere/liba.dylib")
    path, process = module(tmp_path, library), start(MAC)
    assert process.open(path).error == (
        f"dlopen({path}, 0x0002): Library not loaded: {A}\n"
        f"  Referenced from: {path}\n  Reason: no LC_RPATH's found"
    )
    assert list(process.links) == [process.program]
    twin = process.fork()
    process.open(str(library))
    assert resolved(process.open(path), A) == library
    assert twin.open(path).error


def test_an_equal_leaf_name_is_another_library(tmp_path):
    own = dylib(tmp_path / "pkg/liba.dylib", name="@loader_path/liba.dylib")
    path, process = module(tmp_path, own), start(MAC)
    process.open(str(dylib(tmp_path / "other/liba.dylib")))
    assert resolved(process.open(path), "@loader_path/liba.dylib") == own


def test_one_file_under_two_paths_loads_once(tmp_path):
    library = dylib(tmp_path / "liba.dylib")
    (tmp_path / "link.dylib").symlink_to(library)
    process = start(MAC)
    assert process.open(str(library)).root is process.open(str(tmp_path / "link.dylib")).root


def test_the_rpath_stack_runs_from_the_requester_to_the_program(tmp_path):
    a = dylib(tmp_path / "built/liba.dylib")
    b = dylib(tmp_path / "pkg/b/libb.dylib", "", a, rpaths=["@loader_path/own"])
    path = module(tmp_path, b, rpaths=["@loader_path/b"])
    caller = dylib(tmp_path / "caller/libcaller.dylib", rpaths=["@loader_path"])
    program = mac_program(tmp_path / "bin/python", rpaths=["@executable_path/../lib"])
    process = start(MAC, program)
    (failure,) = process.open(path, caller=process.open(str(caller)).root).failures
    assert isinstance(failure, LibraryNotFound)
    folders = [Path(attempt.folder).relative_to(tmp_path) for attempt in failure.attempts]
    assert list(map(str, folders)) == ["pkg/b/own", "pkg/b", "caller", "bin/../lib"]
    assert f"tried: '{tmp_path}/pkg/b/own/liba.dylib' (no such file), " in failure.message


def test_direct_dependencies_load_before_any_of_theirs(tmp_path):
    deepest = dylib(tmp_path / "pkg/libe.dylib")
    a = dylib(tmp_path / "pkg/liba.dylib", "", dylib(tmp_path / "pkg/libc.dylib", "", deepest))
    b = dylib(tmp_path / "pkg/libb.dylib", "", dylib(tmp_path / "pkg/libd.dylib"))
    outcome = start(MAC).open(module(tmp_path, a, b, rpaths=["@loader_path"]))
    assert "".join(Path(image.path).stem[-1] for image in outcome.links) == "mabced"


def test_the_library_path_beats_an_absolute_name_and_the_fallback_does_not(tmp_path):
    name = str(tmp_path / "own/liba.dylib")
    own, other = dylib(name, name=name), dylib(tmp_path / "other/liba.dylib")
    path = module(tmp_path, own)

    def winner(variable):
        return resolved(start(MAC, variables={variable: str(other.parent)}).open(path), name)

    assert winner("DYLD_LIBRARY_PATH") == other
    assert winner("DYLD_FALLBACK_LIBRARY_PATH") == own
    own.unlink()
    assert winner("DYLD_FALLBACK_LIBRARY_PATH") == other


def test_frameworks_have_variables_of_their_own(tmp_path):
    name = "/nowhere/Kit.framework/Versions/A/Kit"
    kit = dylib(tmp_path / "frameworks/Kit.framework/Versions/A/Kit", name=name)
    variables = {"DYLD_FRAMEWORK_PATH": str(tmp_path / "frameworks")}
    assert resolved(start(MAC, variables=variables).open(module(tmp_path, kit)), name) == kit


@pytest.mark.parametrize("protection", ["__RESTRICT", "hardened runtime", "system folder"])
def test_a_protected_program_ignores_the_variables(tmp_path, protection):
    path = module(tmp_path, dylib(tmp_path / "other/liba.dylib"))
    source = '__attribute__((section("__RESTRICT,__restrict"))) int x = 1;'
    program = mac_program(
        tmp_path / ("usr/bin/python" if protection == "system folder" else "python"),
        source if protection == "__RESTRICT" else "",
    )
    if protection == "hardened runtime":
        patch(program, bytes.fromhex("0002040000020002"), bytes.fromhex("0002040000030002"))
    machine = {"sysroot": tmp_path, "variables": {"DYLD_LIBRARY_PATH": "/other"}}
    assert resolved(start(MAC, program, **machine).open(path), A) == NOT_FOUND
    assert start(MAC, **machine).open(path).error is None


def test_default_fallback_folders_serve_only_old_sdks(tmp_path):
    library = dylib(tmp_path / "usr/local/lib/liba.dylib")
    for options, expected in (({"platform": OLD_SDK}, library), ({}, NOT_FOUND)):
        path = module(tmp_path, library, **options)
        assert resolved(start(MAC, sysroot=tmp_path).open(path), A) == expected


def test_system_libraries_are_assumed_but_a_search_finds_only_known_ones(tmp_path):
    named = dylib(tmp_path / "named", name="/usr/lib/libanything.dylib")
    known, unknown = dylib(tmp_path / "libc++.1.dylib"), dylib(tmp_path / "liba.dylib")
    outcome = start(MAC).open(module(tmp_path, named, known, unknown, rpaths=["/usr/lib"]))
    assert resolved(outcome, "/usr/lib/libanything.dylib") == ASSUMED
    assert resolved(outcome, "@rpath/libc++.1.dylib") == ASSUMED
    assert outcome.error.endswith("'/usr/lib/liba.dylib' (no such file, not in dyld cache)")


def test_a_name_that_the_machine_vouches_for_is_assumed(tmp_path):
    path = module(tmp_path, dylib(tmp_path / "liba.dylib"))
    assert resolved(start(MAC, is_assumed=A.__eq__).open(path), A) == ASSUMED


def test_a_bare_name_is_sought_along_the_rpaths(tmp_path):
    library = dylib(tmp_path / "lib/liba.dylib")
    program = mac_program(tmp_path / "bin/python", rpaths=["@loader_path/../lib/"])
    assert start(MAC, program).open("liba.dylib").root.file.path == str(library)


def test_a_bare_install_name_is_not_sought_along_the_rpaths(tmp_path):
    library = dylib(tmp_path / "pkg/liba.dylib", name="liba.dylib")
    outcome = start(MAC).open(module(tmp_path, library, rpaths=["@loader_path"]))
    assert outcome.error.endswith("tried: 'liba.dylib' (no such file)")


def test_dlopen_of_a_leaf_name_tries_the_rpaths_then_usr_lib_then_the_working_folder(tmp_path):
    process = start(MAC, mac_program(tmp_path / "python", rpaths=["/own"]))
    assert process.open("libc.dylib").error is None
    assert process.open("liba.dylib").error.endswith(
        "tried: '/own/liba.dylib' (no such file), "
        "'/usr/lib/liba.dylib' (no such file, not in dyld cache), 'liba.dylib' (no such file)"
    )
    loaded = process.open(str(dylib(tmp_path / "elsewhere/liba.dylib"))).root
    assert process.open("liba.dylib").root is loaded


def test_dlopen_of_a_path_falls_back_only_for_a_framework(tmp_path):
    dylib(tmp_path / "liba.dylib")
    dylib(tmp_path / "Kit.framework/Kit")
    names = ("DYLD_FALLBACK_LIBRARY_PATH", "DYLD_FALLBACK_FRAMEWORK_PATH")
    process = start(MAC, variables=dict.fromkeys(names, str(tmp_path)))
    assert process.open("/nowhere/liba.dylib").error
    assert process.open("/nowhere/Kit.framework/Kit").error is None
    assert process.open("liba.dylib").error is None


@pytest.mark.parametrize(
    ("sdk", "system", "failures", "warnings"),
    [("14.0", None, 0, 0), ("15.0", None, 0, 1), ("26.0", None, 1, 0), ("26.0", (15, 3), 0, 0)],
)
def test_a_library_linked_twice(tmp_path, sdk, system, failures, warnings):
    both = [dylib(tmp_path / f"pkg/lib{letter}.dylib") for letter in "ab"]
    path = module(tmp_path, *both, rpaths=["@loader_path"], platform=("macos", "11.0", sdk))
    patch(Path(path), b"libb.dylib", b"liba.dylib")
    outcome = start(MAC, system_version=system).open(path)
    assert (len(outcome.failures), len(outcome.warnings)) == (failures, warnings)
    assert all(f"linked dylib '{A}'" in f.message for f in outcome.failures + outcome.warnings)


def test_only_arm_code_needs_a_signature(tmp_path):
    (failure,) = start(MAC).open(module(tmp_path, "-no_adhoc_codesign")).failures
    assert failure.reason.startswith("has no code signature")
    for arch, starts in (("arm64", False), ("x86_64", True)):
        program = mac_program(tmp_path / arch, "", "-no_adhoc_codesign", arch=arch)
        assert (loader(MAC).start(str(program))[1].error is None) == starts


def test_a_file_for_another_machine_is_passed_over(tmp_path):
    intel = dylib(tmp_path / "pkg/first/liba.dylib", arch="x86_64")
    arm = dylib(tmp_path / "liba.dylib")
    path = module(tmp_path, arm, rpaths=["@loader_path/first", "@loader_path"])
    (failure,) = start(MAC).open(path).failures
    assert isinstance(failure, FileRefused)
    assert failure.file.path == str(intel)
    assert "incompatible architecture (have 'x86_64', need 'arm64')" in failure.message
    fat = universal(tmp_path / "pkg/liba.dylib", intel, arm)
    assert resolved(start(MAC).open(path), A) == fat


def test_a_library_for_ios_is_foreign(tmp_path):
    path, dyld = dylib(tmp_path / "liba.dylib", platform=("ios", "14.0", "14.0")), loader(MAC)
    assert dyld.foreign(dyld.machine.files.open(str(path))).startswith("is built for iOS")


def test_a_newer_minimum_os_is_a_warning(tmp_path):
    path = module(tmp_path, platform=("macos", "15.0", "15.0"))
    outcome = start(MAC, system_version=(13, 0)).open(path)
    (warning,) = outcome.warnings
    assert isinstance(warning, HostTooOld)
    assert (outcome.error, warning.needed, warning.present) == (None, (15, 0), (13, 0))
    assert not start(MAC, system_version=(15,)).open(path).warnings


def test_no_arm_mac_is_older_than_macos_11(tmp_path):
    assert not start(MAC, system_version=(10, 9)).open(module(tmp_path)).warnings


def test_only_old_dyld_compares_compatibility_versions(tmp_path):
    def provider(version):
        flags = ("-compatibility_version", version)
        return dylib(tmp_path / "pkg/liba.dylib", "", *flags, platform=("macos", "10.9", "11.0"))

    path = module(tmp_path, provider("2.0"), rpaths=["@loader_path"])
    provider("1.0")
    (failure,) = start(MAC, system_version=(11, 0)).open(path).failures
    assert isinstance(failure, VersionNotFound)
    assert failure.message.endswith("2.0.0 or later, but liba.dylib provides version 1.0.0")
    assert start(MAC, system_version=(12, 0)).open(path).error is None


@pytest.mark.parametrize(
    ("sdk", "system", "failures", "warnings"),
    [("14.0", (15, 4), 0, 1), ("14.0", (14, 0), 0, 0), ("14.0", None, 0, 0), ("26.0", None, 1, 0)],
)
def test_a_repeated_rpath(tmp_path, sdk, system, failures, warnings):
    path = module(tmp_path, rpaths=["/one", "/one/", "/two"], platform=("macos", "11.0", sdk))
    assert not start(MAC).open(path).warnings
    patch(Path(path), b"/two", b"/one")
    outcome = start(MAC, system_version=system).open(path)
    assert (len(outcome.failures), len(outcome.warnings)) == (failures, warnings)
    assert all("duplicate LC_RPATH" in each.message for each in outcome.failures + outcome.warnings)


def test_a_program_that_fails_to_start_keeps_its_images(tmp_path):
    program = mac_program(tmp_path / "tool", "", dylib(tmp_path / "gone/liba.dylib"))
    process, outcome = loader(MAC).start(str(program))
    assert outcome.error.startswith(f"dyld: Library not loaded: {A}")
    assert [image.path for image in process.links] == [str(program)]


def test_an_intel_program_runs_on_arm_with_intel_libraries(tmp_path):
    library = dylib(tmp_path / "liba.dylib", arch="x86_64")
    program = str(mac_program(tmp_path / "tool", "", library, arch="x86_64", rpaths=[tmp_path]))
    assert loader(MAC).start(program)[1].error is None
    dylib(library)
    assert "(have 'arm64', need 'x86_64')" in loader(MAC).start(program)[1].error


def test_a_macs_paths_ignore_case(tmp_path):
    library = dylib(tmp_path / "pkg/liba.dylib")
    path = module(tmp_path, library, "-rpath", "@loader_path")
    library.rename(tmp_path / "pkg/LibA.dylib")
    assert start(MAC).open(path).error is None
