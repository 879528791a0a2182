"""The host's own programs, which a library path that leads into the environment can break."""

from symgraph.simulate.evidence import FailedLoad, Reach
from symgraph.simulate.retries import FailureCollector
from symgraph.simulate.world import World

# What a shell user runs all day, and so the first things to break.
_PROGRAMS = ("bash", "ls", "ssh", "git", "curl", "vim", "less", "tar")


def shadowed_in_host_programs(world: World, collector: FailureCollector) -> list[FailedLoad]:
    if not world.loader.variables_used():
        return []
    failures = []
    for name in _PROGRAMS:
        path = world.environment.filesystem.locate(f"/usr/bin/{name}")
        binary = world.environment.files.binary(path)
        if binary and binary.target == world.loader.machine.target:
            failures += collector.examine(world.running(path).start, Reach.CONDITIONAL)
    return [failed for failed in failures if failed.shadow]
