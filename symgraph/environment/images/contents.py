"""What there is to scan in an image: its environments, and what its author added beside them."""

import os
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property

from symgraph.binary.elf.layout import open_elf
from symgraph.environment.filesystem import is_under
from symgraph.environment.images.image import SYSTEM_COMMANDS, ContainerImage
from symgraph.environment.interpreter import find_executable, find_python
from symgraph.environment.names import is_library_name
from symgraph.environment.prefix import is_managed_prefix, prefix_of_interpreter, standard_libraries
from symgraph.environment.target import this_machine

SYSTEM_PREFIXES = ("/usr", "/usr/local")
_NOT_SEARCHED = {"/proc", "/sys", "/dev"}
_HOLD_NO_ENVIRONMENT = {"site-packages", "dist-packages", "node_modules", "__pycache__", ".git"}
# What the system's packages keep here is started only by their own programs.
_SYSTEM_FILES = {
    "/usr/lib",
    "/usr/lib32",
    "/usr/lib64",
    "/usr/libexec",
    "/usr/share",
    "/usr/include",
}
_SYSTEM_FILES |= {"/lib", "/lib32", "/lib64", "/boot", "/etc", *SYSTEM_COMMANDS, *_NOT_SEARCHED}


class ImageContents:
    def __init__(self, image: ContainerImage) -> None:
        self.image = image
        self._disk = image.filesystem

    @cached_property
    def environments(self) -> list[str]:
        """The main one is first: that of the image's command, or of its PATH."""
        found = [*filter(None, [self._started_prefix]), *self._search()]
        return sorted(dict.fromkeys(found), key=self._is_bare_system)

    def folders_of(self, prefix: str) -> list[str]:
        """Of the system's own Python only its modules, or all of /usr would be scanned."""
        if prefix not in SYSTEM_PREFIXES or is_managed_prefix(prefix, self._disk):
            return [prefix]
        python = find_python(prefix, self._disk, self.image.variables, this_machine())
        if python is None:
            return []
        executable = find_executable(prefix, self._disk)
        return [*python.site_folders, *python.extension_folders, *filter(None, [executable])]

    def other_folders(self) -> list[str]:
        """The working folder, and the folders on PATH that are not the system's."""
        image = self.image
        folders = [image.working_folder, *map(image.absolute, image.variables["PATH"].split(":"))]
        real = filter(None, map(self._disk.real, folders))
        paths = [each for each in real if each not in ("/", *SYSTEM_COMMANDS, *SYSTEM_PREFIXES)]
        scanned = [folder for prefix in self.environments for folder in self.folders_of(prefix)]
        return [p for p in dict.fromkeys(paths) if not any(is_under(p, each) for each in scanned)]

    def system_commands(self) -> list[str]:
        """Their folders."""
        return list(dict.fromkeys(filter(None, map(self._disk.real, SYSTEM_COMMANDS))))

    @cached_property
    def added_programs(self) -> list[str]:
        """Those that belong to no environment, and lie outside the system's own folders."""
        skipped = _SYSTEM_FILES | set(self.environments).difference(SYSTEM_PREFIXES)
        found, pending = [], ["/"]
        for folder in pending:
            for name, entry in self._disk.entries(folder).items():
                if entry.is_dir(follow_symlinks=False):
                    is_skipped = entry.path in skipped or name in _HOLD_NO_ENVIRONMENT
                    pending += [] if is_skipped or name.startswith(".") else [entry.path]
                elif entry.is_file(follow_symlinks=False) and self._is_program(entry.path):
                    found.append(entry.path)
        return found

    def _is_program(self, path: str) -> bool:
        folder, name = os.path.split(path)
        if is_library_name(name) or not self._disk.can_access(path, os.X_OK):
            return False
        machine = self._machine_of(path)
        if machine is None or ("." in name and b"/ld-" not in self._start_of(path)):
            return False
        # Deep in their folders, tools keep programs for other processors as data.
        is_prominent = path.count("/") <= 3 or os.path.basename(folder) == "bin"
        return is_prominent or self._machine_of("/bin/sh") in (None, machine)

    def _machine_of(self, path: str) -> str | None:
        """The processor that an ELF file is for."""
        with suppress(OSError), self._disk.open(path) as file:
            if elf := open_elf(file):
                return elf.target.machine
        return None

    def _start_of(self, path: str) -> bytes:
        with suppress(OSError), self._disk.open(path) as file:
            return file.read(8192)
        return b""

    @cached_property
    def _started_prefix(self) -> str | None:
        image, disk = self.image, self._disk
        usual = filter(None, map(image.which, ("python3", "python")))
        for path in (*reversed([*image.programs]), *usual):
            is_python = os.path.basename(path).startswith(("python", "pypy"))
            if is_python and (prefix := prefix_of_interpreter(path, disk)):
                return disk.real(prefix)
        return None

    def _is_bare_system(self, prefix: str) -> bool:
        """Whether it is a system's Python that the image does not say it uses."""
        is_chosen = prefix == self._started_prefix and bool(self.image.settings)
        return prefix in SYSTEM_PREFIXES and not is_chosen

    def _search(self) -> Iterator[str]:
        disk, pending = self._disk, ["/"]
        while pending:
            folder = pending.pop()
            entries = disk.entries(folder)
            is_python = folder != "/" and "bin" in entries and standard_libraries(folder, disk)
            if is_python or is_managed_prefix(folder, disk):
                yield folder
            skipped = _HOLD_NO_ENVIRONMENT | ({"pkgs"} if "conda-meta" in entries else set())
            pending += (
                entry.path
                for name, entry in reversed([*entries.items()])
                if entry.is_dir(follow_symlinks=False)
                if name not in skipped and entry.path not in _NOT_SEARCHED
            )
