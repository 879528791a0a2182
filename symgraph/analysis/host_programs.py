"""The host's own programs, which a library path that leads into the environment can break."""

from symgraph.analysis.evidence import FailedLoad, Reach
from symgraph.analysis.investigator import Investigator
from symgraph.analysis.world import World

# What a shell user runs all day, and so the first things to break.
_PROGRAMS = ("bash", "ls", "ssh", "git", "curl", "vim", "less", "tar")


def shadowed_in_host_programs(world: World, investigator: Investigator) -> list[FailedLoad]:
    if not world.loader.variables_used():
        return []
    failures = []
    for name in _PROGRAMS:
        path = world.environment.filesystem.locate(f"/usr/bin/{name}")
        binary = world.environment.files.binary(path)
        if binary and binary.target == world.loader.machine.target:
            failures += investigator.examine(world.running(path).start, Reach.CONDITIONAL)
    return [failed for failed in failures if failed.shadow]
