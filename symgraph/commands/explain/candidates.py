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
from symgraph.faults.stale_rpath import SearchPathStale
from symgraph.model.finding import Severity
from symgraph.simulate.evidence import FailedLoad

# These let a process run on with the wrong code.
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
        """Whether it lies in one of these top-level modules, or is met by importing one."""
        faults = self.problem.faults
        homes = (self._home(path_of(fault.subject)) for fault in faults)
        met = (*self.problem.steps, *(name for fault in faults for name in fault.victims))
        return not packages.isdisjoint((*homes, *map(top_level, met)))

    def involves(self, packages: Set[str]) -> bool:
        """Whether one of these top-level modules has any part in it."""
        at_fault = (fault.cause.package for fault in self.problem.faults)
        names = {*map(self._home, self.problem.paths), *(each.name for each in at_fault if each)}
        return self.concerns(packages) or not packages.isdisjoint(names)

    def misses(self, library: str) -> bool:
        """Whether it is about a library that cannot be found, by its file's name or a short one."""
        return _is_among(library, self._missing)

    def fails_to_load(self, library: str) -> bool:
        return _is_among(library, self._failing)

    @property
    def failing_file(self) -> NativeFile | None:
        """The file whose load its finding tells of first."""
        root = self._failed[0].load.outcome.root if self._failed else None
        return root.file if root else None

    @cached_property
    def stems(self) -> set[str]:
        """The short names of all the libraries that have a part in it."""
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

    def _home(self, path: str) -> str:
        return home_of(self.problem.diagnosis.evidence.environment.short(path))


def candidates_in(diagnosis: Diagnosis) -> list[Candidate]:
    """A stale search path alone makes nothing fail."""
    problems = diagnosis.problems
    return [Candidate(each) for each in problems if not isinstance(each.lead, SearchPathStale)]


def closest(candidates: Sequence[Candidate], logged: LoggedProcess) -> list[Candidate]:
    """Those of the log's packages, if there are any."""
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
