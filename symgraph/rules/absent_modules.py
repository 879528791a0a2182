"""Files that are missing without any load failing for them: the loader is never even asked."""

import os
from collections.abc import Iterator

from symgraph.analysis.evidence import Evidence
from symgraph.analysis.world import Run
from symgraph.loader.failures import LibraryNotFound, SymbolsNotFound, VersionNotFound
from symgraph.model.finding import Severity
from symgraph.model.text import count, listed
from symgraph.rules import remedies
from symgraph.rules.grouping import grouped
from symgraph.rules.rule import Draft
from symgraph.rules.wording import Words


def deleted_libraries(evidence: Evidence) -> Iterator[Draft]:
    """Those that a package installed, as when it checks for the file before it loads it."""
    environment, words = evidence.environment, Words(evidence)
    failures = [fault.failure for fault in evidence.faults]
    sought = {os.path.basename(f.name) for f in failures if isinstance(f, LibraryNotFound)}
    # Where another copy stood in and fell short, that finding names the deleted one.
    let_down = (f.requester for f in failures if isinstance(f, SymbolsNotFound | VersionNotFound))
    sought |= {need.name for image in let_down for need in image.binary.dependencies}
    for paths in grouped(sorted(evidence.lost), evidence.lost.get):
        if not sought.isdisjoint(map(os.path.basename, paths)):
            continue
        package, run = evidence.lost[paths[0]], _import_that_misses(paths, evidence)
        # People slim an environment by removing whole folders, such as those of tests.
        is_pruned = not any(environment.is_there(os.path.dirname(path)) for path in paths)
        has_more = any(environment.owner(file) == package for file in evidence.files)
        severity = Severity.NOTE if is_pruned and has_more else Severity.WARNING
        yield Draft(
            severity=Severity.ERROR if run else severity,
            subject=paths[0],
            lines=[
                f"{package.name} has lost {count(len(paths), 'library', 'libraries')}",
                f"{package} installed {listed([*map(words.path, paths)], 2)}, which "
                f"{'are' if paths[1:] else 'is'} gone.",
                f"{run.action} fails." if run else None,
            ],
            fix=remedies.reinstall(package),
            run=run,
            related=[(path, "is gone too") for path in paths[1:]],
        )


def absent_steps(evidence: Evidence) -> Iterator[Draft]:
    """The modules that the user named, and that are not there."""
    explained = {misfit.run for misfit in evidence.misfits} | {f.run for f in evidence.faults}
    for run in evidence.runs if evidence.is_sequence else ():
        if run.steps and run.result.error and run not in explained:
            yield Draft(
                severity=Severity.ERROR,
                subject=evidence.environment.prefix or evidence.environment.root_for(os.curdir),
                lines=[f"{run.action} fails", f"{run.result.error}."],
                fix="check the name and the environment, or install the package",
                identity=[run.steps[-1].name],
                run=run,
            )


def _import_that_misses(paths: list[str], evidence: Evidence) -> Run | None:
    """A top-level import that cannot do without one of these extension modules."""
    runtime = evidence.world.runtime
    modules = set(map(runtime.module_name, paths)) if runtime else set()
    for run in evidence.runs:
        is_top_level = len(run.steps) == 1 and "." not in run.steps[0].name
        if is_top_level and any(m.name in modules and not m.swallowed for m in run.result.missed):
            return run
    return None
