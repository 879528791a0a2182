"""Tries an archive with each release of another package, and works out what to require."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

from symgraph.analysis.audit.choice import platforms_for
from symgraph.analysis.audit.facts import LooseRange
from symgraph.analysis.audit.stage import Setting
from symgraph.environment.archives.archive import Archive, open_archive
from symgraph.environment.archives.refusal import RefusedError
from symgraph.environment.records import canonical
from symgraph.environment.temporary import temporary_folder
from symgraph.model.audit import ArchiveUnchecked, AuditReport, Compatibility, Range
from symgraph.model.groups import grouped
from symgraph.model.package import Package
from symgraph.model.text import count, listed
from symgraph.queries.audit.companions import Companions
from symgraph.queries.audit.one import judge_archive
from symgraph.queries.audit.releases import Releases, Series
from symgraph.repair.indexes.catalog import Catalog, open_catalog
from symgraph.repair.indexes.release import FetchError, Release

_KEPT_BYTES = 2 << 30
"""Once this much is fetched, each further release is deleted after its turn."""


@dataclass
class _Trial:
    package: Package
    build: str | None
    sources: list[Release | str]
    """The release, then what it brings."""
    loads: bool | None = None
    reason: str | None = None
    awaited: set[str] = field(default_factory=set)


def audit_with_releases(archive: Archive, setting: Setting, companions: Companions) -> AuditReport:
    if not platforms_for(archive, setting):  # no binaries, as in many wheels of a wheelhouse
        return judge_archive(archive, setting).report
    with open_catalog(setting.options) as catalog:
        return _Trials(archive, setting, catalog).report(companions)


class _Trials:
    def __init__(self, archive: Archive, setting: Setting, catalog: Catalog) -> None:
        self._archive, self._setting = archive, setting
        self._releases = Releases(archive, setting, catalog)
        self._fetched = 0
        self._held: list[Release | str] = []
        self._rows: list[Compatibility] = []
        self._ranges: list[Range] = []
        self._loose: list[LooseRange] = []
        self._gaps: list[str] = []

    def report(self, companions: Companions) -> AuditReport:
        """One package varies at a time. Those before it stay at their best release."""
        local = [Series("", files) for files in companions.alternatives]
        for series in (*local, *map(self._releases.series, companions.specs)):
            self._settle(series, self._try_all(series))
        with self._with(self._held) as setting:
            report = judge_archive(self._archive, setting, self._loose).report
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

    def _try_all(self, series: Series) -> list[_Trial]:
        """Oldest first."""
        trials, refusals = [], []
        for done, source in enumerate(series.releases):
            if progress := self._setting.options.progress:
                progress("Trying releases", done, len(series.releases))
            try:
                trials.append(self._try(source))
            except (FetchError, RefusedError) as error:
                if isinstance(source, str):  # as a rule it is for another platform or Python
                    refusals.append(f"was not tried with {os.path.basename(source)}: {error}")
                else:
                    trials.append(_Trial(source.package, source.build, [], reason=str(error)))
        if not trials:
            raise RefusedError(refusals[0])
        self._gaps += refusals
        # What one release supplies cannot be left to a dependency with another.
        always = set.intersection(*[t.awaited for t in trials if t.loads is not None] or [set()])
        for trial in trials:
            if trial.loads and (unsure := sorted(trial.awaited - always)):
                trial.loads, trial.reason = None, f"it does not have {listed(unsure)}"
        return sorted(trials, key=lambda trial: self._releases.version_key(trial.package.version))

    def _try(self, source: Release | str) -> _Trial:
        sources = [source]
        with self._with([*self._held, source]) as setting:
            package = setting.companions[-1].package
            self._releases.version_key(package.version)  # one that cannot be sorted is refused
            outcome = judge_archive(self._archive, setting)
            if isinstance(source, Release) and outcome.awaited:
                present = (self._archive, *setting.companions)
                taken: set[str] = {canonical(each.package.name) for each in present}
                sources += self._releases.helpers(source, outcome.awaited, taken)
            if sources[1:]:
                with self._with(sources[1:], setting) as fuller:
                    outcome = judge_archive(self._archive, fuller)
        reasons = (each.loader_message or each.headline for each in outcome.failures)
        build = source.build if isinstance(source, Release) else None
        loads = not outcome.failures
        return _Trial(package, build, sources, loads, next(reasons, None), outcome.awaited)

    @contextmanager
    def _with(
        self, sources: Sequence[Release | str], setting: Setting | None = None
    ) -> Iterator[Setting]:
        setting = setting or self._setting
        with temporary_folder() as folder:
            opened = []
            for number, source in enumerate(sources):
                path = source if isinstance(source, str) else self._releases.fetch(source)
                opened.append(open_archive(path, folder / str(number)))
                if isinstance(source, Release):
                    self._fetched += os.path.getsize(path)
                    if self._fetched > _KEPT_BYTES:
                        self._releases.forget(source)
            yield replace(setting, companions=[*setting.companions, *opened])

    def _settle(self, series: Series, trials: list[_Trial]) -> None:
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
        if declared and failing and requirement:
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
        usable = [t for t in admitted if t.sources] or [t for t in trials if t.sources]
        self._held += ([t for t in usable if t.loads] or usable)[-1].sources if usable else ()


def _requirement(trials: Sequence[_Trial], is_wheel: bool, has_all: bool) -> str | None:
    """It admits no release that was not seen to load. `has_all`: none between these is left out."""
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
