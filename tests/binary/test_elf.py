import re
import shutil
import struct
import subprocess

import pytest

from symgraph.binary import codec
from symgraph.binary.reader import read
from symgraph.binary.record import Defect, Kind, Need, SearchPath, VersionNeed
from symgraph.binary.symbols import Trait
from tests.toolchain import library, program

SOURCE = """
int outside(void); __attribute__((weak)) int optional(void); extern int counter;
int table[10];
__attribute__((visibility("hidden"))) int secret(void) { return counter; }
int run(void) { return outside() + optional() + secret() + table[0]; }
"""


def traits(table, name):
    return [Trait(int(table.traits[row])) for row in table.find(name)]


def readelf_count(path):
    output = subprocess.check_output(["readelf", "--dyn-syms", path], text=True)
    return int(re.search(r"contains (\d+) entr", output)[1])


def without_section_headers(path):
    data = bytearray(path.read_bytes())
    data[0x28:0x30], data[0x3C:0x40] = bytes(8), bytes(4)
    path.write_bytes(data)


def test_exports_and_imports(tmp_path):
    binary = read(str(library(tmp_path / "liba.so", SOURCE)))
    assert {"run", "table"} <= set(binary.exports.names())
    assert not {"secret", "outside"} & set(binary.exports.names())
    assert binary.exports.sizes[binary.exports.find("table")] == [40]
    assert Trait.LAZY | Trait.SKIPS_STUBS in traits(binary.imports, "outside")[0]
    assert Trait.WEAK in traits(binary.imports, "optional")[0]
    assert Trait.LAZY not in traits(binary.imports, "counter")[0]
    assert Trait.OWN | Trait.DATA in traits(binary.imports, "table")[0]


def test_dynamic_entries_and_versions(tmp_path):
    versions = "V1 { global: outside; };"
    dependency = library(tmp_path / "libdep.so.1", "int outside(void) {}", versions=versions)
    flags = ("-Wl,-z,now", "-Wl,--auxiliary=libfast.so")
    path = library(tmp_path / "liba.so", SOURCE, *flags, needs=[dependency], rpath="$ORIGIN::/opt")
    binary = read(str(path))
    needs = {dependency.name: dependency.need for dependency in binary.dependencies}
    assert (needs["libdep.so.1"], needs["libfast.so"]) == (Need.REQUIRED, Need.AUXILIARY)
    assert binary.search_paths == (SearchPath("RPATH", ("$ORIGIN", "", "/opt")),)
    assert VersionNeed("libdep.so.1", "V1") in binary.version_needs
    assert binary.imports.version(binary.imports.find("outside")[0]) == "V1"
    assert (binary.soname, binary.elf.flags) == ("liba.so", ("NOW",))
    assert read(str(dependency)).version_definitions == ("libdep.so.1", "V1")


@pytest.mark.parametrize("style", ["gnu", "sysv", "both"])
def test_symbol_count_is_readelfs_even_without_section_headers(tmp_path, style):
    source = SOURCE + "".join(f"int f{n}(void) {{ return {n}; }}" for n in range(300))
    path = library(tmp_path / "liba.so", source, f"-Wl,--hash-style={style}")
    expected = readelf_count(path)
    without_section_headers(path)
    assert read(str(path)).symbol_count == expected


@pytest.mark.skipif(
    not (shutil.which("clang") and shutil.which("ld.lld")), reason="needs clang and lld"
)
@pytest.mark.parametrize(
    ("triple", "target"),
    [
        ("i686-linux-gnu", ("i686", 32, True)),
        ("armv7a-linux-gnueabihf", ("armv7l", 32, True)),
        ("powerpc-linux-gnu", ("ppc", 32, False)),
        ("powerpc64le-linux-gnu", ("ppc64le", 64, True)),
        ("aarch64_be-linux-gnu", ("aarch64", 64, False)),
    ],
)
def test_any_word_size_and_byte_order(tmp_path, triple, target):
    (tmp_path / "a.c").write_text(SOURCE)
    (tmp_path / "a.map").write_text("V1 { global: run; table; };")
    subprocess.run(["clang", f"--target={triple}", "-fPIC", "-c", "a.c"], cwd=tmp_path, check=True)
    link = ["ld.lld", "-shared", "a.o", "-soname=liba.so.1", "--version-script=a.map", "-rpath=/x"]
    subprocess.run(link, cwd=tmp_path, check=True)
    binary = read(str(tmp_path / "a.out"))
    assert (binary.target.machine, binary.target.bits, binary.target.little_endian) == target
    assert (binary.soname, binary.search_paths[0].folders) == ("liba.so.1", ("/x",))
    assert binary.exports.version(binary.exports.find("run")[0]) == "V1"
    assert Trait.LAZY in traits(binary.imports, "outside")[0]
    assert binary.symbol_count == readelf_count(tmp_path / "a.out")


@pytest.mark.skipif(not shutil.which("patchelf"), reason="needs patchelf")
def test_tables_that_patchelf_moved(tmp_path):
    path = library(tmp_path / "liba.so", SOURCE)
    subprocess.run(["patchelf", "--set-rpath", "/long" * 200, path], check=True)
    subprocess.run(["patchelf", "--add-needed", "libextra.so", path], check=True)
    binary = read(str(path))
    assert binary.search_paths[0].folders == ("/long" * 200,)
    assert binary.dependencies[0].name == "libextra.so"
    assert binary.symbol_count == readelf_count(path)


@pytest.mark.parametrize("flag", ["-pie", "-no-pie"])
def test_a_program_is_not_a_library(tmp_path, flag):
    binary = read(str(program(tmp_path / "a", "int main() {}", "-fPIE", flag)))
    assert binary.kind is Kind.PROGRAM
    assert "/ld" in binary.interpreter


def test_names_that_are_not_utf8_survive_the_codec(tmp_path):
    path = library(tmp_path / "liba.so", "int cafeX;", soname="libcafeX.so")
    path.write_bytes(path.read_bytes().replace(b"cafeX", b"cafe\xe9"))
    binary = codec.decode(codec.encode(read(str(path))))
    assert binary.soname == "libcafe\udce9.so"
    assert len(binary.exports.find("cafe\udce9")) == 1


def test_files_for_the_linker_or_debugger_are_told_apart(tmp_path):
    path = library(tmp_path / "liba.so", SOURCE, "-g")
    subprocess.run(["objcopy", "--only-keep-debug", path, tmp_path / "debug.so"], check=True)
    program(tmp_path / "object", SOURCE, "-c")
    (tmp_path / "script.so").write_text("INPUT(liba.so.1 -ltinfo)\n")
    assert read(str(tmp_path / "debug.so")).defect is Defect.DEBUG_INFO
    assert read(str(tmp_path / "object")).defect is Defect.LINKER_INPUT
    assert read(str(tmp_path / "script.so")).defect is Defect.LINKER_INPUT


def test_a_billion_symbols_are_refused(tmp_path):
    path = library(tmp_path / "liba.so", SOURCE, "-Wl,--hash-style=sysv")
    sections = subprocess.check_output(["readelf", "-SW", path], text=True)
    offset = int(re.search(r"\.hash +HASH +\w+ (\w+)", sections)[1], 16)
    data = bytearray(path.read_bytes())
    struct.pack_into("=I", data, offset + 4, 10**9)
    path.write_bytes(data)
    refusal = read(str(path))
    assert refusal.defect is Defect.UNREAD
    assert refusal.reason == "claims 1,000,000,000 symbols, and the limit is 5,000,000"
