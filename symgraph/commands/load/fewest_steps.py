"""Cuts a real process or a script down to the steps behind one finding, which can be reordered."""

from collections.abc import Iterator, Set

from symgraph.python.loads import Load
from symgraph.simulate.evidence import Evidence
from symgraph.simulate.imports import Imports
from symgraph.simulate.steps import Step


def first_loads_of(evidence: Evidence, paths: Set[str]) -> list[Load]:
    """The first load that brought in each of these files, or tried to, in order."""
    first: dict[str, Load] = {}
    for load in (load for run in evidence.runs for load in run.result.loads):
        for image in load.outcome.links:
            if image.file.path in paths and load.name != evidence.world.program:
                first.setdefault(image.file.path, load)
    return list(dict.fromkeys(first.values()))


def steps_to_try(evidence: Evidence, paths: Set[str]) -> Iterator[tuple[Step, ...]]:
    """Short sequences that load these files as the process did: by package, module, or file."""
    imports = Imports(evidence.world)
    choices = []
    for load in first_loads_of(evidence, paths):
        assert load.outcome.root
        file = load.outcome.root.file
        package, module = imports.module_holding(file), imports.extension_name(file)
        names = (package, module.partition("._")[0] if module else None, module)
        by_path = Step(load.outcome.root.path, mode=load.mode)
        choices.append([Step(name, is_module=True) if name else by_path for name in names])
    yield from {tuple(dict.fromkeys(steps)): None for steps in zip(*choices, strict=True)}
