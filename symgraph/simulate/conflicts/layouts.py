"""Finds symbols that two files export under one name but with different data layouts.

libstdc++ has two ABIs for `std::string`, and tags the names that depend on the ABI. It does not tag
the scanner of `std::regex`, which holds a string. A file that binds to the other ABI's scanner
corrupts memory when it first compiles a regular expression.
"""

from collections.abc import Iterator

from symgraph.binary.record import Binary
from symgraph.binary.symbols import keys_of
from symgraph.simulate.conflicts.interposition import global_load, in_different_packages
from symgraph.simulate.evidence import Interposition, Reach
from symgraph.simulate.world import Run

_SCANNER = "_ZNSt8__detail8_ScannerIcE"
_METHODS = ("10_M_advanceEv", "14_M_scan_normalEv", "18_M_eat_escape_ecmaEv", "12_M_eat_classEc")
_KEYS = keys_of([f"{_SCANNER}{method}".encode() for method in _METHODS])


def scanner_abi(binary: Binary) -> str | None:
    """The string ABI of the exported regex scanner, judged by the names of its callers."""
    if not len(binary.exports.join(_KEYS)[0]):
        return None
    is_new = b"St7__cxx1112regex_traits" in binary.exports.strings
    is_old = b"St12regex_traits" in binary.exports.strings
    return None if is_new == is_old else "new" if is_new else "old"


def layout_clashes(run: Run, reach: Reach) -> Iterator[Interposition]:
    abis = {image: abi for image in run.process.links if (abi := scanner_abi(image.binary))}
    for image in abis if len(set(abis.values())) > 1 else ():
        for binding in run.process.bindings(image):
            winner = binding.provider
            if abis.get(winner, abis[image]) == abis[image]:
                continue
            names = {
                n for n in image.binary.imports.names(binding.imports) if n.startswith(_SCANNER)
            }
            if names and in_different_packages(winner.file, image.file, run.world.environment):
                yield Interposition(
                    winner=winner.file,
                    loser=image.file,
                    names=tuple(sorted(names)),
                    differing=0,
                    unique=0,
                    bindings=len(names),
                    is_takeover=False,
                    run=run,
                    reach=reach,
                    global_load=global_load(run, winner),
                    has_other_layout=True,
                )
