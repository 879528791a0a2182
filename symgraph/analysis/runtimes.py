"""Finds two copies of a runtime, such as OpenMP's, in one process."""

import tomllib
from dataclasses import dataclass
from functools import cache
from importlib.resources import files

from symgraph.analysis.evidence import Reach, Runtimes
from symgraph.analysis.world import Run
from symgraph.binary.record import Binary
from symgraph.binary.symbols import keys_of


@dataclass(frozen=True, eq=False)
class RuntimeKind:
    name: str
    marks: list[list[str]]
    aborts: list[str]
    harm: str
    abort_harm: str

    def is_copy(self, binary: Binary) -> bool:
        return any(_exported(binary, mark) == len(mark) for mark in self.marks)

    def will_abort(self, binary: Binary) -> bool:
        return _exported(binary, self.aborts) > 0


@cache
def runtime_kinds() -> list[RuntimeKind]:
    table = tomllib.loads(files(__package__).joinpath("runtimes.toml").read_text("utf-8"))
    return [RuntimeKind(name, **entry) for name, entry in table.items()]


def duplicate_runtimes(run: Run, reach: Reach) -> list[Runtimes]:
    found = []
    for kind in runtime_kinds():
        copies = [image for image in run.process.links if kind.is_copy(image.binary)]
        if len(copies) > 1:
            aborts = sum(kind.will_abort(image.binary) for image in copies) > 1
            harm = kind.abort_harm if aborts else kind.harm
            found.append(Runtimes(kind.name, harm, tuple(i.file for i in copies), run, reach))
    return found


def _exported(binary: Binary, names: list[str]) -> int:
    positions, _ = binary.exports.join(keys_of([name.encode() for name in names]))
    return len(set(positions.tolist()))
