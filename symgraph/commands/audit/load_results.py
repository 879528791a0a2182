"""Whether an archive loads with a release. The loads decide that, not the findings' severity."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from symgraph.commands.audit.paths import ArchivePaths
from symgraph.commands.audit.staging.stage import StagedArchive
from symgraph.environment.files import NativeFile
from symgraph.faults.base.diagnosis import Diagnosis
from symgraph.faults.base.fault import Fault
from symgraph.faults.base.words import path_of
from symgraph.faults.causes.host_library import comes_with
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
    """Those that an import meets, or in which another package's library has a part."""
    is_error: bool = False
    """One of them is reported as an error."""
    other_failures: dict[str, str] = field(default_factory=dict)
    """By file. These may be the same with every release, as with a plugin for another program."""
    awaited: set[str] = field(default_factory=set)
    """The libraries that are left to dependencies that are not at hand."""
    absent: set[str] = field(default_factory=set)
    """All the libraries that it needs, and the modules that it imports, that are not at hand."""
    doubts: list[str] = field(default_factory=list)

    def add(self, diagnosis: Diagnosis, stage: StagedArchive, paths: ArchivePaths) -> None:
        audit = diagnosis.evidence.audit
        assert audit
        loads = (load.outcome for run in diagnosis.evidence.runs for load in run.result.loads)
        loaded = {image.file for each in loads if not each.failures for image in each.links}
        nothing_loads = loaded.isdisjoint(diagnosis.evidence.files)
        for single in (each for problem in diagnosis.problems for each in problem.singles):
            is_error = single.severity is Severity.ERROR
            for path, reason, counts in _failures(single.lead, single.finding.headline, stage):
                if counts or is_error or nothing_loads:
                    self.failures.append(paths.shown(reason))
                    self.is_error |= is_error
                else:
                    self.other_failures.setdefault(paths.shown(path), paths.shown(reason))
        self.awaited.update(name for name in audit.awaited if not comes_with(name))
        self.absent.update(audit.fit.outside if audit.fit else ())
        self.absent.update(_missed_submodules(diagnosis.evidence))
        self.doubts += (f"{each.path} {each.reason}" for each in map(paths.unchecked, audit.doubts))


def compared(loadings: Sequence[LoadResults]) -> Iterator[tuple[bool | None, str | None]]:
    """For each release: whether the archive loads with it, and why not."""
    sound = [each for each in loadings if not each.failures]
    for loading in loadings:
        failed = loading.other_failures
        # What another release makes work, this one breaks.
        own = [failed[path] for path in failed if any(path not in s.other_failures for s in sound)]
        lost = [n for n in sorted(loading.absent) if any(n not in s.absent for s in sound)]
        if loading.failures or own:
            yield False, [*loading.failures, *own][0]
        elif loading.awaited:
            yield None, f"it needs {listed(sorted(loading.awaited))}, which a dependency may supply"
        elif lost:
            yield False, f"it does not have {listed(lost)}"
        elif loading.doubts:
            yield None, loading.doubts[0]
        else:
            others = f"except {listed(list(failed))}, which no import loads, with any release"
            yield True, others if failed else None


def _missed_submodules(evidence: Evidence) -> Iterator[str]:
    """Those that end an import, of packages that are at hand."""
    runtime = evidence.world.runtime
    for run in (run for run in evidence.runs if run.result.any_error):
        for name in (each.name for each in run.result.missed if not each.swallowed):
            if runtime and runtime.find_module(name.partition(".")[0]):
                yield name


def _failures(fault: Fault, headline: str, stage: StagedArchive) -> Iterator[tuple[str, str, bool]]:
    """Each file that does not load, with the reason, and whether a companion has a part in it."""
    path = path_of(fault.subject)
    if isinstance(fault, NeedsOutsideLibraries):
        # One that may be supplied was stood in for, and the load went on.
        is_vital = fault.reach <= Reach.ENTRY
        lacking = [name for name in fault.identity if is_vital or name not in stage.assumed]
        is_related = any(map(stage.suppliers.is_expected_here, lacking))
        for file in (file for name in lacking for file in fault.fit.outside[name]):
            yield file.path, headline, is_related or _links_a_companion(file, stage)
    elif isinstance(fault, _NEVER_TRIED) and fault.reach <= Reach.ENTRY:
        yield path, headline, True
    for failed in fault.failed:
        user = failed.failure.requester
        # Code may try several names for a library, and expect some to be missing.
        if failed.is_fatal and (user or fault.reach is not Reach.UNREACHED):
            root = failed.load.outcome.root or user
            reason = failed.failure.message or headline
            yield root.file.path if root else path, reason, _is_related(failed, stage)


def _is_related(failed: FailedLoad, stage: StagedArchive) -> bool:
    failure = failed.failure
    if failed.preload or failure.requester is None:
        return False
    if isinstance(failure, LibraryNotFound) and stage.suppliers.is_expected_here(failure.name):
        return True
    return _links_a_companion(failure.requester.file, stage)


def _links_a_companion(file: NativeFile, stage: StagedArchive) -> bool:
    environment = stage.environment
    names = [each.name for each in file.binary.dependencies] if file.binary else []
    copies = (
        c for name in names if not stage.is_hosts(name) for c in environment.files_named(name)
    )
    tried = {archive.package for archive in stage.archives[:-1]}
    return any(environment.owner(copy) in tried for copy in copies)
