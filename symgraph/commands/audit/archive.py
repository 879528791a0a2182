"""The audit of one archive with one set of companions."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import PureWindowsPath
from typing import NamedTuple

from symgraph.commands.audit.auditor import audit_archive
from symgraph.commands.audit.breakage import newly_broken
from symgraph.commands.audit.load_results import LoadResults
from symgraph.commands.audit.paths import ArchivePaths
from symgraph.commands.audit.platform.choice import platforms_for
from symgraph.commands.audit.staging.stage import AuditSetup, StagedArchive
from symgraph.environment.archives.archive import Archive
from symgraph.environment.temporary import temporary_folder
from symgraph.faults.base.diagnosis import Diagnosis
from symgraph.model.audit import ArchiveResult, AuditReport
from symgraph.model.finding import Finding, Unchecked
from symgraph.model.text import dotted, version_key
from symgraph.simulate.audit_facts import LooseRange, PlatformFit


class ArchiveOutcome(NamedTuple):
    report: AuditReport
    loading: LoadResults


def audit_one(
    archive: Archive, setting: AuditSetup, loose: Sequence[LooseRange] = ()
) -> AuditReport:
    """Its own findings, and what it would break in the environment of `--prefix`."""
    return judge_archive(archive, setting, loose, with_others=True).report


def judge_archive(
    archive: Archive,
    setting: AuditSetup,
    loose: Sequence[LooseRange] = (),
    with_others: bool = False,
) -> ArchiveOutcome:
    findings: dict[str, Finding] = {}
    unchecked: set[Unchecked] = set()
    variables: dict[str, str] = {}
    fits, loading, binaries = [], LoadResults(), 0
    for platform in platforms_for(archive, setting):
        with temporary_folder() as folder:
            (folder / "stage").mkdir()  # `ArchivePaths` hides two folders above the prefix
            stage = StagedArchive(archive, platform, setting, folder / "stage")
            evidence = audit_archive(stage, setting.options.progress)
            assert evidence.audit and evidence.audit.fit
            fits.append(evidence.audit.fit)
            evidence = replace(evidence, audit=replace(evidence.audit, loose=tuple(loose)))
            paths = ArchivePaths(stage)
            diagnosis = Diagnosis(evidence, paths.shown)
            loading.add(diagnosis, stage, paths)
            broken = newly_broken(stage, setting, paths) if with_others else ()
            for finding in (*map(paths.finding, diagnosis.findings), *broken):
                findings.setdefault(finding.id, finding)
            unchecked.update(map(paths.unchecked, evidence.unchecked))
            binaries = len(evidence.files)
            variables |= stage.world.variables_used()
    report = AuditReport(
        binaries=binaries,
        findings=tuple(findings.values()),
        unchecked=tuple(sorted(unchecked)),
        prefix=setting.base.prefix if setting.base else None,
        variables=variables,
        archives=(_result(archive, binaries, fits, unchecked),),
    )
    return ArchiveOutcome(report, loading)


def refused(path: str, reason: str) -> AuditReport:
    result, unchecked = ArchiveResult(path=path, refused=reason), Unchecked(path, reason)
    return AuditReport(binaries=0, findings=(), unchecked=(unchecked,), archives=(result,))


def _result(
    archive: Archive, binaries: int, fits: list[PlatformFit], unchecked: set[Unchecked]
) -> ArchiveResult:
    floors = sorted(pair for fit in fits for pair in fit.floors.items())
    tags = [fit.best_tag for fit in fits if binaries and (fit.is_claimed or fit.extensions)]
    return ArchiveResult(
        path=archive.path,
        package=archive.package,
        binaries=binaries,
        tags=tuple(dict.fromkeys(platform.tag for platform in archive.platforms)),
        floor={family: dotted(version) for family, version in floors},
        best_tag=max(filter(None, tags), key=version_key, default=None) if all(tags) else None,
        # An absolute path is the host's, which is never there to check.
        fully_checked=all(PureWindowsPath(each.path).root for each in unchecked),
    )
