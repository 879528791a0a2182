"""Programs that embed Python. Their libraries come before those of any extension module."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import replace

from symgraph.binary.record import Binary, Kind
from symgraph.binary.symbols import Trait
from symgraph.environment.files import NativeFile
from symgraph.simulate.conflicts.interposition import MANY_SYMBOLS, interpositions, is_harmful
from symgraph.simulate.evidence import Interposition, Reach
from symgraph.simulate.steps import Step
from symgraph.simulate.world import World

_STARTERS = ("Py_Initialize", "Py_InitializeEx", "Py_InitializeFromConfig")


def embeds_python(path: str, binary: Binary | None) -> bool:
    if binary is None or binary.kind is not Kind.PROGRAM:
        return False
    tables = (binary.imports, binary.exports)
    starts = any(
        len(table.find(mark + name)) for table in tables for name in _STARTERS for mark in ("", "_")
    )
    return starts and not os.path.basename(path).lower().startswith(("python", "pypy"))


def taken_by_embedders(world: World, files: Sequence[NativeFile]) -> Iterator[Interposition]:
    """Find extension modules whose own symbols bind to a library of such a program."""
    runtime, environment = world.runtime, world.environment
    if runtime is None:
        return
    usual = {image.file for image in world.start.process.links}
    for program in (f for f in files if f not in usual and embeds_python(f.path, f.binary)):
        inside = replace(world, program=environment.found_at(program))
        if inside.start.result.error:
            continue
        extra = [image for image in inside.start.process.links if image.file not in usual]
        for file in files:
            if file.binary is None or file.binary.kind is Kind.PROGRAM:
                continue
            own = file.binary.imports.keys[file.binary.imports.has(Trait.OWN)]
            if len(own) < MANY_SYMBOLS or not (
                module := runtime.module_name(environment.found_at(file))
            ):
                continue
            winners = {i.file for i in extra if len(i.binary.exports.join(own)[0]) >= MANY_SYMBOLS}
            if winners:
                run = inside.start.then(Step(module, is_module=True))
                found = interpositions(run, Reach.CONDITIONAL, frozenset([file]))
                yield from (each for each in found if each.winner in winners and is_harmful(each))
