"""Whether an archive loads with a release. The loads decide that, not the findings' severity."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from symgraph.commands.audit.paths import ArchivePaths
from symgraph.commands.audit.staging.stage import StagedArchive
from symgraph.environment.files import NativeFile
from symgraph.faults.base.diagnosis import Diagnosis
from symgraph.faults.base.fault import Fault
from symgraph.faults.base.words import path_of
from symgraph.faults.causes.host_library import supplier_of
from symgraph.faults.deleted_library import LibrariesDeleted
from symgraph.faults.failed_lookup import LookupFails
from symgraph.faults.ignored_extension import ExtensionsIgnored
from symgraph.faults.incomplete_build import BuildIncomplete
from symgraph.faults.platform_tag import NeedsOutsideLibraries, WrongMachine
from symgraph.loader.failures import LibraryNotFound
from symgraph.model.finding import Severity
from symgraph.model.text import listed
from symgraph.simulate.evidence import Evidence, FailedLoad, Reach

_NEVER_TRIED = (BuildIncomplete, ExtensionsIgnored, LibrariesDeleted, LookupFails, WrongMachine)
"""Failures that come before the loader is asked."""


@dataclass
class LoadResults:
    """What the loads of an archive's files showed, with one set of companions."""

    failures: list[str] = field(default_factory=list)
    """The failures that an import runs into, or that involve another package's library."""
    is_error: bool = False
    """At least one of `failures` is reported as an error."""
    other_failures: dict[str, str] = field(default_factory=dict)
    """The other failures, by file. They may happen with every release, as a plugin's do."""
    awaited: set[str] = field(default_factory=set)
    """The libraries that a dependency may supply, where that dependency is not installed."""
    absent: set[str] = field(default_factory=set)
    """The libraries and modules that the archive needs, and that are not installed."""
    doubts: list[str] = field(default_factory=list)

    def add(self, diagnosis: Diagnosis, staged: StagedArchive, paths: ArchivePaths) -> None:
        audit = diagnosis.evidence.audit
        assert audit
        loads = (load.outcome for run in diagnosis.evidence.runs for load in run.result.loads)
        loaded = {image.file for each in loads if not each.failures for image in each.links}
        nothing_loads = loaded.isdisjoint(diagnosis.evidence.files)
        for single in (each for problem in diagnosis.problems for each in problem.singles):
            is_error = single.severity is Severity.ERROR
            for path, reason, counts in _failures(single.lead, single.finding.headline, staged):
                if counts or is_error or nothing_loads:
                    self.failures.append(paths.shown(reason))
                    self.is_error |= is_error
                else:
                    self.other_failures.setdefault(paths.shown(path), paths.shown(reason))
        self.awaited.update(name for name in audit.awaited if not supplier_of(name))
        self.absent.update(audit.fit.outside if audit.fit else ())
        self.absent.update(_missed_submodules(diagnosis.evidence))
        self.doubts += (f"{each.path} {each.reason}" for each in map(paths.unchecked, audit.doubts))


def compared(all_results: Sequence[LoadResults]) -> Iterator[tuple[bool | None, str | None]]:
    """For each release: whether the archive loads with it, and why not."""
    working = [each for each in all_results if not each.failures]
    for results in all_results:
        failed = results.other_failures
        # If a file loads with another release, this release is to blame for its failure.
        own = [
            failed[path] for path in failed if any(path not in s.other_failures for s in working)
        ]
        lost = [n for n in sorted(results.absent) if any(n not in s.absent for s in working)]
        if results.failures or own:
            yield False, [*results.failures, *own][0]
        elif results.awaited:
            yield None, f"it needs {listed(sorted(results.awaited))}, which a dependency may supply"
        elif lost:
            yield False, f"it does not have {listed(lost)}"
        elif results.doubts:
            yield None, results.doubts[0]
        else:
            others = f"except {listed(list(failed))}, which no import loads, with any release"
            yield True, others if failed else None


def _missed_submodules(evidence: Evidence) -> Iterator[str]:
    """The missing submodules of installed packages that make an import fail."""
    runtime = evidence.world.runtime
    for run in (run for run in evidence.runs if run.result.any_error):
        for name in (each.name for each in run.result.missed if not each.swallowed):
            if runtime and runtime.find_module(name.partition(".")[0]):
                yield name


def _failures(
    fault: Fault, headline: str, staged: StagedArchive
) -> Iterator[tuple[str, str, bool]]:
    """Each file that does not load, with the reason, and whether a companion is involved."""
    path = path_of(fault.subject)
    if isinstance(fault, NeedsOutsideLibraries):
        # A library that a dependency may supply got a stand-in, so the load continued.
        is_vital = fault.reach <= Reach.ENTRY
        lacking = [name for name in fault.identity if is_vital or name not in staged.assumed]
        is_related = any(map(staged.suppliers.is_expected_here, lacking))
        for file in (file for name in lacking for file in fault.fit.outside[name]):
            yield file.path, headline, is_related or _links_a_companion(file, staged)
    elif isinstance(fault, _NEVER_TRIED) and fault.reach <= Reach.ENTRY:
        yield path, headline, True
    for failed in fault.failed:
        user = failed.failure.requester
        # Code may try several names for a library, and expect some to be missing.
        if failed.is_fatal and (user or fault.reach is not Reach.UNREACHED):
            root = failed.load.outcome.root or user
            reason = failed.failure.message or headline
            yield root.file.path if root else path, reason, _is_related(failed, staged)


def _is_related(failed: FailedLoad, staged: StagedArchive) -> bool:
    failure = failed.failure
    if failed.preload or failure.requester is None:
        return False
    if isinstance(failure, LibraryNotFound) and staged.suppliers.is_expected_here(failure.name):
        return True
    return _links_a_companion(failure.requester.file, staged)


def _links_a_companion(file: NativeFile, staged: StagedArchive) -> bool:
    environment = staged.environment
    names = file.needed_names
    copies = (
        c for name in names if not staged.host_provides(name) for c in environment.files_named(name)
    )
    tried = {archive.package for archive in staged.archives[:-1]}
    return any(environment.owner(copy) in tried for copy in copies)
