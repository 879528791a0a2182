"""A process on Windows."""

import ntpath
from collections.abc import Callable
from dataclasses import replace

from symgraph.binary.record import Binary, Dependency
from symgraph.environment.files import NativeFile
from symgraph.loader.emulation import path_of
from symgraph.loader.failures import FileRefused
from symgraph.loader.image import Image
from symgraph.loader.process import Binding, Mode, Outcome, Process
from symgraph.loader.two_level import ImportGroup
from symgraph.loader.windows.load import WindowsLoad
from symgraph.loader.windows.messages import WindowsMessages
from symgraph.loader.windows.search import (
    STANDARD_ORDER,
    SearchSettings,
    WindowsSearch,
    python_minor,
)


class WindowsProcess(Process):
    def __init__(
        self,
        program: Image,
        search: WindowsSearch,
        wanted: Callable[[Binary], dict[str, ImportGroup]],
    ) -> None:
        super().__init__(program)
        self._search = search
        self._wanted = wanted
        path, is_python = path_of(program), python_minor(program.binary) is not None
        added = tuple(search.added_at_start(path, program.binary))
        self._settings = SearchSettings(path, is_python, added)
        self._loaded: dict[str | NativeFile, Image] = {}
        self._bindings: dict[Image, list[Binding]] = {}

    def launch(self) -> Outcome:
        """Load the program and its DLLs, which stay even if that fails."""
        load = self._begin(STANDARD_ORDER, None, WindowsMessages(None))
        load.add(self.program)
        load.finish()
        return self._conclude(self.program, load)

    def open(self, name: str, mode: Mode = Mode.NOW, caller: Image | None = None) -> Outcome:
        """LoadLibraryEx, by default with Python's flags. The caller does not affect the search."""
        wording = WindowsMessages(name)
        if "." not in ntpath.basename(name):
            name += ".dll"
        path = name.replace("\\", "/") if ntpath.dirname(name) else None
        if wording.module is not None and "python3.dll" not in self._loaded:
            self._open_stable_abi()
        load = self._begin(mode, path, wording)
        root = load.open_path(path) if path else load.link(Dependency(name), None).image
        if Mode.NOLOAD in mode:
            return Outcome(root=root if root in self.links else None)
        load.finish()
        if root is not None and wording.module is not None:
            self._refuse_other_python(root, load)
        return self._conclude(root, load)

    def bindings(self, image: Image) -> list[Binding]:
        return self._bindings.get(image, [])

    def global_images(self) -> list[Image]:
        """None: every import names its DLL."""
        return []

    def add_search_folder(self, folder: str) -> None:
        self._settings = replace(self._settings, added=(*self._settings.added, folder))

    def remove_search_folder(self, folder: str) -> None:
        newest_first = [*reversed(self._settings.added)]
        if folder in newest_first:
            newest_first.remove(folder)
            self._settings = replace(self._settings, added=(*reversed(newest_first),))

    def set_search(self, path: str | None, folder: str | None) -> None:
        self._settings = replace(self._settings, path=path, folder=folder)

    def _begin(self, mode: Mode, opened: str | None, wording: WindowsMessages) -> WindowsLoad:
        places = self._search.order(self._settings, mode, opened)
        later = self._search.order(self._settings, STANDARD_ORDER, None)
        return WindowsLoad(
            self._search, self._wanted, self.program, self._loaded, places, later, wording
        )

    def _open_stable_abi(self) -> None:
        """Python loads its own python3.dll before any extension can bring another."""
        folder = ntpath.dirname(self._settings.program or "")
        if self._settings.is_python and (hit := self._search.disk.find(folder, "python3.dll")):
            self.open(hit[0])

    def _refuse_other_python(self, module: Image, load: WindowsLoad) -> None:
        """Python checks this after the load, but it is the real cause even if the load fails."""
        wants, runs = python_minor(module.binary), python_minor(self.program.binary)
        if wants is None or runs is None or wants == runs:
            return
        conflict = f"Module use of python3{wants}.dll conflicts with this version of Python."
        refusal = FileRefused(
            message=load.failures[0].message if load.failures else conflict,
            requester=None,
            file=module.file,
            reason=f"is built for Python 3.{wants}, and the process runs 3.{runs}",
        )
        load.failures[:] = [refusal]

    def _conclude(self, root: Image | None, load: WindowsLoad) -> Outcome:
        if not load.failures or not self.links:
            self.links.update(load.links)
            self._bindings.update(load.bindings)
            self._loaded = load.loaded
        return load.outcome(root)
