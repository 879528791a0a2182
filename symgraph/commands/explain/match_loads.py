"""Matches a loader's message to the problems that cause it.

Nothing is matched on a finding's wording. A message is confirmed when a simulated load fails in the
same way: the simulated loader's text is parsed by the same code as the log, and the names in the
two are compared. The cause is then the problem that holds that failure.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from symgraph.binary.demangle import demangle
from symgraph.commands.explain.candidates import Candidate, closest
from symgraph.commands.explain.clean_log import cleaned
from symgraph.commands.explain.parse_log import recognise
from symgraph.commands.explain.result import LogMessage
from symgraph.commands.explain.simulations import Simulations
from symgraph.commands.shared.file_names import file_name
from symgraph.faults.base.diagnosis import Diagnosis
from symgraph.faults.base.fault import Fault
from symgraph.faults.duplicate_runtime import RuntimeDuplicated
from symgraph.faults.ignored_extension import ExtensionsIgnored
from symgraph.loader.failures import (
    HostTooOld,
    StaticTlsExhausted,
    SymbolsNotFound,
    VersionNotFound,
)
from symgraph.loader.windows.messages import DELAY_LOAD_CODE
from symgraph.model.text import version_key
from symgraph.simulate.evidence import FailedLoad
from symgraph.simulate.steps import Step

# Different loaders report the same bad file with different ones of these messages.
_ABOUT_A_FILE = {"missing-library", "ldd-library", "wrong-machine", "bad-file", "failed-preload"}
_SHORTEST_CUT_SYMBOL = 24
_MOST_EARLIER_IMPORTS = 4


@dataclass(frozen=True, eq=False)
class _Simulated:
    """A simulated failure, in the terms of a log."""

    failed: FailedLoad

    @cached_property
    def messages(self) -> list[LogMessage]:
        return recognise(cleaned(self.failed.failure.message))

    @cached_property
    def symbols(self) -> set[str]:
        failure, names = self.failed.failure, []
        if isinstance(failure, SymbolsNotFound | HostTooOld):
            names = failure.requester.binary.imports.names(failure.rows)
        elif isinstance(failure, VersionNotFound):
            names = failure.symbols()
        return {*names, *map(demangle, names)}

    @cached_property
    def paths(self) -> set[str]:
        requester, root = self.failed.failure.requester, self.failed.load.outcome.root
        return {image.file.path for image in (requester or root,) if image}

    @cached_property
    def file_names(self) -> set[str]:
        requester = self.failed.failure.requester
        paths = (requester.path if requester else "", self.failed.load.name, *self.paths)
        return set(map(file_name, paths))

    def matches(self, message: LogMessage) -> bool:
        # A scan shows one victim of a library that shadows another, and the log may have another.
        is_any_victim = self.failed.shadow is not None and not message.from_ldd
        if message.file and file_name(message.file) not in self.file_names and not is_any_victim:
            return False
        if message.symbol:
            return self._lacks(message.symbol.name, may_be_cut=not message.from_ldd)
        failure = self.failed.failure
        if isinstance(failure, HostTooOld) and (message.version or "").startswith("GLIBC_2"):
            return version_key(message.version or "") <= failure.needed
        if (DELAY_LOAD_CODE in message.text) != (DELAY_LOAD_CODE in failure.message):
            return False
        if message.kind == "dll-load-failed" and message.library:
            return file_name(message.library) in self.file_names and self.failed.is_fatal
        return any(_are_alike(message, own) for own in self.messages)

    def _lacks(self, name: str, may_be_cut: bool) -> bool:
        """Whether the symbol is missing.

        A log may have cut its name, or joined it to the next line.
        """
        if may_be_cut and len(name) >= _SHORTEST_CUT_SYMBOL:
            long = (symbol for symbol in self.symbols if len(symbol) >= _SHORTEST_CUT_SYMBOL)
            return any(symbol.startswith(name) or name.startswith(symbol) for symbol in long)
        return name in self.symbols


class LoadMatcher:
    def __init__(self, simulations: Simulations) -> None:
        self._simulations = simulations
        self._failures: dict[Diagnosis, list[_Simulated]] = {}

    def of(self, message: LogMessage) -> list[Candidate]:
        """The message's causes, from the simulation closest to the log that shows the failure."""
        simulations = self._simulations
        notes: list[Candidate] = []
        for diagnosis in self._diagnoses(message):
            found = self._causes_in(diagnosis, message)
            if problems := [each for each in found if not each.is_note]:
                return closest(problems, simulations.logged)
            notes = notes or found
        near = [
            each for each in notes if message.file or each.concerns(simulations.logged.packages)
        ]
        if message.from_ldd:
            return near
        # A note says that nothing is known to load the file. The log shows that something does.
        for note in (near or notes)[:1]:
            loaded = simulations.load(simulations.locate(note.problem.path))
            return (self._causes_in(loaded, message) if loaded else []) or [note]
        return []

    def _diagnoses(self, message: LogMessage) -> Iterator[Diagnosis]:
        simulations = self._simulations
        if simulations.replay:
            yield simulations.replay
        if simulations.steps:
            # A traceback does not show the earlier import that did the harm. The scan may.
            yield from map(simulations.replay_after, self._earlier_imports(message))
        yield simulations.scan
        files = [simulations.locate(message.file or message.library or "")]
        if not message.from_ldd:
            yield from filter(None, map(simulations.load, [*files, *simulations.named_files]))
        elif self._causes_in(simulations.scan, message):
            yield from filter(None, map(simulations.load, files))

    def _earlier_imports(self, message: LogMessage) -> list[Step]:
        loads = (each.failed for each in self._failures_in(self._simulations.scan))
        harmful = (f.run.steps[0] for f in loads if f.run.steps[1:] and _depends_on_order(f))
        return [] if message.from_ldd else list(dict.fromkeys(harmful))[:_MOST_EARLIER_IMPORTS]

    def _failures_in(self, diagnosis: Diagnosis) -> list[_Simulated]:
        if diagnosis not in self._failures:
            self._failures[diagnosis] = [
                _Simulated(failed) for failed in diagnosis.evidence.failed_loads
            ]
        return self._failures[diagnosis]

    def _causes_in(self, diagnosis: Diagnosis, message: LogMessage) -> list[Candidate]:
        matching = {each.failed for each in self._failures_in(diagnosis) if each.matches(message)}

        def fits(fault: Fault) -> bool:
            if message.kind == "missing-module":
                ignored = fault.extensions if isinstance(fault, ExtensionsIgnored) else ()
                return any(each.module == message.module for each in ignored)
            if message.kind == "duplicate-runtime":
                return isinstance(fault, RuntimeDuplicated)
            return not matching.isdisjoint(fault.failed)

        return [
            candidate
            for candidate in self._simulations.candidates(diagnosis)
            if any(map(fits, candidate.problem.faults))
        ]


def _depends_on_order(failed: FailedLoad) -> bool:
    return failed.shadow is not None or isinstance(failed.failure, StaticTlsExhausted)


def _are_alike(logged: LogMessage, simulated: LogMessage) -> bool:
    if logged.kind != simulated.kind and not {logged.kind, simulated.kind} <= _ABOUT_A_FILE:
        return False
    return (
        logged.version in (None, simulated.version)
        and logged.module in (None, simulated.module)
        and (not logged.library or file_name(logged.library) == file_name(simulated.library or ""))
    )
