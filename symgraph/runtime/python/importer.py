"""The import system of one step: finds modules, runs them, and carries out their requests.

A scan imports every package in a process of its own, so a popular package is imported hundreds of
times. It is interpreted once. That run leaves a *trace*: the imports and loads that the module's
own code asked for, in order, each marked with whether it failed. A later import replays the trace
against its own process. While every request fares as it did before, the code would have taken the
same path. When one fares otherwise, the next trace of that module is tried, and at last the module
is interpreted afresh. Starting over is safe, because a repeated import or load changes nothing.

Most imports lead to no load at all. Once a replay has shown that, the whole subtree of modules is
added in one update, so only the paths that lead to native code are walked again.
"""

import sys
from collections.abc import Callable
from dataclasses import dataclass, field, replace

from symgraph.loader.process import Mode
from symgraph.model.finding import Source, Unchecked
from symgraph.runtime.loads import Load, MissedModule
from symgraph.runtime.python import requests
from symgraph.runtime.python.finder import Found
from symgraph.runtime.python.installation import Installation
from symgraph.runtime.python.process_state import Flags, State, StepLog, as_source
from symgraph.runtime.python.traces import Event
from symgraph.runtime.python.values import (
    UNKNOWN,
    Line,
    ModelledError,
    Module,
    Value,
    exception_kinds,
)

# Python's own recursion limit stops a chain of imports before this.
MAX_IMPORT_DEPTH = 250


@dataclass(eq=False, slots=True)
class Execution:
    """A module that is running, and how things stood when it began."""

    module: Module
    flags: Flags
    doubts: int
    guards: int
    path: list[Value]
    """`sys.path` as the trace so far leaves it."""
    trace: list[Event] = field(default_factory=list)
    imported: set[str] = field(default_factory=set)


class Importer:
    def __init__(
        self,
        installation: Installation,
        state: State,
        interpret: Callable[["Importer", Module], None],
    ) -> None:
        self.installation = installation
        self.state = state
        self.log = StepLog(state)
        self.doubts = 0
        """How many of the branches that lead here may not run."""
        self.guards = 0
        """How many `try` statements with handlers are open."""
        self.runs = [Execution(Module("__main__"), state.flags, 0, 0, state.path.copy())]
        self._interpret = interpret
        self._line: Line | None = None
        self._running: set[str] = set()
        self._effects = 0
        """Grows with all that an import does besides adding modules by replaying them."""
        self._failed: dict[tuple[str, bool, bool], tuple[ModelledError, int]] = {}

    def request(self, request: requests.Request, line: Line | None) -> Value:
        """Carry out a request of the running module, and add it to that module's trace."""
        run = self.runs[-1]
        present = self.state.modules.get(request) if isinstance(request, str) else None
        if present and request in run.imported:
            return present
        if run.path != self.state.path:
            self._trace_path(run)
        doubts, guards = self.doubts - run.doubts, self.guards - run.guards
        failure = None
        try:
            result = present or self._carry_out(request, line)
        except ModelledError as error:
            failure = error.summary
            raise
        finally:
            run.trace.append((request, line, doubts, guards, failure))
            if run.path != self.state.path:
                run.path = self.state.path.copy()
        if isinstance(request, str) and not doubts:
            run.imported.add(request)
        return result

    def run_script(self, module: Module) -> None:
        """Run code that is not imported, and so leaves no trace."""
        self._enter(module)
        try:
            self._interpret(self, module)
        finally:
            self.runs.pop()

    def search_folders(self, package: Module | None) -> list[str]:
        folders = self.state.path if package is None else package.folders or ()
        return [folder for folder in folders if isinstance(folder, str)]

    def _carry_out(self, request: requests.Request, line: Line | None) -> Value:
        outer, self._line = self._line, line or self._line
        try:
            if isinstance(request, str):
                return self.state.modules.get(request) or self._import(request)
            if isinstance(request, requests.CountOn):
                if not all(map(self.state.modules.__contains__, request.names)):
                    raise ModelledError(frozenset())
                return None
            self._effects += 1
            if isinstance(request, requests.ImportFile):
                return self._load(request.name, request.found)
            if isinstance(request, requests.OpenLibrary):
                flags = Flags(request.mode, request.mode_line)
                return self._open(request.name, flags, "OSError")
            return self._change(request)
        finally:
            self._line = outer

    def _change(self, request: requests.Request) -> None:
        state = self.state
        match request:
            case requests.SetFlags(mode, inherits, line):
                base = self.runs[-1].flags if inherits else Flags()
                certain = base.certain and (mode is Mode.NOW or self.doubts == self.runs[-1].doubts)
                state.flags = Flags(
                    base.mode | mode, line if Mode.GLOBAL in mode else base.source, certain
                )
            case requests.AddSearchFolder(folder):
                self.log.add_search_folder(folder)
            case requests.ChangePath():
                self._change_path(request)
            case requests.Rebind(name, None):
                state.modules.pop(name, None)
            case requests.Rebind(name, Module() as module):
                state.modules[name] = module
            case requests.Unfollowed((file, number), reason, is_global):
                self.log.unchecked[Unchecked(file, f"line {number}: {reason}")] = None
                if is_global:
                    self.log.unfollowed_global[Source(file, number)] = None
                state.doubted |= {self._running_package()}
            case requests.CarryOn(is_import_error):
                if self.doubts or (is_import_error and self.runs[-1].guards):
                    raise ModelledError(exception_kinds("ImportError"))
                state.doubted |= {self._running_package()}

    def _change_path(self, change: requests.ChangePath) -> None:
        path = self.state.path
        path[:] = [entry for entry in path if entry not in change.removed]
        for index, entry in change.inserted:
            if entry not in path:
                path.insert(len(path) if index is None else index, entry)

    def _trace_path(self, run: Execution) -> None:
        """Code changes `sys.path` as it would any list, so the trace learns of it afterwards."""
        path = self.state.path
        if path != run.path:
            last_kept = max((i for i, entry in enumerate(path) if entry in run.path), default=-1)
            inserted = tuple(
                (index if index < last_kept else None, entry)
                for index, entry in enumerate(path)
                if entry not in run.path and isinstance(entry, str)
            )
            removed = tuple(entry for entry in run.path if entry not in path)
            run.trace.append((requests.ChangePath(removed, inserted), None, 0, 0, None))
            run.path = path.copy()

    def _import(self, name: str) -> Module:
        modules = self.state.modules
        parent_name = name.rpartition(".")[0]
        parent = (modules.get(parent_name) or self._import(parent_name)) if parent_name else None
        if name in modules or self.installation.traces.take_shortcut(name, parent, self.state):
            return modules[name]
        folders = self.search_folders(parent)
        found = (
            None
            if name in self.installation.built_in
            else self.installation.finder.find(name, folders)
        )
        if found is None or (found.file is None and name in self.installation.assumed):
            modules[name] = self._without_file(name, parent, folders)
            return modules[name]
        key = (name, not self.doubts, not self.guards)
        if key in self._failed and self._failed[key][1] == self.log.progress:
            self._effects += 1
            raise self._failed[key][0]
        effects, count = self._effects, len(modules)
        try:
            module = self._load(name, found)
        except ModelledError as error:
            modules.pop(name, None)
            self._failed[key] = error, self.log.progress
            raise
        if effects == self._effects:
            self.installation.traces.add_shortcut(name, parent, self.state, len(modules) - count)
        return module

    def _without_file(self, name: str, parent: Module | None, folders: list[str]) -> Module:
        """A module that is built in, or that its parent may have made. Any other is missing."""
        if parent is None and name in self.installation.assumed:
            return Module(name, standard=True)
        if parent is not None and parent.folders is None:
            return Module(name, standard=parent.standard)
        self._effects += 1
        other_abi = self.installation.finder.other_abi(name, folders)
        missed = MissedModule(name, as_source(self._line), True, other_abi)
        in_library = self.runs[-1].module.standard
        if not in_library:
            self.log.missed.setdefault(missed, not (self.guards or self.doubts))
        # A hook may supply a submodule, or a module that has left the standard library.
        may_be_hooked = parent or name in sys.stdlib_module_names or UNKNOWN in self.state.path
        firm = bool(other_abi) or not (in_library or may_be_hooked)
        kinds = exception_kinds("ModuleNotFoundError")
        raise ModelledError(kinds, f"No module named '{name}'", missed=missed, firm=firm)

    def _load(self, name: str, found: Found) -> Module:
        module = Module(name, found.file, list(found.folders) or None, found.standard)
        if found.file and found.is_extension:
            load = self._open(found.file, self.state.flags, "ImportError")
            if name == "_ctypes" and load.outcome.root:
                self.state.ctypes_file = load.outcome.root.file.path
        elif found.file:
            return self._run(module, found.file)
        self.state.modules[name] = module
        return module

    def _open(self, name: str, flags: Flags, exception: str) -> Load:
        self._effects += 1
        if self.doubts:
            flags = replace(flags, certain=False)
        caller = self.state.ctypes_file if exception == "OSError" else None
        doubted = self._running_package() in self.state.doubted
        load = self.log.open(name, flags, self._line, caller, doubted)
        if load.outcome.failures:
            firm = load.certain or bool(self.doubts)
            raise ModelledError(exception_kinds(exception), load.outcome.error, load, firm=firm)
        return load

    def _run(self, module: Module, file: str) -> Module:
        modules, flags = self.state.modules, self.state.flags
        modules[module.name] = module
        if file in self._running:  # it has taken itself out of `sys.modules` and imports itself
            self._effects += 1
            return module
        run = self._enter(module)
        self._running.add(file)
        try:
            is_shallow = len(self.runs) <= MAX_IMPORT_DEPTH
            for earlier, trace in (
                self.installation.traces.of(module.name, file) if is_shallow else ()
            ):
                modules[module.name] = earlier
                if self._replay(trace, run):
                    return modules.get(module.name, earlier)
                self.state.flags = flags
                self._effects += 1
            self._effects += 1
            modules[module.name], run.path = module, self.state.path.copy()
            if reason := self._read(module, file):
                self.log.unchecked[Unchecked(file, reason)] = None
                self.state.doubted |= {self._running_package()}
                return module
            self._interpret(self, module)
            self._trace_path(run)
        finally:
            self.runs.pop()
            self._running.remove(file)
        self.installation.traces.add(module, run.trace)
        return modules.get(module.name, module)

    def _read(self, module: Module, file: str) -> str | None:
        """Give a module its source, or say why it cannot be followed."""
        if len(self.runs) > MAX_IMPORT_DEPTH:
            return f"it is more than {MAX_IMPORT_DEPTH} imports deep"
        if not file.endswith(".py"):
            return "the module has no source"
        try:
            module.source = self.installation.sources.open(file, module.name, module.standard)
        except OSError as error:
            return f"the source cannot be read: {error.strerror}"
        return None

    def _enter(self, module: Module) -> Execution:
        state = self.state
        self.runs.append(
            Execution(module, state.flags, self.doubts, self.guards, state.path.copy())
        )
        return self.runs[-1]

    def _replay(self, trace: list[Event], run: Execution) -> bool:
        """Whether every request fared as it did when the trace was made."""
        modules = self.state.modules
        for request, line, doubts, guards, failure in trace:
            if type(request) is str and request in modules and not failure:
                continue
            self.doubts, self.guards = run.doubts + doubts, run.guards + guards
            try:
                self._carry_out(request, line)
                now = None
            except ModelledError as error:
                now = error.summary
            finally:
                self.doubts, self.guards = run.doubts, run.guards
            if now != failure:
                return False
        return True

    def _running_package(self) -> str:
        return self.runs[-1].module.name.partition(".")[0]
