"""How bad a fault is, and how faults that share a cause become one finding."""

from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass
from typing import Generic, TypeVar

from symgraph.analysis.evidence import Evidence, Fault, Reach
from symgraph.environment.files import NativeFile
from symgraph.loader.failures import Failure, LibraryNotFound
from symgraph.model.finding import Severity

F = TypeVar("F", bound=Failure)
T = TypeVar("T")

SEVERITIES = {
    Reach.NAMED: Severity.ERROR,
    Reach.ENTRY: Severity.ERROR,
    Reach.SWALLOWED: Severity.WARNING,
    Reach.CONDITIONAL: Severity.WARNING,
    Reach.OPTIONAL: Severity.WARNING,
    Reach.UNREACHED: Severity.NOTE,
}


@dataclass(frozen=True)
class Case(Generic[F]):
    """A fault whose kind of failure is known."""

    fault: Fault
    failure: F

    @property
    def severity(self) -> Severity:
        fault = self.fault
        if not fault.is_fatal:
            return SEVERITIES[max(fault.reach, Reach.CONDITIONAL)]
        # A package that survives an absent library meant to. A wrong one is never what it meant.
        if fault.reach is Reach.SWALLOWED and not isinstance(self.failure, LibraryNotFound):
            return Severity.ERROR
        return SEVERITIES[fault.reach]


def cases(evidence: Evidence, kind: type[F]) -> list[Case[F]]:
    """The faults of one kind that no other rule explains better, the most telling first."""
    unexplained = (fault for fault in evidence.faults if not fault.preload and not fault.shadow)
    return ranked(evidence, unexplained, kind)


def ranked(evidence: Evidence, faults: Iterable[Fault], kind: type[F]) -> list[Case[F]]:
    def rank(case: Case[F]) -> tuple[int, ...]:
        # The shortest way to the fault is the import of the package that it lies in.
        # An import also says more to a user than one of a library's helper programs.
        run = case.fault.run
        way = run.world.program != evidence.world.program, len(run.steps)
        return case.severity.rank, case.fault.reach, *way, _distance(case, evidence)

    return sorted((Case(f, f.failure) for f in faults if isinstance(f.failure, kind)), key=rank)


def grouped(items: Iterable[T], key: Callable[[T], Hashable]) -> list[list[T]]:
    groups: dict[Hashable, list[T]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return list(groups.values())


def party(file: NativeFile, evidence: Evidence) -> Hashable:
    """A file's package. An unowned file is a package of its own."""
    return evidence.environment.owner(file) or file


def requesters(group: Iterable[Case[F]]) -> list[NativeFile]:
    return list({case.failure.requester.file: None for case in group if case.failure.requester})


def skipped_file(case: Case[LibraryNotFound], evidence: Evidence) -> NativeFile | None:
    """The loader skips a file built for another machine, then says that there is no such file."""
    skipped = filter(None, (attempt.passed_over for attempt in case.failure.attempts))
    return next((file for file in skipped if not evidence.environment.is_host_file(file)), None)


def _distance(case: Case[F], evidence: Evidence) -> int:
    steps, requester = case.fault.run.steps, case.failure.requester
    path = evidence.environment.short(requester.file.path) if requester else ""
    is_own = bool(steps) and path.startswith(steps[-1].name.partition(".")[0])
    return 0 if is_own else len(case.fault.run.result.loads)
