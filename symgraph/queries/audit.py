"""Will this wheel or conda package load wherever it claims to?"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path

from symgraph.analysis.audit.choice import platforms_for
from symgraph.analysis.audit.conduct import audit_archive, audit_installed
from symgraph.analysis.audit.dependencies import Declarations
from symgraph.analysis.audit.facts import Fit
from symgraph.analysis.audit.stage import Setting, Stage
from symgraph.analysis.opening import open_store, open_world
from symgraph.environment.archives.archive import Archive, open_archive
from symgraph.environment.archives.refusal import RefusedError
from symgraph.environment.discovery import identify, locate
from symgraph.environment.temporary import temporary_folder
from symgraph.model.audit import ArchiveResult, AuditReport
from symgraph.model.errors import SymgraphError
from symgraph.model.finding import Finding, Unchecked
from symgraph.model.options import Options
from symgraph.model.text import dotted, printable, version_key
from symgraph.queries.archive_paths import ArchivePaths
from symgraph.queries.reports import Verdict


@dataclass
class _Tally:
    binaries: int = 0
    findings: list[Finding] = field(default_factory=list)
    unchecked: list[Unchecked] = field(default_factory=list)
    archives: list[ArchiveResult] = field(default_factory=list)
    variables: dict[str, str] = field(default_factory=dict)
    prefix: str | None = None


def audit(
    archives: Sequence[str],
    options: Options,
    companions: Sequence[str] = (),
    packages: Sequence[str] = (),
) -> AuditReport:
    """Judge each archive as if installed with `companions`, and each installed package named."""
    tally = _Tally()
    if packages:
        _audit_installed(packages, options, tally)
    if archives:
        with _setting(companions, options) as setting:
            tally.prefix = setting.base.prefix if setting.base else tally.prefix
            paths = list(dict.fromkeys(archives))
            for path in paths:
                try:
                    _audit_archive(path, setting, tally, is_one_of_many=len(paths) > 1)
                except RefusedError as refusal:
                    tally.archives.append(ArchiveResult(path=path, refused=str(refusal)))
                    tally.unchecked.append(Unchecked(path, str(refusal)))
    return AuditReport(
        binaries=tally.binaries,
        findings=tuple(sorted(tally.findings, key=lambda finding: finding.severity.rank)),
        unchecked=tuple(tally.unchecked),
        prefix=tally.prefix,
        variables=tally.variables,
        archives=tuple(tally.archives),
    )


def _audit_installed(names: Sequence[str], options: Options, tally: _Tally) -> None:
    with open_world([], options) as world:
        tally.prefix = world.environment.prefix
        if tally.prefix is None:
            raise SymgraphError("no environment is active: name one with --prefix")
        for name in dict.fromkeys(names):
            package = Declarations(world.environment).package(name)
            if package is None:
                raise SymgraphError(f"{name}: no such package in {tally.prefix}")
            evidence = audit_installed(world, package)
            tally.binaries += len(evidence.files)
            tally.findings += Verdict(evidence).findings


@contextmanager
def _setting(companions: Sequence[str], options: Options) -> Iterator[Setting]:
    # The cache is keyed by path, so it has nothing to give or keep for a temporary folder.
    options = options if options.prefix else replace(options, cache=False)
    with open_store(options) as store, temporary_folder() as folder:
        opened = []
        for number, path in enumerate(dict.fromkeys(companions)):
            try:
                opened.append(_open(path, folder / str(number), options))
            except RefusedError as refusal:
                raise SymgraphError(printable(f"{path} {refusal}")) from refusal
        base = identify(locate([], options, store), options)[0] if options.prefix else None
        yield Setting(options=options, store=store, companions=opened, base=base)


def _open(path: str, folder: Path, options: Options) -> Archive:
    if options.progress:
        options.progress("Unpacking", 0, 1)
    return open_archive(path, folder)


def _audit_archive(path: str, setting: Setting, tally: _Tally, is_one_of_many: bool) -> None:
    findings: dict[str, Finding] = {}
    unchecked: set[Unchecked] = set()
    fits, binaries = [], 0
    with temporary_folder() as folder:
        archive = _open(path, folder / "archive", setting.options)
        for number, platform in enumerate(platforms_for(archive, setting)):
            (folder / str(number)).mkdir()
            stage = Stage(archive, platform, setting, folder / str(number))
            evidence = audit_archive(stage, setting.options.progress)
            paths = ArchivePaths(stage, is_one_of_many)
            for finding in Verdict(evidence, paths.shown).findings:
                findings.setdefault(finding.id, paths.finding(finding))
            unchecked.update(map(paths.unchecked, evidence.unchecked))
            fits += [evidence.audit.fit] if evidence.audit and evidence.audit.fit else []
            binaries = len(evidence.files)
            tally.variables |= stage.world.variables_used()
    tally.binaries += binaries
    tally.findings += findings.values()
    tally.unchecked += sorted(unchecked)
    tally.archives.append(_result(archive, binaries, fits))


def _result(archive: Archive, binaries: int, fits: list[Fit]) -> ArchiveResult:
    floors = sorted(pair for fit in fits for pair in fit.floors.items())
    tags = [fit.best_tag for fit in fits if binaries and (fit.is_claimed or fit.extensions)]
    return ArchiveResult(
        path=archive.path,
        package=archive.package,
        binaries=binaries,
        tags=tuple(dict.fromkeys(platform.tag for platform in archive.platforms)),
        floor={family: dotted(version) for family, version in floors},
        best_tag=max(filter(None, tags), key=version_key, default=None) if all(tags) else None,
    )
