"""Finds host programs that break when the library path points into the environment."""

from symgraph.simulate.evidence import FailedLoad, Reach
from symgraph.simulate.retries import FailureCollector
from symgraph.simulate.world import World

# Everyday shell commands, where users notice the problem first.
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
