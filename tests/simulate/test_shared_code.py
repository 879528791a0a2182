import random

import pytest

from symgraph.binary.record import Binary, Format, Kind, Target
from symgraph.binary.symbols import SymbolRow, SymbolTable
from symgraph.environment.files import NativeFile
from symgraph.simulate.conflicts.shared_code import shared_code
from symgraph.simulate.conflicts.units import unit_of


def exporting(names):
    exports, imports = SymbolTable.of(map(SymbolRow, names)).sorted(), SymbolTable.of([])
    target = Target(Format.ELF, "x86_64")
    binary = Binary(target=target, kind=Kind.LIBRARY, exports=exports, imports=imports)
    return NativeFile("", binary)


@pytest.mark.parametrize("seed", range(5))
def test_the_groups_are_those_that_looking_up_every_name_finds(seed):
    chance = random.Random(seed)
    pool = [f"f{number}" for number in range(300)]
    exported = [set(chance.sample(pool, chance.randrange(200))) for _ in range(6)]
    names = {exporting(each): each for each in exported}
    definers = [tuple(file for file in names if name in names[file]) for name in pool]
    expected = {files: definers.count(files) for files in definers if files[1:]}
    assert {tuple(group.files): group.names for group in shared_code([*names])} == expected


@pytest.mark.parametrize(
    ("symbol", "unit"),
    [
        ("inflateReset2", "inflate"),
        ("SSL_CTX_new", "SSL"),
        ("H5Fopen", "H5"),
        ("_ZNK3c106Device3strB5cxx11Ev", "c10::"),
        ("_ZTVN4llvm4PassE", "llvm::"),
        ("_ZGVZN7eccodes4Unit13get_converterEvE4map_", "eccodes::"),
        ("_ZNSt7__cxx117collateIcE2idE", "std::collate"),
        ("_ZNSs4_Rep20_S_empty_rep_storageE", "std::string"),
        ("__once_proxy", "std::call_once"),
        ("_ZdlPv", "the allocator"),
        ("_ZdlPvm", None),
        ("_ZTIN3c105ErrorE", None),
        ("__cxa_thread_atexit", None),
        ("_init", None),
    ],
)
def test_the_unit_of_a_symbol(symbol, unit):
    assert unit_of(symbol) == unit
