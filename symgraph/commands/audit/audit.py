"""Audits what the user named, and joins the reports."""

import os
from collections.abc import Generator, Sequence
from contextlib import closing
from dataclasses import replace
from typing import Any

from symgraph.binary.store import default_jobs
from symgraph.commands.audit.auditor import audit_installed
from symgraph.commands.audit.batch.cache import Results
from symgraph.commands.audit.batch.job import AuditJob
from symgraph.commands.audit.batch.workers import in_workers
from symgraph.commands.audit.companions import archives_in, read_companions
from symgraph.commands.audit.dependencies import Declarations
from symgraph.faults.base.diagnosis import Diagnosis
from symgraph.model.audit import ArchiveFinding, ArchiveUnchecked, AuditReport
from symgraph.model.errors import SymgraphError
from symgraph.model.finding import Finding, Unchecked
from symgraph.model.options import Options
from symgraph.model.text import printable
from symgraph.simulate.opening import open_store, open_world


def audit(
    archives: Sequence[str],
    options: Options,
    companions: Sequence[str] = (),
    packages: Sequence[str] = (),
    dask: str | None = None,
) -> AuditReport:
    """Audit each archive as if installed with `companions`, and each installed package named."""
    if options.sysroot and not os.path.isdir(options.sysroot):
        raise SymgraphError(f"{options.sysroot}: no such folder")
    job, paths = AuditJob(options, read_companions(companions)), archives_in(archives)
    reports = [_audit_installed(packages, options)] if packages else []
    is_batch = dask or any(map(os.path.isdir, archives))
    done = _in_batch(paths, job, dask) if is_batch else dict(_one_by_one(paths, job))
    reports += (_with_archive_path(done.pop(path), path, len(paths) > 1) for path in paths)
    findings = (finding for report in reports for finding in report.findings)
    return AuditReport(
        binaries=sum(report.binaries for report in reports),
        findings=tuple(sorted(findings, key=lambda finding: finding.severity.rank)),
        unchecked=tuple(each for report in reports for each in report.unchecked),
        prefix=next((report.prefix for report in reports if report.prefix), None),
        variables={name: text for report in reports for name, text in report.variables.items()},
        archives=tuple(each for report in reports for each in report.archives),
        compatibility=tuple(each for report in reports for each in report.compatibility),
        ranges=tuple(each for report in reports for each in report.ranges),
    )


def _audit_installed(names: Sequence[str], options: Options) -> AuditReport:
    binaries, findings, unchecked = 0, list[Finding](), list[Unchecked]()
    with open_world([], options) as world:
        if (prefix := world.environment.prefix) is None:
            raise SymgraphError("no environment is active: name one with --prefix")
        for name in dict.fromkeys(names):
            package = Declarations(world.environment).package(name)
            if package is None:
                raise SymgraphError(f"{name}: no such package in {prefix}")
            evidence = audit_installed(world, package)
            binaries += len(evidence.files)
            findings += Diagnosis(evidence).findings
            unchecked += sorted(evidence.unchecked)
    return AuditReport(
        binaries=binaries,
        findings=tuple(findings),
        unchecked=tuple(unchecked),
        prefix=prefix,
        archives=(),
    )


def _one_by_one(
    paths: Sequence[str], job: AuditJob
) -> Generator[tuple[str, AuditReport], None, None]:
    if paths:
        with open_store(job.parsing) as store, job.open(store) as audit_path:
            yield from ((path, audit_path(path)) for path in paths)


def _in_batch(paths: Sequence[str], job: AuditJob, dask: str | None) -> dict[str, AuditReport]:
    progress = job.options.progress or (lambda *_: None)
    job, done = replace(job, options=replace(job.options, progress=None)), {}
    with closing(Results(job)) as results:
        for number, path in enumerate(paths):
            progress("Looking in the cache", number, len(paths))
            if report := results.get(path):
                done[path] = report
        progress("Auditing", len(done), len(paths))
        with closing(
            _in_parallel([path for path in paths if path not in done], job, dask)
        ) as fresh:
            for path, report in fresh:
                results.put(path, done.setdefault(path, report))
                progress("Auditing", len(done), len(paths))
    return done


def _in_parallel(
    paths: Sequence[str], job: AuditJob, dask: str | None
) -> Generator[tuple[str, AuditReport], None, None]:
    if dask and paths:
        from symgraph.commands.audit.batch.cluster import on_cluster

        return on_cluster(paths, job, dask)
    jobs = default_jobs() if job.options.jobs is None else job.options.jobs
    return in_workers(paths, job, min(jobs, len(paths))) if jobs else _one_by_one(paths, job)


def _with_archive_path(report: AuditReport, path: str, is_one_of_many: bool) -> AuditReport:
    """Label the report with the path that the user gave.

    The cache or a worker may have used another path.
    """

    def named(finding: Finding) -> ArchiveFinding:
        message = finding.message + (f"\nIn {printable(path)}" if is_one_of_many else "")
        moved = replace(finding, message=message, _split=tuple(map(named, finding._split)))
        fields: dict[str, Any] = vars(moved) | {"archive": path}
        return ArchiveFinding(**fields)

    (result,) = report.archives
    return replace(
        report,
        findings=tuple(map(named, report.findings)),
        unchecked=tuple(
            replace(each, path=path)
            if result.refused
            else ArchiveUnchecked(each.path, each.reason, path)
            for each in report.unchecked
        ),
        archives=(replace(result, path=path),),
        compatibility=tuple(replace(each, archive=path) for each in report.compatibility),
        ranges=tuple(replace(each, archive=path) for each in report.ranges),
    )
