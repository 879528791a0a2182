"""Runs the interpreter for one step of a process: its start-up, or an import."""

import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from symgraph.loader.process import Mode
from symgraph.runtime.loads import StepResult
from symgraph.runtime.python.importer import MAX_IMPORT_DEPTH, Importer
from symgraph.runtime.python.installation import Installation
from symgraph.runtime.python.interpreter.modules import run_module
from symgraph.runtime.python.process_state import Calls, Flags, State
from symgraph.runtime.python.requests import ImportFile
from symgraph.runtime.python.values import ModelledError, Module

_FRAMES_PER_IMPORT = 40


def run_start_up(installation: Installation, state: State) -> StepResult:
    """Run the code of `.pth` files and `sitecustomize`, whose exceptions Python survives."""
    importer = Importer(installation, state, run_module)
    with _room_to_run(), _path_of(state, installation):
        for path, code in installation.site.scripts:
            script = Module("site", path, source=installation.sources.script(path, code))
            with suppress(ModelledError):
                importer.run_script(script)
        if found := installation.finder.locate("sitecustomize"):
            # Wherever it lies, it is a person's own code and its calls count.
            request = ImportFile("sitecustomize", found._replace(standard=False))
            with suppress(ModelledError):
                importer.request(request, None)
    return importer.log.result(None, None)


def run_import(
    installation: Installation, state: State, name: str, mode: Mode
) -> tuple[Calls, StepResult]:
    flags = state.flags
    if mode is not Mode.NOW:
        state.flags = Flags(mode)
    importer = Importer(installation, state, run_module)
    log = importer.log
    try:
        with _room_to_run(), _path_of(state, installation):
            _request(importer, name)
    except ModelledError as error:
        if error.missed:
            log.missed[error.missed] = True
        return log.calls, log.result(error, _message(error))
    finally:
        if mode is not Mode.NOW:
            state.flags = flags
    return log.calls, log.result(None, None)


def _request(importer: Importer, name: str) -> None:
    importer.request(name, None)


# CPython maps its stack of frames in small blocks and unmaps each as it empties, which a deep
# recursion pays for at every turn. One huge frame gets a block with room for all that it calls.
_request.__code__ = _request.__code__.replace(co_stacksize=1 << 17)


def _message(error: ModelledError) -> str | None:
    """What to report of an exception that ended a step: nothing, unless it is sure."""
    if error.load and error.firm:
        return error.load.outcome.error
    if error.missed and (error.missed.other_abi or error.missed.source is None):
        return f"No module named '{error.missed.name}'"
    return None


@contextmanager
def _path_of(state: State, installation: Installation) -> Iterator[None]:
    installation.sys_path[:] = state.path
    state.path = installation.sys_path
    try:
        yield
    finally:
        state.path = state.path.copy()


@contextmanager
def _room_to_run() -> Iterator[None]:
    """A modelled import takes many frames, and makes many objects of which few are garbage."""
    limit, collects = sys.getrecursionlimit(), gc.isenabled()
    gc.disable()
    sys.setrecursionlimit(limit + MAX_IMPORT_DEPTH * _FRAMES_PER_IMPORT)
    try:
        yield
    finally:
        sys.setrecursionlimit(limit)
        if collects:
            gc.enable()
