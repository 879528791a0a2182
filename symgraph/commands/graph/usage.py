"""What `why` would say of each name in a picture, for a page that must answer without symgraph."""

import os
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from symgraph.binary.symbols import Trait
from symgraph.commands.graph.graph import Picture
from symgraph.commands.why.libraries import unbundled
from symgraph.commands.why.result import SymbolUse, VersionUse
from symgraph.commands.why.symbols import symbol_uses
from symgraph.commands.why.why import files_checked, version_use
from symgraph.model.report import ScanReport
from symgraph.model.text import version_key


@dataclass(frozen=True)
class NameUsage:
    symbols: list[SymbolUse]
    versions: list[VersionUse]


def usage_in(picture: Picture) -> NameUsage:
    """The answers cover every file that was checked, even those that the picture leaves out."""
    evidence = picture.diagnosis.evidence
    binaries = {file: binary for file, binary in files_checked(evidence).items() if binary}
    names = {symbol.name for finding in picture.report.findings for symbol in finding.symbols}
    names.update(n for *_, edge in picture.graph.edges(data=True) for n in edge.get("symbols", ()))
    names.update(node["mangled"] for node in picture.graph.nodes.values() if "mangled" in node)
    versions: set[str] = set()
    for binary in (binary for file, binary in binaries.items() if file.path in picture.paths):
        # A file that fails to load has no bindings, so its imports are on no edge.
        names.update(binary.imports.names(np.flatnonzero(~binary.imports.has(Trait.OWN))))
        versions.update(need.version for need in binary.version_needs)
        versions.update(binary.version_definitions[1:])
    newest_first = sorted(versions, key=lambda each: (version_key(each), each), reverse=True)
    return NameUsage(
        symbol_uses(sorted(names), binaries, evidence),
        [version_use(version, binaries, evidence) for version in newest_first],
    )


def other_names(picture: Picture) -> dict[str, list[str]]:
    """By a file's path: the names by which it is needed or linked to, beside its own."""
    names: dict[str, set[str]] = defaultdict(set)
    for path, name in _names(picture):
        names[path].add(os.path.basename(name))
    return {path: sorted(some - {os.path.basename(path)}) for path, some in names.items()}


def _names(picture: Picture) -> Iterator[tuple[str, str]]:
    evidence = picture.diagnosis.evidence
    yield from ((path, unbundled(path)) for path in picture.paths)
    for _, links, _ in evidence.first_loads.values():
        yield from ((link.image.file.path, link.dependency.name) for link in links if link.image)
    if isinstance(picture.whole, ScanReport):  # one process is not worth a walk of the environment
        environment = evidence.environment
        for name in environment.library_names():
            for path in environment.paths_named(name):
                yield environment.filesystem.real(path) or path, path
