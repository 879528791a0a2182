"""The host's own programs, which a library path that leads into the environment can break."""

from symgraph.analysis.evidence import Fault, Reach
from symgraph.analysis.faults import Investigator
from symgraph.analysis.world import World

# What a shell user runs all day, and so the first things to break.
_PROGRAMS = ("bash", "ls", "ssh", "git", "curl", "vim", "less", "tar")


def shadowed_in_host_programs(world: World, investigator: Investigator) -> list[Fault]:
    if not world.loader.variables_used():
        return []
    faults = []
    for name in _PROGRAMS:
        path = world.environment.filesystem.locate(f"/usr/bin/{name}")
        binary = world.environment.files.binary(path)
        if binary and binary.target == world.loader.machine.target:
            faults += investigator.examine(world.running(path).start, Reach.CONDITIONAL)
    return [fault for fault in faults if fault.shadow]
