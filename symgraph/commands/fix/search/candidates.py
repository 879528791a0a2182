"""The releases that could take the place of an installed one."""

from collections.abc import Sequence
from typing import NamedTuple

from symgraph.commands.fix.search.state import EnvironmentState
from symgraph.commands.fix.solving.solver import Solver
from symgraph.commands.fix.solving.sources import ReleaseSources
from symgraph.indexes.release import Release
from symgraph.model.groups import grouped
from symgraph.model.package import Package

_MOST_BUILDS = 2


class Candidates(NamedTuple):
    same: Sequence[Release] = ()
    """Other builds of the installed version."""
    newer: Sequence[Release] = ()
    older: Sequence[Release] = ()


def other_releases(package: Package, solver: Solver) -> list[Release]:
    """The package's other releases that suit this Python and this machine, newest first."""
    suitable = (r for r in solver.sources.releases(package) if solver.suits(package, r))
    return [release for release in suitable if not _is_installed(package, release, solver.state)]


def nearest_first(
    package: Package, releases: Sequence[Release], sources: ReleaseSources
) -> Candidates:
    """Order releases by distance from the installed one, keeping each version's best build."""
    best = [same[0] for same in grouped(releases, lambda release: release.package.version)]
    if not best:
        return Candidates()
    key = sources.index(package).version_key
    try:
        own = key(package.version)
    except ValueError:  # or it is not installed
        return Candidates(older=best)
    return Candidates(
        same=[r for r in releases if key(r.package.version) == own][:_MOST_BUILDS],
        newer=[r for r in best[::-1] if key(r.package.version) > own],
        older=[r for r in best if key(r.package.version) < own],
    )


def _is_installed(package: Package, release: Release, state: EnvironmentState) -> bool:
    """A wheel of the installed version is another build only if it has other tags."""
    record = state.environment.ownership.installed.get(package)
    if record is None or release.package.version != package.version:
        return False
    if package.manager == "conda":
        return release.build == record.build
    tags = state.inventory.requirements.record_text(package, "WHEEL")
    platforms = release.filename.removesuffix(".whl").rpartition("-")[2].split(".")
    return any(f"-{platform}" in tags for platform in platforms)
