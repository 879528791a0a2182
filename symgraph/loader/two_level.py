"""Lookup of imports that name their library, as on macOS and Windows.

The imports that a file takes from one library form an `ImportGroup`. That library splits it in
three: the symbols that it defines, those that it forwards elsewhere, perhaps under another name,
and those that it lacks. The last two are groups again, so a lookup is a walk in a tree
whose edges are computed once, on whole columns, and shared by every simulated process.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace

import numpy as np

from symgraph.binary.record import Binary
from symgraph.binary.symbols import Rows, SymbolRow, SymbolTable
from symgraph.environment.files import NativeFile
from symgraph.loader.failures import Failure, SymbolsNotFound
from symgraph.loader.image import Image, Link
from symgraph.loader.process import Binding, Outcome

# Only a cycle forwards a symbol more often than this.
_MAX_FORWARDS = 32


@dataclass(frozen=True)
class LookupScope:
    """The images that may satisfy an import, in order."""

    images: tuple[Image, ...] = ()
    complete: bool = True
    """False if the scope continues into a library that is not on this disk."""


OFF_DISK = LookupScope(complete=False)


@dataclass(frozen=True, eq=False)
class _Split:
    imports: Rows
    exports: Rows
    forwarded: dict[str, "ImportGroup"]
    rest: "ImportGroup"


@dataclass(frozen=True, eq=False)
class ImportGroup:
    """Some imports of one binary."""

    rows: Rows
    names: SymbolTable
    """The name to look up for each row. Forwarding may have changed it."""
    _splits: dict[Binary, _Split] = field(default_factory=dict)

    def split_by(self, provider: Binary) -> _Split:
        if provider not in self._splits:
            self._splits[provider] = self._split(provider)
        return self._splits[provider]

    def _split(self, provider: Binary) -> _Split:
        matches = self._match(provider)
        (found,) = (matches >= 0).nonzero()
        labels = provider.exports.libraries[matches[found]]
        forwarded = {
            provider.exports.labels[label]: self._forward(found[labels == label], matches, provider)
            for label in sorted(set(labels.tolist()) - {0})
        }
        defined = found[labels == 0]
        (lacking,) = (matches < 0).nonzero()
        rest = ImportGroup(self.rows[lacking], self.names.take(lacking)) if len(found) else self
        return _Split(self.rows[defined], matches[defined], forwarded, rest)

    def _match(self, provider: Binary) -> Rows:
        """For each import, its row in the provider's exports, or -1."""
        matches = np.full(len(self.rows), -1, np.intp)
        positions, rows = provider.exports.join(self.names.keys)
        matches[positions] = rows
        if provider.pe.ordinals and (matches < 0).any():
            by_ordinal = {f"#{number}": row for row, number in enumerate(provider.pe.ordinals)}
            (left,) = (matches < 0).nonzero()
            matches[left] = [by_ordinal.get(name, -1) for name in self.names.names(left)]
        return matches

    def _forward(self, positions: Rows, matches: Rows, provider: Binary) -> "ImportGroup":
        names = provider.exports.take(matches[positions])
        if renamed := dict(provider.renamed):
            names = SymbolTable.of(SymbolRow(renamed.get(name, name)) for name in names.names())
        return ImportGroup(self.rows[positions], names)


def by_library(binary: Binary) -> dict[str, ImportGroup]:
    """A binary's imports under the library that each names, in order of first use."""
    imports, groups = binary.imports, {}
    for label in dict.fromkeys(imports.libraries.tolist()):
        rows = np.flatnonzero(imports.libraries == label)
        groups[imports.labels[label]] = ImportGroup(rows, imports.take(rows))
    return groups


@dataclass(frozen=True, eq=False)
class UnboundGroup:
    """Imports that no image in `scope` has."""

    rows: Rows
    scope: LookupScope


def resolve(
    group: ImportGroup, scope: LookupScope, follow: Callable[[Image, str], LookupScope]
) -> tuple[list[Binding], list[UnboundGroup]]:
    """Bind `group` in `scope`. `follow` gives the scope that a forwarded export leads to."""
    bindings, unbound = [], []
    queue = [(group, scope, 0)]
    for group, scope, forwards in queue:
        for image in scope.images if forwards < _MAX_FORWARDS else ():
            split = group.split_by(image.binary)
            if len(split.imports):
                bindings.append(Binding(image, split.imports, split.exports))
            for library, onward in split.forwarded.items():
                queue.append((onward, follow(image, library), forwards + 1))
            group = split.rest
            if not len(group.rows):
                break
        else:
            unbound.append(UnboundGroup(group.rows, scope))
    return bindings, unbound


class PendingLoad:
    """A load in progress. The process stays as it was until it adopts the result."""

    def __init__(self, loaded: dict[str | NativeFile, Image]) -> None:
        self.loaded = dict(loaded)
        """The images of the process and of this load, by each name that the loader knows."""
        self.links: dict[Image, tuple[Link, ...]] = {}
        self.failures: list[Failure] = []
        self.warnings: list[Failure] = []
        self.unchecked: list[tuple[NativeFile, str]] = []

    def outcome(self, root: Image | None) -> Outcome:
        return Outcome(
            root=root,
            links=self.links,
            failures=_merged(self.failures),
            warnings=_merged(self.warnings),
            unchecked=tuple(self.unchecked),
        )


def _merged(failures: Iterable[Failure]) -> tuple[Failure, ...]:
    """Merge each file's missing symbols into one failure, whichever libraries they belong to."""
    kept: dict[Failure | Image, Failure] = {}
    for failure in failures:
        if not isinstance(failure, SymbolsNotFound):
            kept[failure] = failure
        elif isinstance(first := kept.get(failure.requester), SymbolsNotFound):
            rows = np.concatenate((first.rows, failure.rows))
            scope = tuple(dict.fromkeys(first.scope + failure.scope))
            kept[failure.requester] = replace(first, rows=rows, scope=scope)
        else:
            kept[failure.requester] = failure
    return tuple(kept.values())
