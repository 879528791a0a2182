"""The simulations that a log calls for: a scan, the log's own steps, and the files it names."""

import ntpath
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property

from symgraph.analysis.sequence import follow
from symgraph.analysis.steps import Step
from symgraph.analysis.survey import survey
from symgraph.environment.files import NativeFile
from symgraph.environment.names import is_library_name, untagged
from symgraph.model.explanation import LogMessage
from symgraph.model.finding import Unchecked
from symgraph.queries.explain.leads import Lead, leads_in
from symgraph.queries.explain.trail import Trail
from symgraph.queries.names import file_name, shared_start
from symgraph.queries.reports import Verdict

_MOST_STEPS = 16
_MOST_FILES = 12
_MOST_PATHS = 4


class Inquiry:
    def __init__(self, verdict: Verdict, messages: Sequence[LogMessage], trail: Trail) -> None:
        """`verdict` is of a scan, or of the very process that wrote the log."""
        self.world = verdict.evidence.world
        self.environment = verdict.evidence.environment
        self.trail = trail
        self.scan = verdict
        self.loaded: dict[NativeFile, Verdict] = {}
        self._replays: dict[Step, Verdict] = {}
        self._opened: dict[str, Verdict] = {}
        self._located: dict[str, NativeFile | None] = {}
        self._leads: dict[Verdict, list[Lead]] = {}
        self.steps: list[Step] = []
        self.replay: Verdict | None = verdict
        if not verdict.evidence.is_sequence:
            self.steps = list(dict.fromkeys(self._steps(messages, trail)))[:_MOST_STEPS]
            self.replay = Verdict(follow(self.world, self.steps)[1]) if self.steps else None

    def leads(self, *verdicts: Verdict | None) -> list[Lead]:
        """By default those of the log's own steps, then those of the scan."""
        chosen = dict.fromkeys(filter(None, verdicts or (self.replay, self.scan)))
        for verdict in chosen.keys() - self._leads.keys():
            self._leads[verdict] = leads_in(verdict)
        return [lead for verdict in chosen for lead in self._leads[verdict]]

    @property
    def files(self) -> set[NativeFile]:
        """Those that were scanned, and the environment's own that the log's steps load."""
        replayed = self.replay.evidence.files if self.replay else ()
        own = (file for file in replayed if self.environment.contains(file.path))
        return {*self.scan.evidence.files, *own}

    @property
    def unchecked(self) -> set[Unchecked]:
        verdicts = filter(None, (self.scan, self.replay, *self.loaded.values()))
        return {each for verdict in verdicts for each in verdict.evidence.unchecked}

    def replay_after(self, first: Step) -> Verdict:
        if first not in self._replays:
            self._replays[first] = Verdict(follow(self.world, [first, *self.steps])[1])
        return self._replays[first]

    def load(self, file: NativeFile | None) -> Verdict | None:
        """The file, judged as one that somebody does load."""
        if file and file not in self.loaded and len(self.loaded) < _MOST_FILES:
            self.loaded[file] = Verdict(survey(self.world, [self.environment.found_at(file)]))
        return self.loaded.get(file) if file else None

    def open_by_name(self, name: str) -> Verdict | None:
        """What comes of asking the loader for a library, after the log's own steps."""
        if name not in self._opened and len(self._opened) < _MOST_FILES:
            self._opened[name] = Verdict(follow(self.world, [*self.steps, Step(name)])[1])
        return self._opened.get(name)

    @cached_property
    def named_files(self) -> list[NativeFile]:
        """The last few libraries and programs whose paths are in the log."""
        paths = [*filter(is_library_name, self.trail.paths), *self.trail.programs]
        files = filter(None, map(self.locate, paths[: -_MOST_PATHS - 1 : -1]))
        return list(dict.fromkeys(files))

    def copies(self, name: str) -> list[NativeFile]:
        """The files that a library's name may mean. One in a folder that the log names is meant."""
        leaf = ntpath.basename(name)
        own = self.environment.files_named(leaf)
        folders = [path for path in self.trail.paths if not path.endswith(".py")][-50:]
        if leaf != name and (file := self.locate(name)):
            return [file]
        elsewhere = [file for folder in folders if (file := self._at(f"{folder}/{leaf}"))]
        tails = [f"{folder.rpartition('-packages')[2]}/" for folder in folders if folder[1:]]
        return elsewhere or [f for f in own if any(tail in f.path for tail in tails)] or own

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
        if (is_other or "-packages" not in path) and (here := self._at(path)):
            return here
        file = None if is_other or best is None else self.environment.files.open(best)
        return file if isinstance(file, NativeFile) else None

    def _at(self, path: str) -> NativeFile | None:
        if not path.startswith("/") or path.startswith("//"):
            return None
        disk = self.environment.filesystem
        path = disk.locate(path)
        file = self.environment.files.open(path) if disk.is_file(path) else None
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
