"""The interpreter's process, and the loads of one step in it."""

import os
from dataclasses import dataclass, field, replace
from typing import Self

from symgraph.loader.failures import Failure, LibraryNotFound, SymbolsNotFound
from symgraph.loader.image import Image
from symgraph.loader.process import Mode, Process
from symgraph.model.finding import Source, Unchecked
from symgraph.runtime.loads import Load, MissedModule, StepResult
from symgraph.runtime.python.values import Line, ModelledError, Module, Value


@dataclass(frozen=True)
class Flags:
    """How extension modules are opened: `sys.getdlopenflags()`, and who set it."""

    mode: Mode = Mode.NOW
    source: Line | None = None
    certain: bool = True


@dataclass
class State:
    """All that differs between two sessions."""

    process: Process
    path: list[Value]
    modules: dict[str, Module] = field(default_factory=dict)
    flags: Flags = field(default_factory=Flags)
    doubted: frozenset[str] = frozenset()
    """Top-level packages with code that could not be followed, and may have preloaded something."""
    ctypes_image: Image | None = None

    def fork(self) -> Self:
        return replace(
            self, process=self.process.fork(), path=self.path.copy(), modules=self.modules.copy()
        )


class StepLog:
    """Makes the loads of one step, and gathers its result."""

    def __init__(self, state: State) -> None:
        self._state = state
        self._loads: list[Load] = []
        self._latest: dict[tuple[str, Mode, bool], tuple[Load, int]] = {}
        self.progress = 0
        """Grows with each change to the process, after which a failed load may succeed."""
        self.missed: dict[MissedModule, bool] = {}
        """Each missing module, and whether no handler caught its exception."""
        self.unchecked: dict[Unchecked, None] = {}
        self.unfollowed_global: dict[Source, None] = {}

    def open(
        self, name: str, flags: Flags, line: Line | None, caller: Image | None, doubted: bool
    ) -> Load:
        """Call the loader, unless this step has made the same call to the same effect."""
        key = (name, flags.mode, flags.certain)
        earlier, progress = self._latest.get(key, (None, 0))
        if earlier and (not earlier.outcome.failures or progress == self.progress):
            return earlier
        outcome = self._state.process.open(name, flags.mode, caller)
        curable = any(map(_preload_could_cure, outcome.failures))
        load = Load(
            name=name,
            mode=flags.mode,
            outcome=outcome,
            source=as_source(line),
            mode_source=as_source(flags.source) if Mode.GLOBAL in flags.mode else None,
            certain=flags.certain and not (doubted and curable),
        )
        self.progress += not outcome.failures
        self._loads.append(load)
        self._latest[key] = load, self.progress
        return load

    def result(self, error: ModelledError | None, message: str | None) -> StepResult:
        """`error` is the exception that reached the top, and `message` what to report of it."""
        fatal = error.load if error else None
        loads = []
        later: set[str] = set()
        for load in reversed(self._loads):
            if not load.outcome.failures:
                later.add(_stem(load.name))
            elif load is not fatal:
                recovered = _stem(load.name) in later
                if fatal and load.outcome.error == fatal.outcome.error and load.name == fatal.name:
                    continue  # an earlier try of the load that ended the step
                load = replace(load, swallowed=True, recovered=recovered)
            loads.append(load)
        return StepResult(
            loads=tuple(reversed(loads)),
            error=message,
            missed=tuple(replace(m, swallowed=not uncaught) for m, uncaught in self.missed.items()),
            unchecked=tuple(self.unchecked),
            unfollowed_global=tuple(self.unfollowed_global),
        )


def _preload_could_cure(failure: Failure) -> bool:
    """An import that names its library is looked up there, whatever else has been loaded."""
    if isinstance(failure, SymbolsNotFound):
        return not failure.requester.binary.imports.libraries[failure.rows].any()
    return isinstance(failure, LibraryNotFound)


def _stem(name: str) -> str:
    """What the spellings of one library share, whatever the folder and version."""
    return os.path.basename(name).partition(".")[0]


def as_source(line: Line | None) -> Source | None:
    return Source(*line) if line else None
