import random
from itertools import combinations

import pytest

from symgraph.binary.record import Binary, Format, Kind, Target
from symgraph.binary.symbols import SymbolRow, SymbolTable
from symgraph.environment.files import NativeFile
from symgraph.simulate.conflicts.interposition import MANY_SYMBOLS
from symgraph.simulate.conflicts.overlap import _MAX_DEFINERS, similar_files


def exporting(names):
    exports, imports = SymbolTable.of(map(SymbolRow, names)).sorted(), SymbolTable.of([])
    target = Target(Format.ELF, "x86_64")
    return NativeFile(
        "", Binary(target=target, kind=Kind.LIBRARY, exports=exports, imports=imports)
    )


@pytest.mark.parametrize("seed", range(5))
def test_similar_files_are_those_that_comparing_every_pair_finds(seed):
    chance = random.Random(seed)
    pool = [f"f{number}" for number in range(300)]
    exported = [set(chance.sample(pool, chance.randrange(80, 200))) for _ in range(25)]
    names = {exporting(each): each for each in exported}
    global_files = set(chance.sample([*names], 4))
    rare = {name for name in pool if sum(name in each for each in exported) <= _MAX_DEFINERS}

    def are_similar(pair):
        shared = names[pair[0]] & names[pair[1]]
        return len(shared & rare if global_files.isdisjoint(pair) else shared) >= MANY_SYMBOLS

    expected = list(filter(are_similar, combinations(names, 2)))
    assert expected
    assert similar_files([*names], global_files) == expected
