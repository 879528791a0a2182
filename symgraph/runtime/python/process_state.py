"""The interpreter's process, and the loads of one step in it."""

import os
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

from symgraph.loader.failures import Failure, LibraryNotFound, SymbolsNotFound
from symgraph.loader.process import Mode, Outcome, Process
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
    """What each session has to itself. The modules in it are shared."""

    process: Process
    path: list[Value]
    modules: dict[str, Module] = field(default_factory=dict)
    flags: Flags = field(default_factory=Flags)
    doubted: frozenset[str] = frozenset()
    """Top-level packages with code that could not be followed, and may have preloaded something."""
    ctypes_file: str | None = None
    """The extension module from which ctypes calls the loader."""

    def moved_to(self, process: Process) -> Self:
        """An independent copy, in another process that has loaded the same."""
        return replace(self, process=process, path=self.path.copy(), modules=self.modules.copy())


class LoaderCall(NamedTuple):
    """A call of dlopen, or with no `mode` of `os.add_dll_directory`, as plain data."""

    name: str
    mode: int | None = None
    caller: str | None = None


Calls = list[tuple[LoaderCall, Outcome | None]]


def call_loader(process: Process, call: LoaderCall) -> Outcome | None:
    if call.mode is None:
        process.add_search_folder(call.name)
        return None
    callers = (image for image in process.links if image.file.path == call.caller)
    return process.open(call.name, Mode(call.mode), next(callers, None) if call.caller else None)


class StepLog:
    """Makes the loads of one step, and gathers its result."""

    def __init__(self, state: State) -> None:
        self._state = state
        self.calls: Calls = []
        self._loads: list[Load] = []
        self._latest: dict[tuple[str, Mode, bool], tuple[Load, int]] = {}
        self.progress = 0
        """Grows with each change to the process, after which a failed load may succeed."""
        self.missed: dict[MissedModule, bool] = {}
        """Each missing module, and whether no handler caught its exception."""
        self.unchecked: dict[Unchecked, None] = {}
        self.unfollowed_global: dict[Source, None] = {}

    def open(
        self, name: str, flags: Flags, line: Line | None, caller: str | None, doubted: bool
    ) -> Load:
        """Call the loader, unless this step has made the same call to the same effect."""
        key = (name, flags.mode, flags.certain)
        earlier, progress = self._latest.get(key, (None, 0))
        if earlier and (not earlier.outcome.failures or progress == self.progress):
            return earlier
        outcome = self._call(LoaderCall(name, flags.mode.value, caller))
        assert outcome is not None
        curable = any(map(preload_could_cure, outcome.failures))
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

    def add_search_folder(self, folder: str) -> None:
        self._call(LoaderCall(folder))
        self.progress += 1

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

    def _call(self, call: LoaderCall) -> Outcome | None:
        outcome = call_loader(self._state.process, call)
        self.calls.append((call, outcome))
        return outcome


def preload_could_cure(failure: Failure) -> bool:
    """An import that names its library is looked up there, whatever else has been loaded."""
    if isinstance(failure, SymbolsNotFound):
        return not failure.requester.binary.imports.libraries[failure.rows].any()
    return isinstance(failure, LibraryNotFound)


def _stem(name: str) -> str:
    """What the spellings of one library share, whatever the folder and version."""
    return os.path.basename(name).partition(".")[0]


def as_source(line: Line | None) -> Source | None:
    return Source(*line) if line else None
