import pytest

from symgraph.binary.reader import read
from symgraph.binary.record import Binary, Defect, Dependency, Kind, Need, Unreadable
from symgraph.binary.symbols import Trait
from tests.foreign_toolchain import WINDOWS, dll, libraries, read_damaged


def test_imports_name_a_dll_and_a_symbol_or_ordinal(tmp_path):
    imports = {"a.dll": ["f", "g @7 NONAME"], "late.dll": ["h"]}
    binary = read(str(dll(tmp_path / "é.pyd", imports=imports, delayed=["late.dll"])))
    assert (binary.target, binary.kind) == (WINDOWS, Kind.LIBRARY)
    assert binary.dependencies == (Dependency("a.dll"), Dependency("late.dll", Need.DELAYED))
    assert libraries(binary.imports) == {"f": "a.dll", "#7": "a.dll", "h": "late.dll"}
    assert binary.imports.names(binary.imports.has(Trait.LAZY).nonzero()[0]) == ["h"]


def test_exports_keep_their_ordinals_and_targets(tmp_path):
    exports = ["f,@3", "hidden,@7,NONAME", "same=b.same", "moved=b.2.dll.there"]
    binary = read(str(dll(tmp_path / "a.dll", exports)))
    assert libraries(binary.exports) == {"f": "", "#7": "", "same": "b.dll", "moved": "b.2.dll"}
    assert binary.renamed == (("moved", "there"),)
    assert binary.pe.ordinals[binary.exports.find("f")[0]] == 3


def test_a_program_for_another_machine(tmp_path):
    binary = read(str(dll(tmp_path / "tool.exe", machine="arm64", toolset=(14, 42))))
    assert (binary.target.machine, binary.kind) == ("aarch64", Kind.PROGRAM)
    assert binary.pe.linker == (14, 42)


@pytest.mark.parametrize("kept", [100, 400, -1])
def test_a_file_cut_short_is_not_an_empty_library(tmp_path, kept):
    path = dll(tmp_path / "a.dll", ["f"])
    path.write_bytes(path.read_bytes()[:kept])
    assert read(str(path)).defect is Defect.TRUNCATED


def test_a_dos_program_is_no_pe_file(tmp_path):
    (tmp_path / "old.exe").write_bytes(b"MZ" + bytes(200))
    assert read(str(tmp_path / "old.exe")).defect is Defect.NOT_BINARY


def test_damage_gives_a_record_or_a_reason(tmp_path):
    path = dll(tmp_path / "a.dll", ["f", "g=b.h"], {"c.dll": ["i"], "d.dll": ["j"]}, ["d.dll"])
    assert set(map(type, read_damaged(path, 300))) == {Binary, Unreadable}
