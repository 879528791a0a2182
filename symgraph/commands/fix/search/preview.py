"""Rules a release out from its list of files, or from one or two of them.

This only saves downloads. A release that passes is still fetched whole and scanned.
"""

import os
import tempfile
from collections.abc import Collection, Iterator
from pathlib import Path

from symgraph.binary.record import Binary
from symgraph.binary.store import Store
from symgraph.binary.symbols import SymbolTable
from symgraph.commands.fix.result import TrialResult
from symgraph.commands.fix.search.state import EnvironmentState
from symgraph.commands.fix.solving.sources import ReleaseSources
from symgraph.environment.archives.refusal import RefusedError
from symgraph.environment.archives.unpack import unpack
from symgraph.environment.files import Files
from symgraph.environment.filesystem import FileSystem
from symgraph.faults.base.problem import Problem
from symgraph.faults.missing_library import LibrariesMissing
from symgraph.faults.missing_version import VersionsMissing
from symgraph.faults.undefined_symbol import SymbolsUndefined
from symgraph.indexes.release import FetchError, Release
from symgraph.model.package import Package

Versioned = set[tuple[str, str]]
"""Symbols, each with its version."""


class Preview:
    def __init__(
        self, target: Problem, state: EnvironmentState, sources: ReleaseSources, store: Store
    ) -> None:
        self._sources = sources
        self._store = store
        self._problem = problem = target.singles[0]
        fault, files = problem.lead, Files(state.environment.filesystem, store)
        is_link_fault = isinstance(fault, LibrariesMissing | VersionsMissing | SymbolsUndefined)
        user = files.binary(problem.path) if is_link_fault else None
        self._needs = {os.path.basename(need.name) for need in user.dependencies} if user else set()
        self._libraries = self._needs.intersection(
            map(os.path.basename, fault.missing_libraries[:1])
        )
        links = map(state.environment.dead_links, self._libraries)
        self._wanted = self._libraries.union(*(dead.values() for dead in links))
        """The missing libraries, and the targets of dead links with their names."""
        self._names = fault.symbols
        self._symbols = _versioned(user.imports, self._names) if user else set()

    def result(self, package: Package, release: Release) -> TrialResult | None:
        """The likely result of replacing only `package` with `release`. None if unknown."""
        if not self._libraries and not self._symbols:
            return None
        if package == self._problem.package:
            if self._symbols and self._needs & self._own_names(package):
                return None  # one of its own libraries may have the symbols now
            names = {os.path.basename(self._problem.path)}
            for binary in self._binaries(package, release, names):
                if self._libraries & {os.path.basename(n.name) for n in binary.dependencies}:
                    return self._result_from_file_list(package, release)
                return self._result_for(self._symbols & _versioned(binary.imports, self._names))
            return None
        if self._libraries:
            return self._result_from_file_list(package, release)
        binaries = list(self._binaries(package, release, self._own_names(package) or self._needs))
        found = {pair for binary in binaries for pair in _versioned(binary.exports, self._names)}
        plain = {name for name, _ in found}
        missing = {
            (name, version)
            for name, version in self._symbols - found
            if (name, "") not in found and (version or name not in plain)
        }
        return self._result_for(missing) if binaries else None

    def _own_names(self, package: Package) -> set[str]:
        related = self._problem.related
        return {os.path.basename(other.path) for other in related if other.package == package}

    def _result_for(self, missing: Versioned) -> TrialResult:
        if not missing:
            return TrialResult.WORKS
        return TrialResult.SAME_PROBLEM if missing == self._symbols else TrialResult.OTHER_PROBLEM

    def _result_from_file_list(self, package: Package, release: Release) -> TrialResult | None:
        names = set(map(os.path.basename, self._sources.index(package).file_names(release)))
        if not names:
            return None
        return TrialResult.WORKS if self._wanted & names else TrialResult.SAME_PROBLEM

    def _binaries(
        self, package: Package, release: Release, names: Collection[str]
    ) -> Iterator[Binary]:
        """A conda package is one compressed stream, so no part of it can be fetched alone."""
        if package.manager == "conda":
            return
        downloads = self._sources.wheels(package).downloads
        path = downloads.part(release, lambda member: os.path.basename(member) in names)
        with tempfile.TemporaryDirectory(
            dir=self._sources.catalog.download_cache.scratch
        ) as folder:
            try:
                members = unpack(path, Path(folder)).files
            except RefusedError as error:
                raise FetchError(f"{release.filename} {error}") from error
            finally:
                os.unlink(path)
            files = Files(FileSystem(), self._store)
            wanted = [member for member in members if os.path.basename(member) in names]
            binaries = [files.binary(os.path.join(folder, member)) for member in wanted]
        yield from filter(None, binaries)


def _versioned(table: SymbolTable, names: Collection[str]) -> Versioned:
    return {(name, table.version(row)) for name in names for row in table.find(name)}
