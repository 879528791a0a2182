"""Ties a loader's message to the findings that cause it.

Nothing is matched on a finding's wording. A message is confirmed when a simulated load fails in
the same way: the simulated loader's text is read by the same code as the log, and the two are
compared name for name. The cause is then the finding that was made of that failure.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from symgraph.analysis.evidence import Fault
from symgraph.analysis.steps import Step
from symgraph.binary.demangle import demangle
from symgraph.loader.failures import (
    HostTooOld,
    StaticTlsExhausted,
    SymbolsNotFound,
    VersionNotFound,
)
from symgraph.model.explanation import LogMessage
from symgraph.model.finding import Finding, Severity
from symgraph.model.text import version_key
from symgraph.queries.explain.inquiry import Inquiry, Trial
from symgraph.queries.explain.log import cleaned
from symgraph.queries.explain.messages import kind_of, recognise
from symgraph.queries.explain.suspects import concerns, files_of
from symgraph.queries.explain.trail import Trail
from symgraph.queries.names import file_name

# Loaders disagree on which of these to say of one file.
_ABOUT_A_FILE = {"missing-library", "ldd-library", "wrong-machine", "bad-file", "failed-preload"}
_SHORTEST_CUT_SYMBOL = 24
_MOST_EARLIER_IMPORTS = 4


@dataclass(frozen=True, eq=False)
class _Witness:
    """A simulated failure, in the terms of a log."""

    fault: Fault

    @cached_property
    def messages(self) -> list[LogMessage]:
        return recognise(cleaned(self.fault.failure.message))

    @cached_property
    def symbols(self) -> set[str]:
        failure, names = self.fault.failure, []
        if isinstance(failure, SymbolsNotFound | HostTooOld):
            names = failure.requester.binary.imports.names(failure.rows)
        elif isinstance(failure, VersionNotFound):
            names = failure.symbols()
        return {*names, *map(demangle, names)}

    @cached_property
    def paths(self) -> set[str]:
        requester, root = self.fault.failure.requester, self.fault.load.outcome.root
        return {image.file.path for image in (requester or root,) if image}

    @cached_property
    def file_names(self) -> set[str]:
        requester = self.fault.failure.requester
        paths = (requester.path if requester else "", self.fault.load.name, *self.paths)
        return set(map(file_name, paths))

    def says(self, message: LogMessage) -> bool:
        # A scan shows one victim of a library that shadows another, and the log may have another.
        is_any_victim = self.fault.shadow is not None and not message.from_ldd
        if message.file and file_name(message.file) not in self.file_names and not is_any_victim:
            return False
        if message.symbol:
            return self._lacks(message.symbol.name, may_be_cut=not message.from_ldd)
        failure = self.fault.failure
        if isinstance(failure, HostTooOld) and (message.version or "").startswith("GLIBC_2"):
            return version_key(message.version or "") <= failure.needed
        if message.kind == "dll-load-failed" and message.library:
            return file_name(message.library) in self.file_names and self.fault.is_fatal
        return any(_are_alike(message, own) for own in self.messages)

    def _lacks(self, name: str, may_be_cut: bool) -> bool:
        """A symbol may have lost its end, or gained the next line if its own looked cut."""
        if may_be_cut and len(name) >= _SHORTEST_CUT_SYMBOL:
            long = (symbol for symbol in self.symbols if len(symbol) >= _SHORTEST_CUT_SYMBOL)
            return any(symbol.startswith(name) or name.startswith(symbol) for symbol in long)
        return name in self.symbols


class Causes:
    def __init__(self, inquiry: Inquiry, trail: Trail) -> None:
        self._inquiry = inquiry
        self._trail = trail
        self._witnesses: dict[Trial, list[_Witness]] = {}

    def of(self, message: LogMessage) -> list[Finding]:
        """From the simulation that is closest to the log and shows the failure."""
        notes: list[Finding] = []
        for trial in self._trials(message):
            found = self._in(trial, message)
            if problems := [each for each in found if each.severity is not Severity.NOTE]:
                return self._closest(problems)
            notes = notes or found
        # A file that nothing is known to load is a poor witness, unless the log points to it.
        return [each for each in notes if message.file or self._is_in_log(each)]

    def _trials(self, message: LogMessage) -> Iterator[Trial]:
        inquiry = self._inquiry
        if inquiry.replay:
            yield inquiry.replay
            # A traceback does not show the earlier import that did the harm. The scan may.
            yield from map(inquiry.replay_after, self._earlier_imports(message))
        yield inquiry.scan
        if not message.from_ldd or self._in(inquiry.scan, message):
            yield from filter(None, [inquiry.of_named_file(message)])

    def _earlier_imports(self, message: LogMessage) -> list[Step]:
        faults = (each.fault for each in self._witnesses_in(self._inquiry.scan))
        harmful = (f.run.steps[0] for f in faults if f.run.steps[1:] and _is_by_order(f))
        return [] if message.from_ldd else list(dict.fromkeys(harmful))[:_MOST_EARLIER_IMPORTS]

    def _witnesses_in(self, trial: Trial) -> list[_Witness]:
        if trial not in self._witnesses:
            self._witnesses[trial] = [_Witness(fault) for fault in trial.evidence.faults]
        return self._witnesses[trial]

    def _in(self, trial: Trial, message: LogMessage) -> list[Finding]:
        fitting = [each for each in trial.findings if each.rule in kind_of(message).rules]
        if message.kind == "duplicate-runtime":
            return fitting
        if message.kind == "missing-module":
            paths = {m.file.path for m in trial.evidence.misfits if m.module == message.module}
            return [each for each in fitting if paths & files_of(each)]
        witnesses = [each for each in self._witnesses_in(trial) if fitting and each.says(message)]
        texts = {each.fault.failure.message for each in witnesses}
        paths = {path for each in witnesses for path in each.paths}
        by_file = [each for each in fitting if paths & files_of(each)]
        by_text = [each for each in fitting if each.loader_message in texts]
        if message.symbol:
            name = message.symbol.name
            by_text = [f for f in by_file if any(name in (s.name, s.demangled) for s in f.symbols)]
        return [each for each in by_text if each in by_file] or by_text or by_file

    def _closest(self, findings: list[Finding]) -> list[Finding]:
        return [each for each in findings if self._is_in_log(each)] or findings

    def _is_in_log(self, finding: Finding) -> bool:
        return concerns(finding, self._trail.packages, self._inquiry.environment)


def _is_by_order(fault: Fault) -> bool:
    return fault.shadow is not None or isinstance(fault.failure, StaticTlsExhausted)


def _are_alike(logged: LogMessage, simulated: LogMessage) -> bool:
    if logged.kind != simulated.kind and not {logged.kind, simulated.kind} <= _ABOUT_A_FILE:
        return False
    return (
        logged.version in (None, simulated.version)
        and logged.module in (None, simulated.module)
        and (not logged.library or file_name(logged.library) == file_name(simulated.library or ""))
    )
