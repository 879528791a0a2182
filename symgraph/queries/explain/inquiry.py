"""The simulations that a log calls for: a scan, the log's own steps, and the files it names."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property

from symgraph.analysis.evidence import Evidence
from symgraph.analysis.sequence import follow
from symgraph.analysis.steps import Step
from symgraph.analysis.survey import survey
from symgraph.environment.files import NativeFile
from symgraph.environment.names import untagged
from symgraph.model.explanation import LogMessage
from symgraph.queries.explain.trail import Trail
from symgraph.queries.names import file_name, shared_start
from symgraph.queries.reports import Verdict

_MOST_STEPS = 16
_MOST_NAMED_FILES = 8


class Inquiry:
    def __init__(self, scanned: Evidence, messages: Sequence[LogMessage], trail: Trail) -> None:
        self.world = scanned.world
        self.environment = scanned.environment
        self._replays: dict[Step, Verdict] = {}
        self._named: dict[NativeFile, Verdict] = {}
        self._located: dict[str, NativeFile | None] = {}
        self.scan = Verdict(scanned)
        self.steps = list(dict.fromkeys(self._steps(messages, trail)))[:_MOST_STEPS]
        self.replay = Verdict(follow(self.world, self.steps)[1]) if self.steps else None

    def replay_after(self, first: Step) -> Verdict:
        if first not in self._replays:
            self._replays[first] = Verdict(follow(self.world, [first, *self.steps])[1])
        return self._replays[first]

    def of_named_file(self, message: LogMessage) -> Verdict | None:
        """The file that a message names, judged as one that somebody does load."""
        file = self.locate(message.file or message.library or "")
        if file and file not in self._named and len(self._named) < _MOST_NAMED_FILES:
            self._named[file] = Verdict(survey(self.world, [self.environment.found_at(file)]))
        return self._named.get(file) if file else None

    def locate(self, path: str) -> NativeFile | None:
        """The file that a log means by `path`, which may be of another machine or Python."""
        if path not in self._located:
            self._located[path] = self._best_match(path)
        return self._located[path]

    def _best_match(self, path: str) -> NativeFile | None:
        parts = _parts(path)
        candidates = self._paths_by_name.get(parts[0], []) if parts else []

        def likeness(candidate: str) -> int:
            return len(shared_start([parts, _parts(candidate)]))

        best = max(candidates, key=likeness, default=None)
        # Two packages may each have a _C.so, and the host its own copy of any library.
        is_other = best is None or ("-packages" in path and likeness(best) < 2)
        is_here = (
            path.startswith("/")
            and not path.startswith("//")
            and self.environment.filesystem.is_file(path)
        )
        if is_here and (is_other or "-packages" not in path):
            best = path
        elif is_other:
            return None
        file = self.environment.files.open(best) if best else None
        return file if isinstance(file, NativeFile) else None

    @cached_property
    def _paths_by_name(self) -> dict[str, list[str]]:
        paths: dict[str, list[str]] = {}
        for name in self.environment.library_names():
            paths.setdefault(file_name(name), []).extend(self.environment.paths_named(name))
        return paths

    def _steps(self, messages: Sequence[LogMessage], trail: Trail) -> Iterator[Step]:
        """Those of the log's steps that mean something in this environment."""
        runtimes = [m for m in messages if m.kind == "duplicate-runtime"]
        opened = [Step(name) for m in runtimes for name in (m.library, m.file) if name]
        runtime = self.world.runtime
        for step in (*trail.steps, *opened):
            if step.name == "ctypes" and not all(each.is_module for each in trail.steps):
                continue  # it was only the means of loading a library
            if step.is_module:
                names = (step.name, step.name.rpartition(".")[0])
                found = (name for name in names if name and runtime and runtime.find_module(name))
                yield from (replace(step, name=name) for name in list(found)[:1])
            elif file := self.locate(step.name):
                yield replace(step, name=self.environment.found_at(file))


def _parts(path: str) -> list[str]:
    """From the file's name upwards."""
    return [part for part in re.split(r"[/\\]", untagged(path).lower())[::-1] if part]
