"""Compares two environments or saved scans, called sides."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

from packaging.utils import canonicalize_name

from symgraph.commands.diff.result import DiffReport, ResolutionChange, ValueChange
from symgraph.commands.diff.sides import HOST, Side, open_side
from symgraph.commands.diff.symbols import lost_symbols
from symgraph.commands.shared.baseline import known_ids, rejoined
from symgraph.commands.shared.gate import Gate
from symgraph.commands.shared.sysroot import require_path
from symgraph.environment.mounted import disk_of
from symgraph.model.finding import Finding, Severity, Unchecked
from symgraph.model.options import Options
from symgraph.model.package import Package
from symgraph.model.report import ScanReport
from symgraph.model.secrets import HIDDEN


def diff(old: str, new: str, options: Options) -> DiffReport:
    for path in (old, new):  # before either is scanned
        require_path(path, disk_of(options))
    with open_side(old, options) as before, open_side(new, options) as after:
        was, now = before.report, after.report
        appeared, gone = _only_in(now.findings, was.findings), _only_in(was.findings, now.findings)
        regained = lost_symbols(after, before)
        return DiffReport(
            binaries=now.binaries,
            findings=appeared,
            unchecked=tuple(
                dict.fromkeys((*now.unchecked, *was.unchecked, *_not_compared(was, now)))
            ),
            prefix=now.prefix,
            variables=now.variables,
            old=old,
            new=new,
            old_prefix=was.prefix,
            gone=gone,
            unchanged=sum(
                f.severity is not Severity.NOTE and f not in appeared for f in now.findings
            ),
            host_changes=tuple(
                _changes({**was.host, **was.variables}, {**now.host, **now.variables})
            ),
            package_changes=_package_changes(was.packages, now.packages, [*appeared, *gone]),
            build_changes=tuple(
                each for each in _changes(was.builds, now.builds) if each.old and each.new
            ),
            resolution_changes=_resolution_changes(before, after),
            lost_symbols=lost_symbols(before, after),
            regained_symbols=tuple(
                replace(each, old_package=each.new_package, new_package=each.old_package)
                for each in regained
            ),
            symbol_tables_compared=bool(before.evidence and after.evidence),
        )


def _only_in(these: Sequence[Finding], those: Sequence[Finding]) -> tuple[Finding, ...]:
    """The findings that the other side lacks, or has with a lesser severity."""
    # A saved finding cannot be split. It is still there if any part of it is.
    known = known_ids(those, [])
    remaining = {
        old.id
        for old, same in rejoined([f for f in these if not f._identity], those)
        if old.severity.rank >= same[0].severity.rank
    }
    remaining |= {f.id for f in these if not f._split and any(part.id in known for part in f.parts)}
    return Gate(baseline=those).filter([each for each in these if each.id not in remaining])


def _changes(old: Mapping[str, str], new: Mapping[str, str]) -> Iterator[ValueChange]:
    for name in sorted({*old, *new}):
        if old.get(name) != new.get(name):
            yield ValueChange(name, old.get(name), new.get(name))


def _not_compared(was: ScanReport, now: ScanReport) -> Iterator[Unchecked]:
    for name, value in now.variables.items():
        if value == was.variables.get(name) == HIDDEN:
            yield Unchecked(name, "is set on both sides, and its values are hidden")
    if bool(was.builds) != bool(now.builds):
        yield Unchecked("builds", "are known for only one side, so only versions were compared")


def _package_changes(
    old: Sequence[Package], new: Sequence[Package], findings: Iterable[Finding]
) -> tuple[ValueChange, ...]:
    from_conda = [_from_conda(packages) for packages in (old, new)]
    moved = {name for name, was in from_conda[0].items() if from_conda[1].get(name, was) != was}

    def versions(packages: Sequence[Package]) -> dict[str, str]:
        found: dict[str, list[str]] = {}
        for package in packages:
            name = canonicalize_name(package.name)
            source = f" ({package.manager})" if name in moved else ""
            found.setdefault(name, []).append(package.version + source)
        return {name: " and ".join(dict.fromkeys(texts)) for name, texts in found.items()}

    involved = {
        canonicalize_name(package.name)
        for finding in findings
        if finding.severity is not Severity.NOTE
        for package in (finding.package, *(related.package for related in finding.related))
        if package
    }
    spelling: dict[str, str] = {canonicalize_name(p.name): p.name for p in (*old, *new)}
    changes = sorted(
        _changes(versions(old), versions(new)),
        key=lambda change: (change.name not in involved, not (change.old and change.new)),
    )
    return tuple(replace(change, name=spelling[change.name]) for change in changes)


def _from_conda(packages: Sequence[Package]) -> dict[str, bool]:
    """Whether each package is from conda. pip and uv install the same builds, and conda others."""
    return {canonicalize_name(package.name): package.manager == "conda" for package in packages}


def _resolution_changes(before: Side, after: Side) -> tuple[ResolutionChange, ...]:
    users: dict[tuple[str, str | None, str | None], list[str]] = {}
    for key, library in after.libraries.items():
        if key not in before.libraries or key[0] == HOST:
            continue
        former = {each.name: each.path for each in before.libraries[key].dependencies}
        for each in library.dependencies:
            old, new = former.get(each.name), each.path
            if each.name in former and _folder_of(old, before) != _folder_of(new, after):
                users.setdefault((each.name, old, new), []).append(library.path)
    changes = (
        ResolutionChange(
            name=name,
            old=old,
            new=new,
            old_package=before.package(old),
            new_package=after.package(new),
            needed_by=tuple(paths),
        )
        for (name, old, new), paths in users.items()
    )
    return tuple(sorted(changes, key=lambda change: (change.new is not None, change.name)))


def _folder_of(path: str | None, side: Side) -> str | None:
    """A new release in the same folder is a change of package, and not of resolution."""
    return path and side.folder(path)
