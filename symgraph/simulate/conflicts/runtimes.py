"""Finds two copies of a runtime, such as OpenMP's, in one process."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.typing import NDArray

from symgraph.binary.record import Binary
from symgraph.binary.symbols import keys_of
from symgraph.environment.files import NativeFile
from symgraph.model.known import read_table
from symgraph.simulate.evidence import Reach, Runtimes
from symgraph.simulate.world import Run


@dataclass(frozen=True, eq=False)
class RuntimeKind:
    name: str
    marks: list[list[str]]
    harm: str = ""
    aborts: Sequence[str] = ()
    abort_harm: str = ""

    def is_copy(self, binary: Binary) -> bool:
        return any(_exported(binary, mark) == len(mark) for mark in self.marks)

    def will_abort(self, binary: Binary) -> bool:
        return _exported(binary, self.aborts) > 0


@cache
def runtime_kinds() -> list[RuntimeKind]:
    table = read_table(__package__, "runtimes.toml")
    return [RuntimeKind(name, **entry) for name, entry in table.items()]


def are_interchangeable(first: NativeFile, second: NativeFile) -> bool:
    """Whether both files are copies of one runtime, so that either can replace the other."""
    binaries = [file.binary for file in (first, second) if file.binary]
    return any(all(map(kind.is_copy, binaries)) for kind in runtime_kinds())


def duplicate_runtimes(run: Run, reach: Reach) -> list[Runtimes]:
    found = []
    for kind in runtime_kinds():
        copies = [image for image in run.process.links if kind.is_copy(image.binary)]
        if kind.harm and len(copies) > 1:
            aborts = sum(kind.will_abort(image.binary) for image in copies) > 1
            harm = kind.abort_harm if aborts else kind.harm
            found.append(Runtimes(kind.name, harm, tuple(i.file for i in copies), run, reach))
    return found


@cache
def _keys(names: tuple[str, ...]) -> NDArray[np.uint64]:
    return keys_of([name.encode() for name in names])


def _exported(binary: Binary, names: Sequence[str]) -> int:
    positions, _ = binary.exports.join(_keys(tuple(names)))
    return len(set(positions.tolist()))
