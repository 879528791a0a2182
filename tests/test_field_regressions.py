"""Faults that the field trial showed, each in a tiny environment."""

import json

import pytest

from symgraph.runtime.python.reading.outline import make_outline
from symgraph.runtime.python.reading.text import Text, statement_starts
from tests.environments import Prefix, distribution, report
from tests.toolchain import library, program


@pytest.fixture
def prefix(tmp_path):
    return Prefix(tmp_path / "env")


def loud(prefix, *options):
    findings = report("scan", prefix.root, *options)["findings"]
    return [finding for finding in findings if finding["severity"] != "note"]


def user_of(prefix, name, *libraries, depends=()):
    """A conda package with one top-level extension module."""
    module = prefix.extension(name, needs=libraries, rpath="$ORIGIN/../..")
    prefix.conda(name, "1.0", module, depends=depends)
    return module


def test_a_removed_package_is_named_through_the_packages_that_stand_for_it(prefix):
    gone = library(prefix.lib / "libquux.so.5")
    prefix.conda("quux-runtime", "5.0", depends=["libquux5 >=5", "__glibc >=2.17"])
    user_of(prefix, "app", gone, depends=["python", "quux-runtime"])
    gone.unlink()
    [finding] = loud(prefix)
    assert "quux-runtime 5.0 requires libquux5, which is not installed" in finding["message"]
    assert finding["fix"] == "`conda install 'libquux5>=5'`"


def test_a_dead_link_is_laid_to_the_package_that_held_its_target(prefix):
    target = library(prefix.lib / "libfastmath-r3.so", soname="libsums.so.3")
    (link := prefix.lib / "libsums.so.3").symlink_to(target.name)
    prefix.conda("libsums", "3.0", link, depends=["libfastmath"])
    user_of(prefix, "app", link, depends=["libsums"])
    target.unlink()
    [finding] = loud(prefix)
    assert finding["fix"] == "`conda install libfastmath`"


@pytest.mark.parametrize(("depends", "severities"), [(["openmpi"], ["error"]), ([], [])])
def test_mpi_is_the_machines_only_if_no_package_was_to_bring_it(prefix, depends, severities):
    gone = library(prefix.lib / "libmpi.so.999")
    user_of(prefix, "app", gone, depends=depends)
    gone.unlink()
    assert [finding["severity"] for finding in loud(prefix)] == severities


def test_a_wheels_unrelated_unmet_requirement_is_not_blamed(prefix):
    gone = library(prefix.lib / "libquux.so.5")
    prefix.pip("app", "1.0", prefix.extension("app", needs=[gone]), requires=["colorama"])
    gone.unlink()
    [finding] = loud(prefix)
    assert "colorama" not in finding["message"]


def test_the_libraries_of_one_replaced_package_are_one_finding(prefix):
    for name in ("left", "right"):
        old = library(prefix.lib / f"lib{name}.so.1")
        user_of(prefix, name, old, depends=["kit >=1,<2"])
        old.unlink()
    prefix.conda("kit", "2.0", *(library(prefix.lib / f"lib{n}.so.2") for n in ("left", "right")))
    [finding] = loud(prefix)
    assert finding["fix"] == "`conda install 'kit>=1,<2'`"


def test_many_copies_of_one_library_are_one_note_and_programs_are_left_out(prefix):
    for size, name in enumerate(("one", "two", "three", "tool"), 1):
        source = "".join(f"char table{index}[{size}] = {{1}};" for index in range(60))
        if name == "tool":
            file = program(prefix.root / "bin/tool", source + "int main() {}", "-rdynamic")
        else:
            file = prefix.extension(name, source)
        prefix.conda(name, "1.0", file)
    findings = report("scan", prefix.root)["findings"]
    [note] = [finding for finding in findings if finding["rule"] == "duplicate-provider"]
    named = {each["package"]["name"] for each in (note, *note["related"])}
    assert named == {"one", "two", "three"}


def test_a_link_that_replaced_a_link_is_not_said_to_have_split_a_library(prefix):
    link = prefix.lib / "libstore.so"
    for name, version in (("store", "3.1"), ("libstore", "3.9")):
        link.unlink(missing_ok=True)
        target = library(prefix.lib / f"libstore.so.{version}", f"int v = {version[-1]};")
        link.symlink_to(target.name)
        prefix.conda(name, version, link, target)
    [finding] = loud(prefix)
    assert "had made it a link" not in finding["message"]


def test_calls_on_an_imported_module_are_not_taken_for_its_definitions():
    calls = "".join(f"_native.register{index}(1)\n" for index in range(5))
    source = f"import _native\n{calls}"
    outline = make_outline(Text(source, statement_starts(source)), imports_only=False)
    assert sorted(outline.leads) == [f"_native.register{index}" for index in range(5)]


def test_a_preloaded_copy_is_laid_to_the_variable(prefix, tmp_path):
    right = library(prefix.lib / "libquux.so.1", "void fresh(void) {}")
    wrong = library(tmp_path / "old/libquux.so.1")
    source = "void fresh(void); void use(void) { fresh(); }"
    prefix.extension("app", source, needs=[right], rpath="$ORIGIN/../..")
    [finding] = loud(prefix, f"--setenv=LD_PRELOAD={wrong}")
    assert finding["fix"] == f"take {wrong} out of LD_PRELOAD, or unset it"


def test_a_module_tagged_for_another_processor_is_not_blamed_on_the_python(prefix):
    module = prefix.extension("app", suffix=".cpython-312-s390x-linux-gnu.so")
    content = module.read_bytes()
    module.write_bytes(content[:18] + b"\x16\0" + content[20:])
    [finding] = loud(prefix)
    assert finding["message"].startswith("app was built for another machine\n")


def test_a_deleted_library_is_reported_though_no_load_fails(prefix):
    gone = library(prefix.site / "app/libcore.so")
    prefix.pip("app", "1.0", prefix.module("app/__init__.py"), gone)
    gone.unlink()
    [finding] = loud(prefix)
    assert (finding["severity"], finding["path"]) == ("warning", str(gone))


def test_a_conda_package_that_pip_upgraded_has_lost_nothing(prefix):
    gone = prefix.extension("old")
    prefix.conda("app", "1.0", gone)
    gone.unlink()
    prefix.pip("app", "2.0", prefix.extension("app"))
    assert loud(prefix) == []


def test_a_wheel_for_musl_is_not_told_to_install_musl(prefix, tmp_path):
    musl = library(tmp_path / "libc.musl-x86_64.so.1")
    prefix.pip("app", "1.0", prefix.extension("app", needs=[musl]))
    [finding] = loud(prefix)
    assert "Alpine, so app was built for those" in finding["message"]
    assert "app==1.0" in finding["fix"]


def test_a_failing_import_is_shown_before_a_failing_helper_program(prefix):
    gone = library(prefix.lib / "libquux.so.5")
    program(prefix.root / "bin/helper", "int main() {}", needs=[gone])
    user_of(prefix, "app", gone)
    gone.unlink()
    [finding] = loud(prefix)
    assert "`import app` fails" in finding["message"]


def test_an_unmet_requirement_far_from_the_user_is_not_blamed(prefix):
    gone = library(prefix.lib / "libquux.so.5")
    prefix.conda("kit", "1.0", depends=["fonts"])
    user_of(prefix, "app", gone, depends=["kit"])
    gone.unlink()
    [finding] = loud(prefix)
    assert "fonts" not in finding["message"]


def test_the_wrong_variant_of_the_right_version_is_named(prefix):
    store = library(prefix.lib / "libstore.so.1", "void store_open(void) {}")
    record = prefix.conda("store", "1.0", store)
    record.write_text(json.dumps(json.loads(record.read_text()) | {"build": "serial_0"}))
    source = "void store_share(void); void use(void) { store_share(); }"
    module = prefix.extension("app", source, needs=[store], rpath="$ORIGIN/../..")
    prefix.conda("app", "1.0", module, depends=["store >=1 mpi_*"])
    [finding] = loud(prefix)
    assert "the build serial_0 is installed" in finding["message"]
    assert finding["fix"] == "`conda install 'store >=1 mpi_*'`"


def test_an_overwritten_link_explains_the_symbols_that_its_target_lacks(prefix):
    link = prefix.lib / "libtype.so.6"
    for name, source in (("libtype6", "void type_new(void) {}"), ("type", "int type_old;")):
        link.unlink(missing_ok=True)
        target = library(prefix.lib / f"libtype.so.6.{len(name)}", source, soname=link.name)
        link.symlink_to(target.name)
        prefix.conda(name, "1.0", link, target)
    source = "void type_new(void); void use(void) { type_new(); }"
    prefix.extension("app", source, needs=[link], rpath="$ORIGIN/../..")
    assert "was overwritten by" in loud(prefix)[0]["message"]


def test_a_record_kept_off_the_search_path_has_lost_nothing(prefix):
    gone = library(prefix.root / "share/licences/libcore.so")
    distribution(gone.parent, "app", "1.0", gone)
    gone.unlink()
    assert loud(prefix) == []


def test_a_stranger_that_a_variable_brings_in_is_laid_to_the_variable(prefix, tmp_path):
    own, other = prefix.site / "app.libs", tmp_path / "other"
    core, bus = library(own / "libcore.so.6"), library(own / "libbus.so.6")
    other_core = library(other / "libcore.so.6", "void fresh(void) {}")
    source = "void fresh(void); void use(void) { fresh(); }"
    library(other / "libbus.so.6", source, needs=[other_core], rpath="$ORIGIN")
    gui = library(own / "libgui.so.6", needs=[bus], runpath="$ORIGIN")
    prefix.extension("app", needs=[core, gui], rpath="$ORIGIN/app.libs")
    [finding] = loud(prefix, f"--setenv=LD_LIBRARY_PATH={other}")
    assert finding["fix"] == f"take {other} out of LD_LIBRARY_PATH, or unset it"
