"""Tries an archive with each release of another package, and works out what to require."""

import os
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace

from symgraph.commands.audit.archive import audit_one, check_archive
from symgraph.commands.audit.companions import Companions
from symgraph.commands.audit.load_results import LoadResults, compared
from symgraph.commands.audit.platform.choice import platforms_for
from symgraph.commands.audit.releases import Releases, Series
from symgraph.commands.audit.staging.stage import AuditSetup
from symgraph.commands.audit.suppliers import has_no_libraries, resemble
from symgraph.environment.archives.archive import Archive, open_archive
from symgraph.environment.archives.refusal import RefusedError
from symgraph.environment.temporary import temporary_folder
from symgraph.faults.causes.host_library import supplier_of
from symgraph.indexes.catalog import Catalog, open_catalog
from symgraph.indexes.release import FetchError, Release
from symgraph.model.audit import ArchiveUnchecked, AuditReport, Compatibility, Range
from symgraph.model.groups import grouped
from symgraph.model.notes import Notes
from symgraph.model.package import Package
from symgraph.model.text import count, listed
from symgraph.simulate.audit_facts import LooseRange

_KEPT_BYTES = 2 << 30
"""Once this much is fetched, each further release is deleted after its turn."""


@dataclass
class _ReleaseTrial:
    package: Package
    build: str | None
    source: Release | str | None
    """None if the release could not be fetched or opened."""
    results: LoadResults = field(default_factory=LoadResults)
    loads: bool | None = None
    reason: str | None = None


def audit_with_releases(archive: Archive, setup: AuditSetup, companions: Companions) -> AuditReport:
    if not platforms_for(archive, setup):  # no binaries, as in many wheels of a wheelhouse
        return audit_one(archive, setup)
    with open_catalog(setup.options, Notes()) as catalog:
        return _ReleaseTrials(archive, setup, companions, catalog).report()


class _ReleaseTrials:
    def __init__(
        self, archive: Archive, setup: AuditSetup, companions: Companions, catalog: Catalog
    ) -> None:
        self._archive, self._setup, self._companions = archive, setup, companions
        self._releases = Releases(archive, setup, catalog)
        self._fetched = 0
        self._chosen: list[Release | str] = []
        self._rows: list[Compatibility] = []
        self._ranges: list[Range] = []
        self._loose: list[LooseRange] = []
        self._gaps: list[str] = []

    def report(self) -> AuditReport:
        """Try one package's releases at a time. Earlier packages stay at their best release."""
        companions = self._companions
        local = [Series("", files) for files in companions.alternatives]
        for series in (*local, *map(self._releases.series, companions.specs)):
            self._record(series, self._try_all(series))
        with (
            self._with_companions(self._chosen) as held,
            self._with_dependencies(held) as (setup, _),
        ):
            report = audit_one(self._archive, setup, self._loose)
        if others := self._releases.platforms[1:] if companions.specs else ():
            self._gaps.append(f"was not tried on {listed([each.machine for each in others])}")
        path, (result,) = self._archive.path, report.archives
        gaps = [ArchiveUnchecked(os.path.basename(path), gap, path) for gap in self._gaps]
        return replace(
            report,
            unchecked=(*report.unchecked, *gaps),
            archives=(replace(result, fully_checked=result.fully_checked and not gaps),),
            compatibility=tuple(self._rows),
            ranges=tuple(self._ranges),
        )

    def _try_all(self, series: Series) -> list[_ReleaseTrial]:
        """Oldest first."""
        trials, refusals = [], []
        for done, source in enumerate(series.releases):
            if progress := self._setup.options.progress:
                progress("Trying releases", done, len(series.releases))
            try:
                trials.append(self._try(source))
            except (FetchError, RefusedError) as error:
                if isinstance(source, str):  # as a rule it is for another platform or Python
                    refusals.append(f"was not tried with {os.path.basename(source)}: {error}")
                else:
                    trials.append(
                        _ReleaseTrial(source.package, source.build, None, reason=str(error))
                    )
        if not trials:
            raise RefusedError(refusals[0])
        self._gaps += refusals
        tried = [trial for trial in trials if trial.source]
        for trial, answer in zip(tried, compared([t.results for t in tried]), strict=True):
            trial.loads, trial.reason = answer
        return sorted(trials, key=lambda trial: self._releases.version_key(trial.package.version))

    def _try(self, source: Release | str) -> _ReleaseTrial:
        with self._with_companions([*self._chosen, source]) as setup:
            package = setup.companions[-1].package
            self._releases.version_key(package.version)  # one that cannot be sorted is refused
            with self._with_dependencies(setup) as (_, results):
                build = source.build if isinstance(source, Release) else None
                return _ReleaseTrial(package, build, source, results)

    @contextmanager
    def _with_dependencies(self, setup: AuditSetup) -> Iterator[tuple[AuditSetup, LoadResults]]:
        """Add dependencies until the result of the load is certain.

        Dependencies named like a missing library go first, since all together may be gigabytes.
        """

        def load() -> LoadResults:
            trial = replace(setup, is_driver=lambda name: bool(supplier_of(name)))
            return check_archive(self._archive, trial).results

        def is_likely(name: str) -> bool:
            return any(resemble(library, name) for library in results.awaited)

        def may_have_libraries(name: str) -> bool:
            return not (self._archive.is_wheel and has_no_libraries(name))

        results, specs = load(), self._companions.specs
        with ExitStack() as stack:
            for rule in (is_likely, may_have_libraries) if specs else ():
                if not (results.awaited or results.doubts):
                    break
                try:
                    more = self._releases.dependencies(setup, specs, rule)
                    setup = stack.enter_context(self._with_companions(more, setup))
                except (FetchError, RefusedError) as error:
                    results.doubts.insert(0, str(error))
                    break
                results = load() if more else results
            yield setup, results

    @contextmanager
    def _with_companions(
        self, sources: Sequence[Release | str], setup: AuditSetup | None = None
    ) -> Iterator[AuditSetup]:
        setup = setup or self._setup
        with temporary_folder() as folder:
            opened = []
            for number, source in enumerate(sources):
                path = source if isinstance(source, str) else self._releases.fetch(source)
                opened.append(open_archive(path, folder / str(number)))
                if isinstance(source, Release):
                    self._fetched += os.path.getsize(path)
                    if self._fetched > _KEPT_BYTES:
                        self._releases.forget(source)
            yield replace(setup, companions=[*setup.companions, *opened])

    def _record(self, series: Series, trials: list[_ReleaseTrial]) -> None:
        path, name = self._archive.path, trials[0].package.name
        pins = self._releases.declared(name)
        admitted = [t for t in trials if all(p.allows(t.package.version, t.build) for p in pins)]
        declared = ", ".join(map(str, pins)) or None
        requirement = _requirement(trials, self._archive.is_wheel, has_all=bool(series.name))
        self._ranges.append(
            Range(archive=path, package=name, declared=declared, requirement=requirement)
        )
        self._rows += (
            Compatibility(
                archive=path,
                package=name,
                version=trial.package.version,
                build=trial.build,
                loads=trial.loads,
                reason=trial.reason,
            )
            for trial in trials
        )
        failing = [trial for trial in admitted if trial.loads is False]
        # If none loads, the findings with the newest say why, unless they are only warnings.
        if declared and failing and (requirement or not failing[-1].results.is_error):
            packages = tuple(dict.fromkeys(trial.package for trial in failing))
            self._loose.append(
                LooseRange(declared, packages, failing[-1].reason or "", requirement)
            )
        self._gaps += [
            f"may not load with {t.package}: {t.reason}" for t in admitted if t.loads is None
        ]
        untried = [r for r in series.others if all(p.allows(r.package.version) for p in pins)]
        if pins and untried:
            what = count(len(untried), "other release")
            self._gaps.append(f"was not tried with {what} that {declared} admits")
        # The other findings are those with the release that a user is likeliest to get.
        usable = [t for t in admitted if t.source] or [t for t in trials if t.source]
        best = [t for t in usable if t.loads] or [t for t in usable if t.loads is None] or usable
        self._chosen += [trial.source for trial in best[-1:] if trial.source]


def _requirement(trials: Sequence[_ReleaseTrial], is_wheel: bool, has_all: bool) -> str | None:
    """A requirement that allows only releases seen to load.

    `has_all` means that no release between the trials was skipped.
    """
    builds = grouped(trials, lambda trial: trial.package.version)
    loads = {same[0].package.version: all(trial.loads for trial in same) for same in builds}
    versions, good = list(loads), [version for version in loads if loads[version]]
    if not good:
        return None
    first, last = versions.index(good[0]), versions.index(good[-1])
    holes = [f"!={version}" for version in versions[first:last] if not loads[version]]
    above = versions[last + 1 : last + 2] if has_all else []
    bounds = [f">={good[0]}", *holes, f"<{above[0]}" if above else f"<={good[-1]}"]
    specifier = ",".join(bounds) if above or good[1:] else f"=={good[0]}"
    return f"{trials[0].package.name}{'' if is_wheel else ' '}{specifier}"
