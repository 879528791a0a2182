"""Simulated interpreters, which go by the last run's transcript for as long as it holds."""

from dataclasses import dataclass
from typing import NamedTuple

from symgraph.loader.process import Mode, Process
from symgraph.runtime.loads import StepResult
from symgraph.runtime.python.installation import Installation
from symgraph.runtime.python.process_state import State
from symgraph.runtime.python.steps import run_import, run_start_up
from symgraph.runtime.python.transcript import Transcript, digest, gist, reenacted, written


@dataclass
class _Moment:
    """An interpreter between two imports. Forks of a session share it."""

    name: str
    state: State | None = None
    """None as long as the import that led here was taken from the transcript."""


class _Skipped(NamedTuple):
    before: _Moment
    process: Process
    module: str
    mode: Mode
    after: _Moment


class Sessions:
    """All those of one installation. They have one transcript, in the order of their requests."""

    def __init__(self, installation: Installation) -> None:
        self._installation = installation
        self.transcript = Transcript(installation)
        self._skipped: list[_Skipped] = []

    def start(self, process: Process) -> tuple["PythonSession", StepResult]:
        self._run_skipped()
        # Code counts on the first entry being the script's folder, which is not searched here.
        state = State(process, ["", *self._installation.site.search_path])
        result = run_start_up(self._installation, state)
        name = f"start {digest(process.links, [gist(load.outcome) for load in result.loads])}"
        return PythonSession(self, process, _Moment(name, state)), result

    def note_lost(self, module: str) -> None:
        self._run_skipped()  # those imports did not know of it
        package, _, stem = module.rpartition(".")
        self._installation.lost.setdefault(package, set()).add(stem)

    def has_imported(self, moment: _Moment, module: str) -> bool:
        request = f"{moment.name}: is {module} imported"
        if entry := self.transcript.recall(request):
            self.transcript.follow(entry)
            return bool(entry.answer)
        answer = module in self._state_at(moment).modules
        self.transcript.add(request, answer)
        return answer

    def import_module(
        self, before: _Moment, process: Process, module: str, mode: Mode
    ) -> tuple[_Moment, Process, StepResult]:
        """`process` is used up: carry on with the one that is returned."""
        lost = {package: sorted(names) for package, names in self._installation.lost.items()}
        setting = digest(process.links, lost)
        request = f"{before.name}: import {module} with {mode.value} in {setting}"
        after = _Moment(f"after {len(self.transcript)}")
        entry = self.transcript.recall(request)
        if entry and (result := reenacted(entry.answer, trial := process.fork())):
            self.transcript.follow(entry)
            self._skipped.append(_Skipped(before, process, module, mode, after))
            return after, trial, result
        after.state = self._state_at(before).moved_to(process)
        calls, result = run_import(self._installation, after.state, module, mode)
        self.transcript.add(request, written(calls, result))
        return after, process, result

    def _state_at(self, moment: _Moment) -> State:
        self._run_skipped()
        assert moment.state is not None
        return moment.state

    def _run_skipped(self) -> None:
        """Run what was taken from the transcript, so that the model stands as with no cache."""
        skipped, self._skipped = self._skipped, []
        for before, process, module, mode, after in skipped:
            after.state = self._state_at(before).moved_to(process)
            run_import(self._installation, after.state, module, mode)


class PythonSession:
    """One interpreter process, with what it has imported."""

    def __init__(self, sessions: Sessions, process: Process, moment: _Moment) -> None:
        self._sessions = sessions
        self._moment = moment
        self.process = process
        """An import may put another object here."""

    def fork(self) -> "PythonSession":
        """An independent copy, process and all."""
        return PythonSession(self._sessions, self.process.fork(), self._moment)

    def has_imported(self, name: str) -> bool:
        return self._sessions.has_imported(self._moment, name)

    def import_module(self, name: str, mode: Mode = Mode.NOW) -> StepResult:
        """`import name`. A `mode` acts like `sys.setdlopenflags` around it."""
        self._moment, self.process, result = self._sessions.import_module(
            self._moment, self.process, name, mode
        )
        return result
