"""The symbols that a library lost from one side to the other, and that something needs."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from symgraph.binary.demangle import demangle
from symgraph.binary.symbols import Rows, SymbolTable, Trait
from symgraph.commands.diff.result import SymbolChange
from symgraph.commands.diff.sides import Side
from symgraph.commands.shared.file_names import file_name
from symgraph.loader.failures import SymbolsNotFound
from symgraph.loader.image import Image
from symgraph.loader.process import breadth_first
from symgraph.model.finding import Symbol
from symgraph.model.package import Package
from symgraph.model.report import Library
from symgraph.simulate.evidence import Evidence, FailedLoad

_RULES_OF_LOSS = ("undefined-symbol", "missing-version", "shadowed-library")


@dataclass(frozen=True)
class _Loss:
    library: str
    former_package: Package | None
    consumer: str
    names: list[str]


def lost_symbols(before: Side, after: Side) -> tuple[SymbolChange, ...]:
    if before.evidence and after.evidence:
        losses = _from_tables(before.evidence, after.evidence)
    else:
        losses = _from_findings(before, after)
    by_library: dict[str, list[_Loss]] = {}
    for loss in losses:
        by_library.setdefault(loss.library, []).append(loss)
    return tuple(
        SymbolChange(
            library=library,
            old_package=group[0].former_package,
            new_package=after.package(library),
            symbols=tuple(
                Symbol(name, demangle(name))
                for name in dict.fromkeys(name for loss in group for name in loss.names)
            ),
            needed_by=tuple(dict.fromkeys(loss.consumer for loss in group)),
        )
        for library, group in by_library.items()
    )


def _from_tables(before: Evidence, after: Evidence) -> Iterator[_Loss]:
    """Whatever lacks a symbol fails to load, so only the files of failed loads are looked at."""
    by_name: dict[str, list[Image]] = {}
    for image, _, _ in before.first_loads.values():
        by_name.setdefault(_name(image), []).append(image)
    for failed in {failed.failure.requester: failed for failed in after.failed_loads}.values():
        requester = failed.failure.requester
        if requester is None or failed.preload:
            continue
        imports, rows = requester.binary.imports, _unmet(requester, failed)
        nearest_first = dict.fromkeys([*breadth_first(requester, failed.links), *failed.links])
        for image in nearest_first if len(rows) else ():
            for former in by_name.get(_name(image), ()):
                lost = _provided(imports, rows, former.binary.exports)
                lost = np.setdiff1d(lost, _provided(imports, lost, image.binary.exports))
                if len(lost):
                    rows = np.setdiff1d(rows, lost)
                    package = before.environment.owner(former.file)
                    yield _Loss(image.file.path, package, requester.file.path, imports.names(lost))


def _unmet(requester: Image, failed: FailedLoad) -> Rows:
    """A load that stops at a missing library or version has yet to look for its symbols."""
    if isinstance(failed.failure, SymbolsNotFound):
        return failed.failure.rows
    imports = requester.binary.imports
    rows = np.flatnonzero(~imports.has(Trait.WEAK | Trait.OWN))
    for image in failed.links:
        rows = np.setdiff1d(rows, _provided(imports, rows, image.binary.exports))
    return rows


def _provided(imports: SymbolTable, rows: Rows, exports: SymbolTable) -> Rows:
    """The `rows` that `exports` has, in the right version where both sides have one."""
    found, offers = exports.join(imports.keys[rows])
    if not len(found):
        return found
    wanted, offered = imports.version_keys[rows[found]], exports.version_keys[offers]
    return np.unique(rows[found][(wanted == 0) | (offered == 0) | (wanted == offered)])


def _name(image: Image) -> str:
    return file_name(image.binary.soname or image.file.path)


def _from_findings(before: Side, after: Side) -> Iterator[_Loss]:
    """If one release of a file lacks symbols on one side only, a library must have lost them."""
    known = {symbol.name for finding in before.report.findings for symbol in finding.symbols}
    keys = {library.path: key for key, library in after.libraries.items()}
    by_name = {name: library for (_, name), library in before.libraries.items()}

    def former(path: str | None) -> Library | None:
        key = keys.get(path or "")
        return (before.libraries.get(key) or by_name.get(key[1])) if key else None

    for finding in after.report.findings:
        names = [symbol.name for symbol in finding.symbols if symbol.name not in known]
        consumer = former(finding.path)
        if finding.rule not in _RULES_OF_LOSS or not names or consumer is None:
            continue
        needed = [each.path for each in after.libraries[keys[finding.path]].dependencies]
        changed = {
            path: old.package
            for path in (*(other.path for other in finding.related), *needed)
            if path and (old := former(path)) and str(old.package) != str(after.package(path))
        }
        blamed = [other.path for other in finding.related if other.path in changed]
        if str(consumer.package) == str(finding.package) and (blamed or len(changed) == 1):
            library = (blamed or list(changed))[0]
            yield _Loss(library, changed[library], finding.path, names)
