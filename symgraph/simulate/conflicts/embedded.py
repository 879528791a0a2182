"""Extension modules that lose their own code to a program that embeds Python, such as uWSGI."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from symgraph.binary.record import Kind
from symgraph.binary.symbols import Trait
from symgraph.environment.files import NativeFile
from symgraph.simulate.conflicts.in_process import ProcessConflicts
from symgraph.simulate.conflicts.interposition import Interposition
from symgraph.simulate.conflicts.units import MANY_SYMBOLS
from symgraph.simulate.native.embedders import embeds_python
from symgraph.simulate.steps import Step
from symgraph.simulate.world import World


def taken_by_embedders(world: World, files: Sequence[NativeFile]) -> Iterator[Interposition]:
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
                conflicts = ProcessConflicts(run)
                found = (conflicts.between(i.file, file) for i in extra if i.file in winners)
                yield from (each for each in found if each and each.split)
