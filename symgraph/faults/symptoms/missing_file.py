"""A library or a module is missing, and the loader is never asked for it."""

import os
from collections.abc import Iterator

from symgraph.environment.filesystem import is_under
from symgraph.faults.cause import Cause
from symgraph.faults.causes.deleted_file import deleted
from symgraph.faults.context import Context
from symgraph.faults.fault import Fault
from symgraph.loader.failures import LibraryNotFound, SymbolsNotFound, VersionNotFound
from symgraph.model.action import manual
from symgraph.model.finding import Severity
from symgraph.model.groups import grouped
from symgraph.model.package import Package
from symgraph.simulate.evidence import Reach
from symgraph.simulate.world import Run


class LibrariesDeleted(Fault, frozen=True):
    package: Package
    paths: tuple[str, ...]
    gone_module: str | None
    """The top-level module that went with them."""


class ImportFails(Fault, frozen=True):
    """A step that the user named raises an exception, and no failed load accounts for it."""


class BuildIncomplete(Fault, frozen=True):
    """An archive lacks one of its own modules, or the function that starts it."""

    error: str


def find(context: Context) -> Iterator[Fault]:
    evidence, environment = context.evidence, context.environment
    yield from _deleted(context) if evidence.lost else ()
    for run, path, error in evidence.audit.failed_imports if evidence.audit else ():
        package = context.ownership.owner(path)
        cause = Cause(kind="packaging", package=package, actions=(manual("rebuild", path),))
        yield BuildIncomplete(
            error, subject=path, reach=Reach.ENTRY, cause=cause, identity=(run.name,), run=run
        )
    explained = {each.run for each in evidence.wrong_abi if each.reach <= Reach.ENTRY}
    explained |= {f.run for f in evidence.failed_loads if f.effective_reach <= Reach.ENTRY}
    explained |= {r for r in evidence.runs for m in r.result.missed_libraries if not m.swallowed}
    for run in evidence.runs if evidence.is_sequence else ():
        if run.steps and run.result.any_error and run not in explained:
            yield ImportFails(
                subject=environment.prefix or environment.root_for(os.curdir),
                reach=Reach.NAMED,
                cause=Cause(kind="import-error", actions=(manual("check-import"),)),
                identity=(run.steps[-1].name,),
                run=run,
            )


def _deleted(context: Context) -> Iterator[Fault]:
    evidence, environment = context.evidence, context.environment
    with_files = set(map(context.owner, evidence.files))
    imports = {**evidence.needed_lost_modules, **_imports_by_missing_module(context)}
    for paths in grouped(sorted(evidence.lost), evidence.lost.get):
        package, runtime = evidence.lost[paths[0]], evidence.world.runtime
        modules = [*filter(None, map(runtime.module_name, paths))] if runtime else []
        gone = next(filter(None, (_gone_module(path, context) for path in paths)), None)
        run = next(filter(None, map(imports.get, modules)), None)
        # People make an environment smaller by removing whole folders, such as those of tests.
        is_trimmed = not any(environment.is_there(os.path.dirname(path)) for path in paths)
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
    # Where another copy was taken and lacks something, that symptom names the deleted one.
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
