"""Repeats a trace's calls in the simulated loader, and compares each result with the trace.

The trace wins. Where the simulated search finds another file, it is told which to take. A failure
that the real loader did not have is dropped, and one that only it had is kept without a cause.
"""

import os
from dataclasses import dataclass, field, replace

from symgraph.commands.run.trace.calls import CallResult, TracedCall, TracedProcess
from symgraph.environment.files import NativeFile
from symgraph.loader.failures import (
    Failure,
    HostTooOld,
    LibraryNotFound,
    SymbolsNotFound,
    VersionNotFound,
)
from symgraph.loader.glibc.process import GlibcProcess
from symgraph.loader.image import Image
from symgraph.loader.process import Outcome, Process
from symgraph.loader.select import loader_for
from symgraph.model.finding import Unchecked
from symgraph.simulate.world import World

MOST_CALLS = 5000


@dataclass(frozen=True, eq=False)
class Replayed:
    call: TracedCall
    outcome: Outcome
    process: Process
    """The process after the call."""
    unexplained: str | None = None
    """The real loader's failure, if the simulated one does not have it."""


@dataclass
class Replay:
    loads: list[Replayed] = field(default_factory=list)
    """The first is the start of the program."""
    disagreements: list[str] = field(default_factory=list)
    unchecked: list[Unchecked] = field(default_factory=list)


def replay(world: World, trace: TracedProcess) -> Replay:
    replayer = _Replayer(world)
    calls = _without_repeats(trace.calls)
    for call in (trace.start, *calls[:MOST_CALLS]):
        replayer.take(call)
    if calls[MOST_CALLS:]:
        reason = f"only its first {MOST_CALLS:,} loads were replayed"
        replayer.result.unchecked.append(Unchecked(world.program or "", reason))
    return replayer.result


def _without_repeats(calls: list[TracedCall]) -> list[TracedCall]:
    """Drop all but the last of equal calls that leave the process unchanged."""
    kept: dict[object, TracedCall] = {}
    for place, call in reversed([*enumerate(calls)]):
        left = set(call.mapped) if call.result is CallResult.LOADED else set()
        is_undone = call.requests and left == set(call.closed)
        kept.setdefault(repr(call) if is_undone else place, call)
    return [*kept.values()][::-1]


class _Replayer:
    def __init__(self, world: World) -> None:
        self.result = Replay()
        self._program, self._files = world.program, world.environment.files
        self._found_at: dict[str, str] = {}
        machine = replace(world.loader.machine, found_at=self._found_at)
        self._loader = loader_for(machine, self._files.binary(world.program or ""))
        self._lacks_files = False
        self._images: dict[str, Image] = {}
        """The loaded images, by their paths in the trace."""

    def take(self, call: TracedCall) -> None:
        process, outcome = self._try(call)
        unexplained = None
        if gone := [path for path in call.mapped if self._file(path) is None]:
            self._lacks_files, reason = True, "was loaded, and is gone now"
            self.result.unchecked += [Unchecked(os.path.abspath(path), reason) for path in gone]
        if self.result.loads and not call.mapped:
            process, outcome = self._as_unmapped(call, process, outcome)
        elif difference := self._difference(call, outcome):
            if not self._lacks_files:  # one that is gone may have had what this load needs
                self.result.disagreements.append(f"{call.name}: {difference}")
            self._found_at |= {each.name: each.path for each in call.requests if each.is_mapped}
            process, outcome = self._try(call)
            self._found_at.clear()
            process, outcome, unexplained = self._overruled(call, process, outcome)
        by_file = {image.file: image for image in outcome.links}
        for path in call.mapped:
            if (file := self._file(path)) in by_file:
                self._images[path] = by_file[file]
        if call.closed and isinstance(process, GlibcProcess):
            process = process.fork()
            process.unload({self._images[path] for path in call.closed if path in self._images})
        self.result.loads.append(Replayed(call, outcome, process, unexplained))

    def _try(self, call: TracedCall) -> tuple[Process, Outcome]:
        if not self.result.loads:
            return self._loader.start(self._program)
        process = self._before.fork()
        name = self._images[call.name].path if call.name in self._images else call.name
        caller = self._images.get(call.caller or "")
        return process, process.open(call.name if call.requests else name, call.mode, caller)

    @property
    def _before(self) -> Process:
        return self.result.loads[-1].process

    def _as_unmapped(
        self, call: TracedCall, after: Process, outcome: Outcome
    ) -> tuple[Process, Outcome]:
        """The file was not found, was refused, or was loaded already. Or this was RTLD_NOLOAD."""
        if call.requests and outcome.root is None:
            return after, outcome
        if outcome.root and not outcome.links:
            return after, outcome
        if outcome.root and call.requests and not self._file(call.requests[0].path):
            difference = (
                f"the real loader did not find it, and the simulated one finds {outcome.root.path}"
            )
            self.result.disagreements.append(f"{call.name}: {difference}")
        return self._before, Outcome(root=None)

    def _difference(self, call: TracedCall, outcome: Outcome) -> str | None:
        real = call.mapped
        simulated = [image for image in outcome.links if self._is_mapped(image, call, outcome)]
        for path, image in zip(real, simulated, strict=False):
            # The simulated loader goes on past a file that it refuses.
            is_refused = (
                outcome.failures and path == real[-1] and call.result is not CallResult.LOADED
            )
            if self._file(path) is not image.file and not is_refused:
                return f"the real loader took {path}, and the simulated one {image.path}"
        if call.result is CallResult.LOADED and outcome.failures:
            return f"it loaded, and the simulated loader fails with: {outcome.error}"
        if call.result is CallResult.LOADED and len(real) != len(simulated):
            return (
                f"the real loader mapped {len(real)} files, and the simulated one {len(simulated)}"
            )
        if call.result is CallResult.FAILED and not _fails_alike(call, outcome):
            simulation = f"fails with: {outcome.error}" if outcome.failures else "loads it"
            return f"it failed ({_error_of(call)}), and the simulated loader {simulation}"
        return None

    def _is_mapped(self, image: Image, call: TracedCall, outcome: Outcome) -> bool:
        """The kernel maps the program and its loader, so the trace does not show them."""
        if self.result.loads or outcome.root is None:
            return True
        loader = self._file(outcome.root.binary.interpreter or "")
        return image is not outcome.root and image.file is not loader

    def _overruled(
        self, call: TracedCall, process: Process, outcome: Outcome
    ) -> tuple[Process, Outcome, str | None]:
        if call.result is CallResult.LOADED and outcome.failures:
            reason = "loaded in the real run and not in the simulation, so it was not judged"
            if all(map(self._file, call.mapped)):
                self.result.unchecked.append(Unchecked((call.mapped or [call.name])[0], reason))
            return process, replace(outcome, failures=()), None
        if call.result is CallResult.FAILED and not _fails_alike(call, outcome):
            before = self._before if self.result.loads else process
            return before, replace(outcome, links={}, failures=(), warnings=()), _error_of(call)
        return process, outcome, None

    def _file(self, path: str) -> NativeFile | None:
        file = self._files.open(path)
        return file if isinstance(file, NativeFile) else None


def _fails_alike(call: TracedCall, outcome: Outcome) -> bool:
    if not outcome.failures:
        return False
    failure = outcome.failures[0]
    if call.error:
        return any(name in call.error for name in _lacking(failure))
    if isinstance(failure, LibraryNotFound):
        return failure.name in (each.name for each in call.requests if not each.is_mapped)
    return True


def _lacking(failure: Failure) -> list[str]:
    """The symbol or the version that the real loader would name."""
    if isinstance(failure, SymbolsNotFound):
        return failure.requester.binary.imports.names(failure.rows[:1])
    if isinstance(failure, HostTooOld):
        return ["GLIBC_"]
    return [failure.version] if isinstance(failure, VersionNotFound) else []


def _error_of(call: TracedCall) -> str:
    if call.requests and not call.error and not (last := call.requests[-1]).is_mapped:
        return f"{last.requester} needs {last.name}, and the loader found none that it could use"
    return call.error or "the trace does not say why"
