"""Extension modules that an import passes over, because their names are tagged for another Python."""

import os

from symgraph.analysis.evidence import Misfit, Reach
from symgraph.analysis.world import Run


def missed_misfits(run: Run) -> list[Misfit]:
    """The modules that the last step of `run` did not find, though a build of them is there."""
    runtime, environment = run.world.runtime, run.world.environment
    misfits = []
    for missed in run.result.missed if runtime else ():
        parent, _, leaf = missed.name.rpartition(".")
        package = runtime and parent and runtime.find_module(parent)
        folders = [os.path.dirname(package)] if package else runtime.search_path if runtime else []
        for folder in folders:
            for name in environment.filesystem.entries(folder):
                if name.startswith(f"{leaf}.") and name.endswith((".so", ".pyd")):
                    for file in environment.natives([os.path.join(folder, name)]):
                        reach = Reach.CONDITIONAL if missed.swallowed else Reach.ENTRY
                        misfits.append(Misfit(file, missed.name, reach, run, missed.source))
    return misfits
