"""A package's libraries are gone, and no failed load shows it."""

import os
from collections.abc import Iterator

from symgraph.environment.filesystem import is_under
from symgraph.faults.base.context import Context
from symgraph.faults.base.fault import Fault
from symgraph.faults.base.words import Wording, Words, roles
from symgraph.faults.causes.deleted_file import deleted
from symgraph.loader.failures import LibraryNotFound, SymbolsNotFound, VersionNotFound
from symgraph.model.finding import Severity
from symgraph.model.groups import grouped
from symgraph.model.package import Package
from symgraph.model.text import count, listed
from symgraph.simulate.evidence import Reach
from symgraph.simulate.world import Run


class LibrariesDeleted(Fault, frozen=True):
    rule = "missing-library"
    order = 3

    package: Package
    paths: tuple[str, ...]
    gone_module: str | None
    """The top-level module that went with them."""

    @property
    def missing_libraries(self) -> list[str]:
        return list(self.paths)

    def describe(self, words: Words) -> Wording:
        others, run, gone = self.paths[1:], self.run, self.gone_module
        return Wording(
            [f"{self.package.name} has lost {count(len(self.paths), 'library', 'libraries')}"],
            related=roles(others, "is gone too"),
            closing=[
                f"Also gone: {listed([*map(words.path, others)], 2)}." if others else None,
                f"{run.action} fails." if run else None,
                f"`import {gone}` no longer works. Removing a package with the same files "
                "does this."
                if gone and not run
                else None,
            ],
        )


def find(context: Context) -> Iterator[Fault]:
    evidence, environment = context.evidence, context.environment
    if not evidence.lost:
        return
    with_files = set(map(context.owner, evidence.files))
    imports = {**evidence.needed_lost_modules, **_imports_by_missing_module(context)}
    for paths in grouped(sorted(evidence.lost), evidence.lost.get):
        package, runtime = evidence.lost[paths[0]], evidence.world.runtime
        modules = [*filter(None, map(runtime.module_name, paths))] if runtime else []
        gone = next(filter(None, (_gone_module(path, context) for path in paths)), None)
        run = next(filter(None, map(imports.get, modules)), None)
        # People make an environment smaller by removing whole folders, such as those of tests.
        is_trimmed = not any(environment.exists(os.path.dirname(path)) for path in paths)
        reach = Reach.UNREACHED if is_trimmed and package in with_files else Reach.OPTIONAL
        reach = Reach.ENTRY if run or gone else reach
        if _is_reported(paths, reach.severity, context):
            continue
        yield LibrariesDeleted(
            package,
            tuple(paths),
            gone,
            subject=paths[0],
            reach=reach,
            cause=deleted(paths[0], package),
            run=run,
        )


def _is_reported(paths: list[str], severity: Severity, context: Context) -> bool:
    """Whether a failed load that is at least as severe asks for one of these files."""
    loads = context.evidence.failed_loads
    failures = [f.failure for f in loads if f.effective_reach.severity.rank <= severity.rank]
    sought = {os.path.basename(f.name) for f in failures if isinstance(f, LibraryNotFound)}
    # Where another copy was taken and lacks something, that fault names the deleted one.
    users = (f.requester for f in failures if isinstance(f, SymbolsNotFound | VersionNotFound))
    sought |= {need.name for image in users for need in image.binary.dependencies}
    return not sought.isdisjoint(map(os.path.basename, paths))


def _gone_module(path: str, context: Context) -> str | None:
    """The top-level module of a lost extension, if nothing of that name is left to import."""
    runtime = context.evidence.world.runtime
    if runtime is None or not any(is_under(path, site) for site in runtime.python.site_folders):
        return None
    parts = (runtime.module_name(path) or "lib").split(".")
    parents = (".".join(parts[:length]) for length in range(1, len(parts) + 1))
    if parts[-1].startswith("lib") or any(map(runtime.find_module, parents)):
        return None
    return None if {"test", "tests"}.intersection(parts) else parts[0]


def _imports_by_missing_module(context: Context) -> dict[str, Run]:
    """For each module, the first top-level import that cannot do without it."""
    runs = (r for r in reversed(context.evidence.runs) if len(r.steps) == 1 and "." not in r.name)
    return {each.name: run for run in runs for each in run.result.missed if not each.swallowed}
