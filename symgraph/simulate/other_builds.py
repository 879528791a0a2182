"""A package may ship one build for each version of a library. Only one has to load."""

import os
import re
from collections.abc import Iterable, Iterator, Sequence

from symgraph.environment.environment import Environment
from symgraph.environment.files import NativeFile
from symgraph.loader.failures import LibraryNotFound
from symgraph.model.groups import grouped
from symgraph.simulate.evidence import FailedLoad, Reach
from symgraph.simulate.world import Run


def without_spare_builds(
    failed: Sequence[FailedLoad], runs: Iterable[Run], environment: Environment
) -> list[FailedLoad]:
    """Keep only the failures of the build that is used, or that came closest to loading."""
    ranks: dict[NativeFile, tuple[bool, int]] = {}
    chosen = {_root(each) for each in failed if each.reach <= Reach.ENTRY}
    folders = {os.path.dirname(root.path) for root in map(_root, failed) if root}
    for load in (load for run in runs for load in run.result.loads):
        root, failures = load.outcome.root, load.outcome.failures
        if root and os.path.dirname(root.file.path) in folders:
            missing = sum(isinstance(each, LibraryNotFound) for each in failures)
            rank = root.file not in chosen, missing + bool(failures)
            ranks[root.file] = min(rank, ranks.get(root.file, rank))

    def family(file: NativeFile) -> object:
        folder, name = os.path.split(file.path)
        return environment.owner(file), folder, _without_numbers(name)

    spare = {
        file
        for builds in grouped(sorted(ranks, key=ranks.__getitem__), family)
        for file in _for_other_versions(builds[0], builds[1:])
    }
    return [each for each in failed if each.reach <= Reach.ENTRY or _root(each) not in spare]


def _for_other_versions(best: NativeFile, others: list[NativeFile]) -> Iterator[NativeFile]:
    """The files that need a different version of some library than `best` needs."""
    for file in others:
        stems = set(map(_without_numbers, best.needed_names - file.needed_names))
        if not stems.isdisjoint(map(_without_numbers, file.needed_names - best.needed_names)):
            yield file


def _root(failed: FailedLoad) -> NativeFile | None:
    return failed.load.outcome.root.file if failed.load.outcome.root else None


def _without_numbers(name: str) -> str:
    return re.sub(r"\.?[0-9]+", "", name)
