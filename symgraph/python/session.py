"""One simulated Python process, which takes a step at a time."""

import gc
import os
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import Self

from symgraph.loader.process import Mode, Process
from symgraph.model.finding import Source, Unchecked
from symgraph.python.dlopen_flags import mode_of, number_of
from symgraph.python.finder import FoundModule
from symgraph.python.importer import Importer, Interpreter, new_module
from symgraph.python.installation import FLAGS, FLAGS_SOURCE, Installation
from symgraph.python.interpreter.statements import run_module
from symgraph.python.library import built_ins, containers, importing, metadata, native, system, text
from symgraph.python.loads import StepResult
from symgraph.python.requests import CodePlace, RaisedError
from symgraph.python.state import ProcessState
from symgraph.python.syntax.sources import SourceFile
from symgraph.python.values import Module, Sequence, surely

# importing these registers their models
_LIBRARY = (built_ins, containers, metadata, native, system, text)
_INTERPRETER = Interpreter(run_module, importing.ask_hooks)
_ROOM_TO_RECURSE = 12_000  # much more could overflow the C stack
_UNKNOWN_FOLDER = "it may put a folder on sys.path that is not known without running the code"


class PythonSession:
    def __init__(self, installation: Installation, state: ProcessState) -> None:
        self._installation = installation
        self._state = state

    @property
    def process(self) -> Process:
        return self._state.process

    def fork(self) -> Self:
        """An independent copy, process and all."""
        return type(self)(self._installation, self._state.fork())

    def has_imported(self, name: str) -> bool:
        return name in self._state.modules

    def imported_packages(self) -> set[str]:
        return {name for name in self._state.modules if isinstance(name, str) and "." not in name}

    def variable(self, name: str) -> str | None:
        """What code has set an environment variable to, if that is known."""
        value = self._state.writes.get((self._installation.environ, name))
        return value if isinstance(value, str) else None

    def global_flag_source(self) -> Source | None:
        """The line that has left RTLD_GLOBAL on for all later imports, if any has."""
        sys, python = self._installation.sys, self._installation.python
        flags, source = (surely(self._state.writes.get((sys, k))) for k in (FLAGS, FLAGS_SOURCE))
        is_global = isinstance(flags, int) and Mode.GLOBAL in mode_of(flags, python)
        return source if is_global and isinstance(source, Source) else None

    def start_up(self) -> StepResult:
        """Run the code of `.pth` files and `sitecustomize`, whose exceptions Python survives."""

        def run(importer: Importer) -> None:
            site = self._installation.site
            importer.place = CodePlace(is_guarded=True)
            importer.log.unchecked |= dict.fromkeys(site.unchecked)
            for path, code in site.scripts:
                script = Module("site", path)
                script.source = SourceFile.of(code)
                with suppress(RaisedError):
                    importer.run_script(script)
                _take_search_path(importer, path)
            for name in ("sitecustomize", "usercustomize"):
                if found := self._installation.finder.locate(name):
                    with suppress(RaisedError):
                        importer.serve(name, CodePlace())
                    _take_search_path(importer, found.file or name)

        return self._step(run)

    def import_module(self, name: str, mode: Mode = Mode.NOW) -> StepResult:
        """`import name`. A `mode` acts like `sys.setdlopenflags` around it."""
        return self._step(lambda importer: importer.serve(name, CodePlace()), mode)

    def run_script(self, path: str, code: bytes, folder: str, mode: Mode = Mode.NOW) -> StepResult:
        """Run `code` as `__main__`, with `folder` first on the search path."""

        def run(importer: Importer) -> None:
            script = self._state.modules["__main__"] = new_module("__main__", FoundModule(None))
            script.file = script.slots["__file__"] = path
            script.source = SourceFile.of(code)
            folders = Sequence(self._installation.owner, "list", [folder, *importer.folders(None)])
            importer.write(self._installation.sys, "path", folders)
            importer.run_script(script)

        return self._step(run, mode)

    def _step(self, run: Callable[[Importer], object], mode: Mode = Mode.NOW) -> StepResult:
        installation = self._installation
        importer = Importer(installation, self._state, _INTERPRETER)
        limit, collects = sys.getrecursionlimit(), gc.isenabled()
        sys.setrecursionlimit(limit + _ROOM_TO_RECURSE)
        gc.disable()  # a step makes many objects, and few of them are garbage
        with self._state.in_place(installation.modules):
            flags = installation.sys.slots[FLAGS]
            try:
                if mode is not Mode.NOW:
                    importer.write(installation.sys, FLAGS, number_of(mode, installation.python))
                run(importer)
                return importer.log.result(None)
            except RaisedError as error:
                return importer.log.result(error)
            finally:
                if mode is not Mode.NOW:
                    importer.write(installation.sys, FLAGS, flags)
                sys.setrecursionlimit(limit)
                if collects:
                    gc.enable()


def _take_search_path(importer: Importer, file: str) -> None:
    """Adopt the folders that `file` put on `sys.path`: any later import can use them."""
    finder, unchecked = importer.installation.finder, importer.log.unchecked
    entries = importer.folders(None)
    folders = [each for each in entries if isinstance(each, str)]
    if len(folders) < len(entries):
        folders += finder.search_path
        if all(each.reason != _UNKNOWN_FOLDER for each in unchecked):
            unchecked[Unchecked(file, _UNKNOWN_FOLDER)] = None
    finder.set_search_path([*dict.fromkeys(filter(os.path.isabs, folders))])
