"""Extension modules that an import passes over, because their names are tagged for another Python."""

import os

from symgraph.analysis.evidence import Misfit, Reach
from symgraph.analysis.world import Run


def missed_misfits(run: Run) -> list[Misfit]:
    """The modules that the last step of `run` did not find, though a build of them is there."""
    runtime, environment = run.world.runtime, run.world.environment
    if runtime is None:
        return []
    misfits = []
    for missed in run.result.missed:
        parent, _, leaf = missed.name.rpartition(".")
        package = runtime.find_module(parent) if parent else None
        builds = [
            os.path.join(folder, name)
            for folder in ([os.path.dirname(package)] if package else runtime.search_path)
            for name in environment.filesystem.entries(folder)
            if name.startswith(f"{leaf}.") and name.endswith((".so", ".pyd"))
        ]
        reach = Reach.CONDITIONAL if missed.swallowed else Reach.ENTRY
        misfits += [
            Misfit(file, missed.name, reach, run, missed.source)
            for file in environment.natives(builds)
        ]
    return misfits
