"""Cuts a conflict in a real process down to the steps that cause it, which can be reordered."""

from collections.abc import Iterator, Set

from symgraph.analysis.evidence import Evidence
from symgraph.analysis.imports import Imports
from symgraph.analysis.steps import Step


def steps_to_try(evidence: Evidence, paths: Set[str]) -> Iterator[list[Step]]:
    """Short sequences that load the files at `paths` as the process did, the plainest first."""
    imports, taken = Imports(evidence.world), {}
    for run in evidence.runs:
        for load in run.result.loads if run.steps else ():
            root = load.outcome.root
            if root and any(image.file.path in paths for image in load.outcome.links):
                taken[run.steps[-1]] = imports.module_holding(root.file)
    packages = [Step(module, is_module=True) if module else step for step, module in taken.items()]
    public = [
        Step(step.name.partition("._")[0], True) if step.is_module else step for step in taken
    ]
    sequences = (tuple(dict.fromkeys(steps)) for steps in (packages, public, taken))
    yield from (list(steps) for steps in dict.fromkeys(sequences) if len(steps) > 1)
