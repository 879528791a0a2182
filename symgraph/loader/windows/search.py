"""Where Windows looks for a DLL that is not loaded yet.

Python asks for the safe order: the folder of the file that it opens, the program's, those added by
`os.add_dll_directory`, and System32. A program's own DLLs, delay-loaded ones, and those of a plain
LoadLibrary get the standard order: the program's folder, System32, its parent, and PATH.
"""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import PurePath

from symgraph.binary.record import Binary
from symgraph.environment.files import NativeFile
from symgraph.loader.image import Attempt, Image
from symgraph.loader.process import Machine, Mode
from symgraph.loader.windows import system
from symgraph.loader.windows.disk import WindowsDisk

ADDED = "added DLL folder"
SYSTEM32 = "System32"
PATH = "PATH"
ACTIVATED = "activated conda prefix"
PYTHON_DLL = re.compile(r"python3(\d+)t?(?:_d)?\.dll", re.IGNORECASE)
CONDA_SWITCH = "CONDA_DLL_SEARCH_MODIFICATION_ENABLE"
_FIRST_MINOR_WITHOUT_SWITCH = 11
# On another host, PATH may also use colons. A colon after a drive letter is not a separator.
_PATH_SEPARATOR = re.compile(r";|(?<!^[A-Za-z])(?<!;[A-Za-z]):")
_INTEL = ("i686", "x86_64")
STANDARD_ORDER = Mode.WITHOUT_OWN_FOLDER | Mode.WITHOUT_ADDED_FOLDERS | Mode.WITH_PATH


@dataclass(frozen=True)
class SearchSettings:
    """The search settings of one process."""

    program: str | None
    is_python: bool
    added: tuple[str, ...]
    """Oldest first."""
    path: str | None = None
    """PATH, or None for the machine's."""
    folder: str | None = None
    """The folder given to SetDllDirectory."""


@dataclass(frozen=True)
class DllFolder:
    via: str
    folder: str | None
    """None for a System32 that is not on this disk."""


@dataclass(frozen=True)
class FoundDll:
    place: DllFolder
    path: str
    file: NativeFile

    def image(self, parent: Image | None) -> Image:
        assert self.file.binary
        return Image(self.path, self.file, self.file.binary, parent)


@dataclass
class DllSearchResult:
    found: FoundDll | None = None
    assumed: bool = False
    attempts: list[Attempt] = field(default_factory=list)
    wrong_machine: NativeFile | None = None


class WindowsSearch:
    """The folders of one machine."""

    def __init__(self, machine: Machine) -> None:
        self.machine = machine
        self.disk = WindowsDisk(machine.files)
        self.variables_used: dict[str, str] = {}
        self._variables = {name.upper(): value for name, value in machine.variables.items()}
        self._has_own_path = has_windows_path(machine.variables)
        self._system32 = DllFolder(SYSTEM32, self._system_folder())

    def order(self, settings: SearchSettings, mode: Mode, opened: str | None) -> list[DllFolder]:
        """`opened` is the path that LoadLibraryEx was given. The newest added folder is first."""
        places = []
        if opened and Mode.WITHOUT_OWN_FOLDER not in mode:
            places.append(DllFolder("folder of the opened file", os.path.dirname(opened)))
        if settings.program and Mode.WITHOUT_PROGRAM_FOLDER not in mode:
            places.append(DllFolder("program's folder", os.path.dirname(settings.program)))
        if Mode.WITHOUT_ADDED_FOLDERS not in mode:
            places += (DllFolder(ADDED, folder) for folder in reversed(settings.added))
        if settings.folder and Mode.WITH_PATH in mode:
            places.append(DllFolder("SetDllDirectory", settings.folder))
        elif settings.folder and Mode.WITHOUT_ADDED_FOLDERS not in mode:
            places.append(DllFolder(ADDED, settings.folder))
        if Mode.WITHOUT_SYSTEM_FOLDER not in mode:
            places.append(self._system32)
        if Mode.WITH_PATH in mode:
            if self._system32.folder:
                places.append(DllFolder("Windows folder", os.path.dirname(self._system32.folder)))
            places += self._on_path(settings)
        return places

    def _on_path(self, settings: SearchSettings) -> list[DllFolder]:
        """The PATH folders. Assume conda activation, unless Python has a real Windows PATH."""
        places = [DllFolder(PATH, folder) for folder in self._path(settings.path)]
        prefix = self._conda_prefix(settings.program)
        if prefix is None or (settings.is_python and self._has_own_path):
            return places
        activated = [prefix, *conda_folders(prefix)]
        # Code that has put folders on PATH did so after activation.
        given = self._path()
        first = next((at for at, place in enumerate(places) if place.folder in given), len(places))
        places[first:first] = (DllFolder(ACTIVATED, each) for each in activated)
        return places

    def added_at_start(self, program: str | None, binary: Binary) -> list[str]:
        """The folders that conda's Python adds for itself, oldest first."""
        minor = python_minor(binary)
        prefix = self._conda_prefix(program)
        if minor is None or prefix is None or prefix != os.path.dirname(program or ""):
            return []
        folders = conda_folders(prefix)
        if minor < _FIRST_MINOR_WITHOUT_SWITCH and self._variables.get(CONDA_SWITCH):
            self._use(CONDA_SWITCH, PATH)
            folders += self._path()
        return folders[::-1]

    def look(self, name: str, places: Sequence[DllFolder]) -> DllSearchResult:
        """Find the first file with this name, skipping only files for another processor."""
        result = DllSearchResult()
        for place in places:
            if place is self._system32 and self._is_in_system32(name.lower()):
                result.assumed = True
                return result
            hit = self.disk.find(place.folder, name) if place.folder else None
            if hit is None:
                remark = None if place.folder else "not on this disk, and not known to hold it"
                result.attempts.append(Attempt(place.via, place.folder, remark=remark))
            elif self._is_for_another_machine(hit[1]):
                result.wrong_machine = result.wrong_machine or hit[1]
            else:
                if place.via == PATH:
                    self._use(PATH)
                result.found = FoundDll(place, *hit)
                return result
        result.assumed = result.wrong_machine is None and self.machine.is_assumed(name)
        return result

    def other_copies(
        self, name: str, winner: FoundDll, places: Sequence[DllFolder]
    ) -> Iterator[NativeFile]:
        """Different files of that name that the loader could equally have found first."""
        added = [place.folder for place in places if place.via == ADDED and place.folder]
        for folder in added if winner.place.via == ADDED else ():
            hit = self.disk.find(folder, name)
            if hit is None or self._is_for_another_machine(hit[1]):
                continue
            if not self.disk.are_same(winner.file, hit[1]):
                yield hit[1]

    def _is_for_another_machine(self, file: NativeFile) -> bool:
        """The search skips a file only if another process on that machine could load it."""
        target, own = file.content.target, self.machine.target
        is_known = target and (target.machine in _INTEL or own.machine not in _INTEL)
        return bool(is_known) and target != own

    def _is_in_system32(self, name: str) -> bool:
        unseen = self._system32.folder is None
        return bool(
            system.PART_OF_WINDOWS.match(name) or (unseen and system.OFTEN_INSTALLED.match(name))
        )

    def _system_folder(self) -> str | None:
        if sysroot := self.machine.files.filesystem.sysroot:
            windows = os.path.join(sysroot, "Windows")
        elif os.name == "nt":
            windows = os.environ["SYSTEMROOT"]
        else:
            return None
        names = ("SysWOW64", SYSTEM32) if self.machine.target.bits == 32 else (SYSTEM32,)
        folders = (self.disk.spellings(os.path.join(windows, name)) for name in names)
        return next((spellings[0] for spellings in folders if spellings), None)

    def _conda_prefix(self, program: str | None) -> str | None:
        is_dir = self.machine.files.filesystem.is_dir
        parents = PurePath(program).parents if program else ()
        return next((str(each) for each in parents if is_dir(str(each / "conda-meta"))), None)

    def _path(self, text: str | None = None) -> list[str]:
        text = self._variables.get(PATH, "") if text is None else text
        folders = _PATH_SEPARATOR.split(text)
        return [self.machine.files.filesystem.locate(folder) for folder in folders if folder]

    def _use(self, *names: str) -> None:
        self.variables_used |= {name: self._variables.get(name, "") for name in names}


def has_windows_path(variables: Mapping[str, str]) -> bool:
    """Whether PATH comes from a Windows machine, and not from the host that runs symgraph."""
    paths = (value for name, value in variables.items() if name.upper() == PATH)
    return any(";" in path or "\\" in path for path in paths)


def conda_folders(prefix: str) -> list[str]:
    return [os.path.join(prefix, *folder.split("/")) for folder in system.CONDA_FOLDERS]


def python_minor(binary: Binary) -> int | None:
    """The Y of the python3Y.dll that a file imports."""
    matches = (PYTHON_DLL.fullmatch(dependency.name) for dependency in binary.dependencies)
    return next((int(match[1]) for match in matches if match), None)
