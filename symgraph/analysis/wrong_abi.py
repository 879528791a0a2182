"""Extension modules that an import passes over, as their names are tagged for another Python."""

from symgraph.analysis.evidence import Reach, WrongAbiExtension
from symgraph.analysis.world import Run


def wrong_abi_extensions(run: Run) -> list[WrongAbiExtension]:
    """The modules that the last step of `run` did not find, though a build of them is there."""
    return [
        WrongAbiExtension(file, missed.name, reach, run, missed.source)
        for missed in run.result.missed
        if missed.other_abi
        for file in run.world.environment.natives([missed.other_abi])
        for reach in [Reach.CONDITIONAL if missed.swallowed else Reach.ENTRY]
    ]
