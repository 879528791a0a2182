"""What installing an archive would break in the environment of `--prefix`."""

from collections.abc import Iterator
from dataclasses import replace

from symgraph.commands.audit.paths import ArchivePaths
from symgraph.commands.audit.staging.stage import AuditSetup, StagedArchive
from symgraph.environment.temporary import temporary_folder
from symgraph.faults.base.diagnosis import Diagnosis
from symgraph.faults.base.fault import Fault
from symgraph.faults.base.problem import Problem
from symgraph.faults.failed_import import ImportFails, ImportRaises
from symgraph.model.action import manual
from symgraph.model.audit import ArchiveFinding
from symgraph.model.finding import Severity
from symgraph.model.text import printable
from symgraph.simulate.evidence import Evidence, Reach
from symgraph.simulate.opening import build_world
from symgraph.simulate.survey import survey
from symgraph.simulate.world import World


def newly_broken(
    staged: StagedArchive, setup: AuditSetup, paths: ArchivePaths
) -> list[ArchiveFinding]:
    """The errors and warnings of other packages that a scan would gain."""
    if not staged.may_affect_others:
        return []
    after = Diagnosis(survey(staged.world, [staged.prefix], setup.options.progress))
    archive_paths = set(staged.members)
    found = [
        single
        for single in _singles(after)
        if single.severity is not Severity.NOTE and single.path not in archive_paths
    ]
    if not found and not any(run.result.any_error for run in after.evidence.runs):
        return []  # no need for the second scan
    with temporary_folder() as folder:
        if others := staged.archives[:-1]:  # this archive is not to blame for them
            world = StagedArchive(others[-1], staged.platform, setup, folder).world
        else:
            world = _world_without_archive(staged, setup)
        before = Diagnosis(survey(world, [staged.prefix], setup.options.progress))
        known = {single.id: single.severity.rank for single in _singles(before)}
        new = (each for each in found if each.severity.rank < known.get(each.id, len(Severity)))
        faults = [each.lead for each in new]
        faults += _lost_imports(before.evidence, after.evidence, archive_paths)
    line = f"\nThis is new with {printable(str(staged.archive.package))}."
    findings = Diagnosis(after.evidence, paths.shown, faults).findings if faults else ()
    return [paths.finding(replace(f, message=f.message + line)) for f in findings]


def _singles(diagnosis: Diagnosis) -> Iterator[Problem]:
    return (single for problem in diagnosis.problems for single in problem.singles)


def _world_without_archive(staged: StagedArchive, setup: AuditSetup) -> World:
    assert setup.base
    python = setup.base.python
    program = python.executable if python else None
    return build_world(
        setup.base, staged.platform.target, setup.options, program=program, python=python
    )


def _lost_imports(before: Evidence, after: Evidence, archive_paths: set[str]) -> Iterator[Fault]:
    """The top-level imports that work now, and need a module that the archive no longer has."""
    runtime = before.world.runtime
    working = {run.steps for run in before.runs if not run.result.any_error}
    for run in after.runs if runtime else ():
        if len(run.steps) != 1 or "." in run.name or run.steps not in working:
            continue
        for missed in run.result.missed if run.result.any_error else ():
            is_lost = not missed.swallowed and runtime and runtime.find_module(missed.name)
            if is_lost and missed.source and missed.source.file not in archive_paths:
                yield ImportFails(
                    subject=missed.source.file,
                    reach=Reach.ENTRY,
                    cause=ImportRaises(actions=(manual("check-import"),)),
                    identity=(run.name,),
                    run=run,
                    source=missed.source,
                )
                break
