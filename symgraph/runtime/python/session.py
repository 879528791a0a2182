"""A Python environment, and simulated interpreters in it."""

import gc
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress

from symgraph.environment.python import Python
from symgraph.loader.process import Mode, Process
from symgraph.runtime.loads import StepResult
from symgraph.runtime.python.importer import MAX_IMPORT_DEPTH, Importer
from symgraph.runtime.python.installation import Installation
from symgraph.runtime.python.interpreter.modules import run_module
from symgraph.runtime.python.process_state import Flags, State
from symgraph.runtime.python.reading.sources import Sources
from symgraph.runtime.python.requests import ImportFile
from symgraph.runtime.python.values import ModelledError, Module

_FRAMES_PER_IMPORT = 40


class PythonSession:
    """One interpreter process, with what it has imported."""

    def __init__(self, installation: Installation, state: State) -> None:
        self._installation = installation
        self._state = state

    @property
    def process(self) -> Process:
        return self._state.process

    def fork(self) -> "PythonSession":
        """An independent copy, process and all."""
        return PythonSession(self._installation, self._state.fork())

    def has_imported(self, name: str) -> bool:
        return name in self._state.modules

    def import_module(self, name: str, mode: Mode = Mode.NOW) -> StepResult:
        """`import name`. A `mode` acts like `sys.setdlopenflags` around it."""
        state = self._state
        flags = state.flags
        if mode is not Mode.NOW:
            state.flags = Flags(mode)
        importer = Importer(self._installation, state, run_module)
        try:
            with _room_to_run():
                _request(importer, name)
        except ModelledError as error:
            if error.missed:
                importer.log.missed[error.missed] = True
            return importer.log.result(error, _message(error))
        finally:
            if mode is not Mode.NOW:
                state.flags = flags
        return importer.log.result(None, None)


class PythonRuntime:
    """One environment's Python. What its sessions learn of the sources, they share."""

    def __init__(
        self,
        python: Python,
        variables: Mapping[str, str],
        sources: Sources,
        extra_folders: Sequence[str] = (),
    ) -> None:
        """`extra_folders` go on `sys.path` as the entries of PYTHONPATH do."""
        self.python = python
        self._installation = Installation(python, variables, sources, extra_folders)

    @property
    def search_path(self) -> list[str]:
        """`sys.path` after start-up."""
        return self._installation.site.search_path

    @property
    def leading_folders(self) -> list[str]:
        """Those of PYTHONPATH, and the extra ones."""
        return self._installation.leading

    def top_level_modules(self) -> dict[str, str]:
        """The file or folder of each importable name outside the standard library.

        A namespace package gives way to the first regular packages and modules inside it.
        """
        return self._installation.finder.top_level_modules

    def module_name(self, path: str) -> str | None:
        """The name under which the extension at this real path is imported, whatever its tag."""
        return self._installation.finder.module_name(path)

    def note_lost(self, paths: Iterable[str]) -> None:
        """Only a record can tell that `from package import name` meant a file that is gone."""
        for name in filter(None, map(self.module_name, paths)):
            package, _, stem = name.rpartition(".")
            self._installation.lost.setdefault(package, set()).add(stem)

    def find_module(self, name: str) -> str | None:
        """The file that importing `name` would pick."""
        found = self._installation.finder.locate(name)
        return found.file if found else None

    def start(self, process: Process) -> tuple[PythonSession, StepResult]:
        """Run the code of `.pth` files and `sitecustomize`, whose exceptions Python survives."""
        installation = self._installation
        # Code counts on the first entry being the script's folder, which is not searched here.
        state = State(process, ["", *self.search_path])
        importer = Importer(installation, state, run_module)
        with _room_to_run():
            for path, code in installation.site.scripts:
                script = Module("site", path, source=installation.sources.script(path, code))
                with suppress(ModelledError):
                    importer.run_script(script)
            if found := installation.finder.locate("sitecustomize"):
                # Wherever it lies, it is a person's own code and its calls count.
                request = ImportFile("sitecustomize", found._replace(standard=False))
                with suppress(ModelledError):
                    importer.request(request, None)
        return PythonSession(installation, state), importer.log.result(None, None)

    def variables_used(self) -> dict[str, str]:
        """The environment variables that were set and that the modelled code read."""
        return dict(sorted(self._installation.variables_used.items()))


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
