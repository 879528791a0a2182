"""Each finding with the names that a log could share with it: files, libraries and modules.

They are gathered from the typed fields of its symptoms and causes, whatever those are called. So a
new kind of finding needs no code here, and nothing is read from a finding's wording.
"""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from dataclasses import dataclass, fields, is_dataclass
from functools import cached_property

from msgspec import Struct, structs

from symgraph.commands.explain.traceback import LoggedProcess, top_level
from symgraph.commands.shared.file_names import file_name
from symgraph.environment.files import NativeFile
from symgraph.environment.names import is_library_name
from symgraph.faults.diagnosis import Diagnosis, files_of
from symgraph.faults.fault import Fault
from symgraph.loader.failures import LibraryNotFound
from symgraph.loader.image import Attempt, Image
from symgraph.model.finding import Finding, Severity
from symgraph.model.package import Package
from symgraph.simulate.evidence import FailedLoad
from symgraph.simulate.world import Run

# These let a process run on with the wrong code.
SILENT_RULES = ("duplicate-provider", "shadowed-library", "duplicate-runtime", "clobbered-file")
_HARMLESS_RULES = ("stale-rpath",)
_VERSION_AND_SUFFIX = re.compile(r"(?:-[0-9a-f]{8}|[-.]\d|\.(?:so|dylib|dll|pyd|abi3t?)\b).*")
_DEEPEST = 4


@dataclass(frozen=True, eq=False)
class Candidate:
    finding: Finding
    symptoms: Sequence[Fault]
    diagnosis: Diagnosis

    @property
    def is_note(self) -> bool:
        return self.finding.severity is Severity.NOTE

    @property
    def stops_a_load(self) -> bool:
        return bool(self._failed) or self.finding.rule not in SILENT_RULES

    def concerns(self, packages: Set[str]) -> bool:
        """Whether it lies in one of these top-level modules, or is met by importing one."""
        finding = self.finding
        places = [
            s.subject if isinstance(s.subject, str) else s.subject.path for s in self.symptoms
        ]
        met = map(top_level, (*finding.steps, *finding.victims))
        return not packages.isdisjoint((*map(self._home, places), *met))

    def involves(self, packages: Set[str]) -> bool:
        """Whether one of these top-level modules has any part in it."""
        names = {each.name for each in self._facts if isinstance(each, Package)}
        return self.concerns(packages) or bool(packages & {*map(self._home, self.paths), *names})

    def misses(self, library: str) -> bool:
        """Whether it is about a library that cannot be found, by its file's name or a short one."""
        return _is_among(library, self._missing)

    def fails_to_load(self, library: str) -> bool:
        return _is_among(library, self._failing)

    @property
    def failing_file(self) -> NativeFile | None:
        """The one whose load the finding tells of first."""
        root = self._failed[0].load.outcome.root if self._failed else None
        return root.file if root else None

    @cached_property
    def paths(self) -> set[str]:
        own = {each.path for each in self._facts if isinstance(each, NativeFile)}
        return own | files_of(self.finding)

    @cached_property
    def stems(self) -> set[str]:
        """Of all the libraries that have a part in it."""
        return set(map(stem, (*filter(is_library_name, self.paths), *self._missing)))

    @cached_property
    def _missing(self) -> set[str]:
        failures = (each.failure for each in self._failed)
        names = {each.name for each in failures if isinstance(each, LibraryNotFound)}
        names.update(name for action in self.finding.actions for name in action.libraries)
        if self.stops_a_load:
            without_load = [symptom for symptom in self.symptoms if not symptom.failed]
            names.update(each for each in _facts_in(without_load) if isinstance(each, str))
        return names

    @cached_property
    def _failing(self) -> set[str]:
        users = (each.failure.requester for each in self._failed)
        names = {*(each.load.name for each in self._failed), *(u.path for u in users if u)}
        return {self.finding.path, *names} if self.stops_a_load else set()

    @cached_property
    def _failed(self) -> list[FailedLoad]:
        return [failed for symptom in self.symptoms for failed in symptom.failed]

    @cached_property
    def _facts(self) -> list[object]:
        return list(_facts_in(self.symptoms))

    def _home(self, path: str) -> str:
        return home_of(self.diagnosis.evidence.environment.short(path))


def candidates_in(diagnosis: Diagnosis) -> list[Candidate]:
    leads = (
        Candidate(finding, [each.symptom for each in diagnosis.behind(finding)], diagnosis)
        for finding in diagnosis.findings
    )
    return [lead for lead in leads if lead.finding.rule not in _HARMLESS_RULES or lead._failed]


def closest(leads: Sequence[Candidate], logged: LoggedProcess) -> list[Candidate]:
    """Those of the log's packages, if there are any."""
    return [lead for lead in leads if lead.concerns(logged.packages)] or list(leads)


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


def _facts_in(value: object, depth: int = 0) -> Iterator[object]:
    """The files, packages and names in a value. A process or a search holds too many to count."""
    parts: Iterable[object] = ()
    if isinstance(value, str | NativeFile | Package):
        yield value
    elif isinstance(value, Image):
        yield value.file
    elif depth > _DEEPEST or isinstance(value, Run | FailedLoad | Attempt):
        return
    elif isinstance(value, Mapping):
        parts = (*value.keys(), *value.values())
    elif isinstance(value, tuple | list | Set):
        parts = value
    elif isinstance(value, Struct):
        parts = (v for k, v in structs.asdict(value).items() if k not in ("kind", "key", "actions"))
    elif is_dataclass(value):
        parts = (getattr(value, field.name) for field in fields(value))
    for part in parts:
        yield from _facts_in(part, depth + 1)
