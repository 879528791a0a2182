"""What the first failed run shows: its findings, and the packages that have a part in it."""

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property

from symgraph.commands.explain.result import Conclusion
from symgraph.commands.explain.traceback import is_in_package, top_level
from symgraph.commands.run.crash import crash_of
from symgraph.commands.run.ending import logged_by
from symgraph.commands.run.run import diagnose_run
from symgraph.commands.run.trace.recording import Recording
from symgraph.environment.files import NativeFile
from symgraph.faults.base.diagnosis import Diagnosis
from symgraph.faults.base.problem import Problem
from symgraph.faults.duplicate_provider import CodeInterposed, confirmed
from symgraph.model.finding import Severity
from symgraph.model.options import Options
from symgraph.simulate.imports import Imports

_OWN_RAISE = re.compile(r"\nraise (?!(?:Import|OS)Error)\w[^\n]*\n$")
_USAGE, _CANNOT_RUN, _NOT_FOUND = 2, 126, 127


class Failure:
    def __init__(self, command: Sequence[str], recording: Recording, options: Options) -> None:
        self.recording = recording
        self.log = recording.errors.decode(errors="replace")
        self.logged = logged_by(recording)
        self.report, diagnosis = diagnose_run(command, recording, options)
        self.world = diagnosis.evidence.world if diagnosis else None
        self._diagnosis = diagnosis

    def confirm(self, first: str) -> None:
        """The command works with this import first. Say so of the conflict that it avoids."""
        is_crash = self.recording.time_limit or crash_of(self.recording)
        for problem in self._conflicts if is_crash else ():  # an exception can have any reason
            fault = problem.lead
            assert isinstance(fault, CodeInterposed)
            if top_level(fault.steps[-1]) == top_level(first):
                fault = confirmed(fault, problem.diagnosis.context, first)
                finding = Diagnosis(problem.diagnosis.evidence, faults=[fault]).findings[0]
                others = (each for each in self.report.findings if each.id != problem.id)
                self.report = replace(self.report, findings=(finding, *others))
                return

    def clear(self, first: str) -> None:
        """The command fails alike with this import first. Drop the suspects that it avoids."""
        cleared = {
            problem.id for problem in self._conflicts if problem.actions[0].order[:1] == (first,)
        }
        findings = tuple(each for each in self.report.findings if each.id not in cleared)
        self.report = replace(self.report, findings=findings)

    @property
    def victims(self) -> list[str]:
        """The imports that a conflict harms, the likeliest first."""
        return [problem.lead.steps[-1] for problem in self._conflicts]

    @property
    def _conflicts(self) -> list[Problem]:
        problems = self._diagnosis.problems if self._diagnosis else []
        notable = (each for each in problems if each.severity is not Severity.NOTE)
        return [e for e in notable if isinstance(e.lead, CodeInterposed) and e.lead.steps[1:]]

    @property
    def is_its_own(self) -> bool:
        """Whether it plainly has nothing to do with the installed packages' code."""
        recording, raised, frames = self.recording, self.logged.raised, self.logged.frames
        if self.report.errors or recording.time_limit or crash_of(recording):
            return False
        if raised is None:
            return (
                recording.status in (_USAGE, _CANNOT_RUN, _NOT_FOUND) and not self.report.warnings
            )
        if any(is_in_package(frame.file) for frame in frames):
            return False
        is_syntax = raised.kind in ("SyntaxError", "IndentationError", "TabError")
        is_raised_by_it = bool(frames) and _OWN_RAISE.search(self.logged.log, 0, raised.start)
        return (
            is_syntax or bool(is_raised_by_it) or self.report._conclusion is Conclusion.NOT_LINKING
        )

    @cached_property
    def loaded(self) -> list[str]:
        """The files that its processes loaded, the last first."""
        paths = [path for process in self.report.processes for path in process.loaded]
        return list(dict.fromkeys(map(os.path.normpath, reversed(paths))))

    @cached_property
    def native_modules(self) -> list[str]:
        """The public module behind each library that is at fault or was loaded, the last first."""
        if self.world is None:
            return []
        imports, names = Imports(self.world), []
        for path in (*(each.path for each in self.report.errors), *self.loaded):
            file = self.world.environment.files.open(path)
            if isinstance(file, NativeFile) and (package := imports.module_holding(file)):
                names.append((imports.extension_name(file) or package).partition("._")[0])
        return [name for name in dict.fromkeys(names) if not name.startswith("_")]

    def suspect_paths(self) -> Iterator[str]:
        """Files of the packages that may be at fault, the likeliest first."""
        for finding in (*self.report.errors, *self.report.warnings):
            yield from (finding.path, *(each.path for each in finding.related))
        yield from (frame.file for frame in self.logged.frames)
        runtime = self.world.runtime if self.world else None
        modules = (*sorted(self.logged.packages), *self.native_modules)
        yield from filter(None, map(runtime.find_module, modules)) if runtime else self.loaded
