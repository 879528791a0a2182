"""An environment with its loader and its Python: the place where processes are simulated."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from symgraph.analysis.head_start import get_head_start
from symgraph.analysis.steps import Step
from symgraph.binary.cache import Cache, default_folder
from symgraph.binary.record import Unreadable
from symgraph.binary.store import Store
from symgraph.environment.discovery import identify, locate
from symgraph.environment.environment import Environment
from symgraph.environment.filesystem import is_under
from symgraph.environment.interpreter import broken_interpreter
from symgraph.loader.failures import FileRefused
from symgraph.loader.process import Loader, Machine, Mode, Outcome, Process
from symgraph.loader.select import loader_for
from symgraph.model.errors import SymgraphError
from symgraph.model.options import Options
from symgraph.runtime.loads import Load, StepResult
from symgraph.runtime.python.reading.sources import Sources
from symgraph.runtime.python.session import PythonRuntime, PythonSession


@dataclass(frozen=True, eq=False, kw_only=True)
class Run:
    """A process after some steps. Taking another step gives a new run and leaves this one be."""

    world: "World"
    process: Process
    result: StepResult
    """Of the last step, or of start-up."""
    action: str
    """That step in a user's words, as the subject of a sentence: "`import numpy`"."""
    session: PythonSession | None = None
    steps: tuple[Step, ...] = ()
    before: "Run | None" = None

    def then(self, step: Step) -> "Run":
        session = self.session.fork() if self.session else None
        process = session.process if session else self.process.fork()
        if not step.is_module:
            result = single_load(step.name, process.open(step.name, step.mode), step.mode)
            action = f"loading {os.path.basename(step.name)}"
        elif session:
            result, action = session.import_module(step.name, step.mode), f"`import {step.name}`"
        else:
            raise SymgraphError(
                f"{step}: there is no Python to import it. Name an environment with --prefix, "
                f"or write ./{step.name} for a file"
            )
        steps = (*self.steps, step)
        changes: dict[str, Any] = {"process": process, "session": session, "steps": steps}
        return replace(self, result=result, action=action, before=self, **changes)

    def history(self) -> list["Run"]:
        """Start-up, each step since, and this one."""
        runs = [self]
        while runs[-1].before is not None:
            runs.append(runs[-1].before)
        return runs[::-1]


@dataclass(frozen=True, eq=False, kw_only=True)
class World:
    environment: Environment
    loader: Loader
    program: str | None
    """None for an empty program, which has only the C library."""
    runtime: PythonRuntime | None = None

    @cached_property
    def start(self) -> Run:
        """The process as it stands before its first step."""
        process, outcome = self.loader.start(self.program)
        name = self.environment.short(self.program) if self.program else "a program"
        if self.runtime and (
            file := broken_interpreter(self.runtime.python, self.environment.files)
        ):
            assert isinstance(file.content, Unreadable)
            name, reason = "Python", file.content.reason
            refusal = FileRefused(
                message=f"{file.path} {reason}", requester=None, file=file, reason=reason
            )
            outcome = replace(outcome, failures=(refusal,))
        result, session = single_load(self.program or "", outcome), None
        if self.runtime:
            session, site = self.runtime.start(process)
            process = session.process
            result = replace(site, loads=result.loads + site.loads, error=result.error)
        action = f"starting {name}"
        return Run(world=self, process=process, result=result, action=action, session=session)

    def running(self, program: str | None) -> "World":
        """The same machine, with another program."""
        return World(environment=self.environment, loader=self.loader, program=program)

    def but(self, **changes: Any) -> "World":
        """The same program, without Python's start-up, on a machine that differs as given."""
        binary = self.environment.files.binary(self.program) if self.program else None
        loader = loader_for(replace(self.loader.machine, **changes), binary)
        return World(environment=self.environment, loader=loader, program=self.program)

    def variables_used(self) -> dict[str, str]:
        used = self.loader.variables_used() | (
            self.runtime.variables_used() if self.runtime else {}
        )
        return dict(sorted(used.items()))


def single_load(name: str, outcome: Outcome, mode: Mode = Mode.NOW) -> StepResult:
    return StepResult(loads=(Load(name=name, mode=mode, outcome=outcome),), error=outcome.error)


@contextmanager
def open_store(options: Options) -> Iterator[tuple[Store, Cache]]:
    """The parsers and their cache, for the length of one command."""
    cache = Cache(default_folder() if options.cache else None)
    store = Store(cache, options.jobs)
    try:
        yield store, cache
    finally:
        store.close()
    cache.trim()


@contextmanager
def open_world(
    paths: Sequence[str], options: Options, *, imports: bool = False, surveys: bool = False
) -> Iterator[World]:
    """The world of a command that names `paths`.

    With `imports` it is sure to need a Python, and with `surveys` every binary under `paths`.
    """
    with open_store(options) as (store, cache):
        location = locate(paths, options, store)
        sources = Sources(location.files.filesystem, cache)
        if surveys:
            get_head_start(location, sources, options)
        environment, target = identify(location, options, imports)
        files, python, real = environment.files, environment.python, environment.filesystem.real
        executable = python.executable if python else None
        program = os.path.abspath(options.exe) if options.exe else executable
        runtime = None
        if python and (program is None or (executable and real(program) == real(executable))):
            folders = _import_folders(environment) if paths else []
            runtime = PythonRuntime(python, options.variables, sources, folders)
            editable = _editable_modules(runtime, environment, options)
            environment = Environment(
                files, environment.prefix, python, environment.roots, editable
            )
        machine = Machine(
            files=files,
            target=target,
            variables=options.variables,
            system_version=options.glibc,
            is_host_file=environment.is_host_file,
        )
        loader = loader_for(machine, files.binary(program) if program else None)
        yield World(environment=environment, loader=loader, program=program, runtime=runtime)
        sources.save()


def _import_folders(environment: Environment) -> list[str]:
    """Folders named by the user that hold modules, as those of `pip install --target` do."""
    filesystem = environment.filesystem
    roots = [root for root in environment.roots if root != environment.prefix]
    folders = []
    for root in filter(filesystem.is_dir, roots):
        is_package = "__init__.py" in filesystem.entries(root)
        own = os.path.dirname(root) if is_package else root
        folders += environment.files.listing(root).site_folders or [own]
    return folders


def _editable_modules(
    runtime: PythonRuntime, environment: Environment, options: Options
) -> list[str]:
    """The modules that the environment installs from folders outside itself."""
    if environment.prefix not in environment.roots:
        return []
    shared = [*options.variables.get("PYTHONPATH", "").split(os.pathsep)]
    shared += runtime.python.site_folders
    folders = list(filter(None, map(environment.filesystem.real, filter(None, shared))))
    # A module that is itself a link into the environment is found there by the walk.
    places = map(os.path.split, runtime.top_level_modules().values())
    paths = (os.path.join(environment.root_for(folder), name) for folder, name in places)
    return [
        path
        for path in paths
        if not environment.contains(path) and not any(is_under(path, f) for f in folders)
    ]
