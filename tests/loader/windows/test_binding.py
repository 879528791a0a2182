import pytest

from symgraph.loader.failures import LibraryNotFound, RiskyDllCopy
from tests.foreign_toolchain import WINDOWS, dll, lacking, providers, start


def opened(tmp_path, imports, **options):
    process = start(WINDOWS)
    return process, process.open(str(dll(tmp_path / "m.pyd", imports=imports, **options)))


def test_only_the_named_dll_counts_and_symbols_keep_their_case(tmp_path):
    dll(tmp_path / "a.dll", ["F"])
    dll(tmp_path / "b.dll", ["f", "g"])
    _, outcome = opened(tmp_path, {"a.dll": ["f"], "b.dll": ["g"]})
    (failure,) = outcome.failures
    assert lacking(failure) == ["f"]
    assert [image.path for image in failure.scope] == [str(tmp_path / "a.dll")]
    assert failure.message.endswith("importing m: The specified procedure could not be found.")


def test_a_file_has_one_failure_for_all_its_missing_symbols(tmp_path):
    dll(tmp_path / "a.dll", ["x"])
    dll(tmp_path / "b.dll", ["y"])
    (failure,) = opened(tmp_path, {"a.dll": ["f"], "b.dll": ["g"]})[1].failures
    assert (lacking(failure), len(failure.scope)) == (["f", "g"], 2)


def test_an_ordinal_binds_whether_or_not_the_export_has_a_name(tmp_path):
    dll(tmp_path / "a.dll", ["named,@3", "nameless,@7,NONAME"])
    process, outcome = opened(tmp_path, {"a.dll": ["f @3 NONAME", "g @7 NONAME"]})
    assert providers(process, outcome.root) == {"#3": "a.dll", "#7": "a.dll"}
    _, outcome = opened(tmp_path, {"a.dll": ["gap @5 NONAME"]})
    assert lacking(outcome.failures[0]) == ["#5"]


def test_a_forwarders_target_loads_only_if_that_export_is_used(tmp_path):
    dll(tmp_path / "a.dll", ["f=b.renamed", "g=b.#7", "h=absent.h", "i=kernel32.Sleep"])
    dll(tmp_path / "b.dll", ["renamed=c.last", "nameless,@7,NONAME"])
    dll(tmp_path / "c.dll", ["last"])
    process, outcome = opened(tmp_path, {"a.dll": ["f", "g", "i"]})
    assert providers(process, outcome.root) == {"f": "c.dll", "g": "b.dll"}
    (failure,) = opened(tmp_path, {"a.dll": ["h"]})[1].failures
    assert (failure.name, failure.requester.path) == ("absent.dll", str(tmp_path / "a.dll"))


def test_a_cycle_of_forwarders_defines_nothing(tmp_path):
    dll(tmp_path / "a.dll", ["f=b.f"])
    dll(tmp_path / "b.dll", ["f=a.f"])
    assert lacking(opened(tmp_path, {"a.dll": ["f"]})[1].failures[0]) == ["f"]


def test_a_delay_loaded_dll_is_sought_later_and_not_in_added_folders(tmp_path):
    path = str(dll(tmp_path / "m.pyd", imports={"late.dll": ["f"]}, delayed=["late.dll"]))
    late, process = dll(tmp_path / "added/late.dll", ["f"]), start(WINDOWS)
    process.add_search_folder(str(late.parent))
    outcome = process.fork().open(path)
    (warning,) = outcome.warnings
    assert outcome.error is None
    assert isinstance(warning, LibraryNotFound)
    process.open(str(late))
    assert not process.open(path).warnings


def test_a_symbol_missing_from_a_delay_loaded_dll_is_a_warning(tmp_path):
    path = str(dll(tmp_path / "pkg/m.pyd", imports={"late.dll": ["f"]}, delayed=["late.dll"]))
    dll(tmp_path / "late.dll", ["g"])
    outcome = start(WINDOWS, dll(tmp_path / "python.exe")).open(path)
    assert (outcome.error, lacking(outcome.warnings[0]), len(outcome.links)) == (None, ["f"], 1)


@pytest.mark.parametrize(
    ("toolset", "imports", "warns"),
    [
        ((14, 42), ["_Mtx_lock"], True),
        ((14, 38), ["_Mtx_lock"], False),
        ((14, 42), ["_Mtx_lock", "_Mtx_init_in_situ"], False),
    ],
)
def test_an_old_cxx_runtime_that_loaded_first(tmp_path, toolset, imports, warns):
    exports = ["_Mtx_lock", "_Mtx_init_in_situ"]
    old = dll(tmp_path / "qt/msvcp140.dll", exports, toolset=(14, 26))
    new = dll(tmp_path / "msvcp140.dll", exports, toolset=(14, 44))
    path = str(dll(tmp_path / "m.pyd", imports={"MSVCP140.dll": imports}, toolset=toolset))
    assert not start(WINDOWS).open(path).warnings
    process = start(WINDOWS)
    process.open(str(old))
    found = [(type(w), w.winner.path, w.loser.path) for w in process.open(path).warnings]
    assert found == [(RiskyDllCopy, str(old), str(new))] * warns
