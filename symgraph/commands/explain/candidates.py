"""Each problem with the names that a log could share with it: files, libraries and modules."""

import re
from collections.abc import Iterable, Sequence, Set
from dataclasses import dataclass
from functools import cached_property

from symgraph.commands.explain.traceback import LoggedProcess, top_level
from symgraph.commands.shared.file_names import file_name
from symgraph.environment.files import NativeFile
from symgraph.environment.names import is_library_name
from symgraph.faults.base.diagnosis import Diagnosis
from symgraph.faults.base.problem import Problem
from symgraph.faults.base.words import path_of
from symgraph.faults.duplicate_provider import is_harmless
from symgraph.faults.failed_import import ImportFails
from symgraph.faults.stale_rpath import SearchPathStale
from symgraph.model.finding import Severity
from symgraph.simulate.evidence import FailedLoad

# With these rules nothing fails to load, and the process continues with the wrong code.
SILENT_RULES = ("duplicate-provider", "shadowed-library", "duplicate-runtime", "clobbered-file")
_VERSION_AND_SUFFIX = re.compile(r"(?:-[0-9a-f]{8}|[-.]\d|\.(?:so|dylib|dll|pyd|abi3t?)\b).*")


@dataclass(frozen=True, eq=False)
class Candidate:
    """A problem that may be what the log shows."""

    problem: Problem

    @property
    def rule(self) -> str:
        return self.problem.lead.rule

    @property
    def is_error(self) -> bool:
        return self.problem.severity is Severity.ERROR

    @property
    def is_note(self) -> bool:
        return self.problem.severity is Severity.NOTE

    @property
    def stops_a_load(self) -> bool:
        return bool(self._failed) or self.rule not in SILENT_RULES

    def concerns(self, packages: Set[str]) -> bool:
        """Whether the problem is in one of these top-level modules, or affects its import."""
        faults = self.problem.faults
        modules = (self._top_module(path_of(fault.subject)) for fault in faults)
        affected = (*self.problem.steps, *(name for fault in faults for name in fault.victims))
        return not packages.isdisjoint((*modules, *map(top_level, affected)))

    def involves(self, packages: Set[str]) -> bool:
        """Whether one of these top-level modules is involved in the problem in any way."""
        at_fault = (fault.cause.package for fault in self.problem.faults)
        names = {
            *map(self._top_module, self.problem.paths),
            *(each.name for each in at_fault if each),
        }
        return self.concerns(packages) or not packages.isdisjoint(names)

    def misses(self, library: str) -> bool:
        """Whether the problem is that `library` is missing.

        A short name such as "zbar" works too.
        """
        return _is_among(library, self._missing)

    def fails_to_load(self, library: str) -> bool:
        return _is_among(library, self._failing)

    @property
    def failing_file(self) -> NativeFile | None:
        """The file that the problem's first failed load tried to open."""
        root = self._failed[0].load.outcome.root if self._failed else None
        return root.file if root else None

    @cached_property
    def stems(self) -> set[str]:
        """The short names of all the libraries involved."""
        return set(map(stem, (*filter(is_library_name, self.problem.paths), *self._missing)))

    @cached_property
    def _missing(self) -> set[str]:
        names = {name for fault in self.problem.faults for name in fault.missing_libraries}
        return names.union(*(action.libraries for action in self.problem.lead.cause.actions))

    @cached_property
    def _failing(self) -> set[str]:
        users = (each.failure.requester for each in self._failed)
        names = {*(each.load.name for each in self._failed), *(u.path for u in users if u)}
        return {self.problem.path, *names} if self.stops_a_load else set()

    @cached_property
    def _failed(self) -> list[FailedLoad]:
        return [failed for fault in self.problem.faults for failed in fault.failed]

    def _top_module(self, path: str) -> str:
        return home_of(self.problem.diagnosis.evidence.environment.short(path))


def candidates_in(diagnosis: Diagnosis) -> list[Candidate]:
    """The problems that could explain a log.

    A stale search path alone makes nothing fail, and that an import raises is no cause.
    """
    idle = SearchPathStale | ImportFails
    problems = (each for each in diagnosis.problems if not is_harmless(each.lead))
    return [Candidate(each) for each in problems if not isinstance(each.lead, idle)]


def closest(candidates: Sequence[Candidate], logged: LoggedProcess) -> list[Candidate]:
    """The candidates that concern the log's packages, or all of them if none does."""
    return [candidate for candidate in candidates if candidate.concerns(logged.packages)] or list(
        candidates
    )


def home_of(short_path: str) -> str:
    """The top-level module that a file lies in, or whose `.libs` folder it lies in."""
    return re.split(r"[/.]", short_path.rpartition("-packages/")[2])[0]


def stem(name: str) -> str:
    """A library's name as code asks for it: "zbar" for libzbar.so.0."""
    return _VERSION_AND_SUFFIX.sub("", file_name(name)).removeprefix("lib")


def _is_among(library: str, names: Iterable[str]) -> bool:
    def is_same(name: str) -> bool:
        spelled = file_name if is_library_name(library) and is_library_name(name) else stem
        return spelled(name) == spelled(library)

    return any(map(is_same, names))
