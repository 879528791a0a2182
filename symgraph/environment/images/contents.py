"""What there is to scan in an image: its environments, and what its author added beside them."""

import os
from collections.abc import Iterator
from functools import cached_property

from symgraph.environment.filesystem import is_under
from symgraph.environment.images.image import Image
from symgraph.environment.interpreter import find_executable, find_python
from symgraph.environment.prefix import is_managed_prefix, prefix_of_interpreter, standard_libraries
from symgraph.environment.target import this_machine

SYSTEM_PREFIXES = ("/usr", "/usr/local")
_SYSTEM_COMMANDS = ("/bin", "/sbin", "/usr/bin", "/usr/sbin")
_NOT_SEARCHED = {"/proc", "/sys", "/dev"}
_HOLD_NO_ENVIRONMENT = {"site-packages", "dist-packages", "node_modules", "__pycache__", ".git"}


class ImageContents:
    def __init__(self, image: Image) -> None:
        self._image = image
        self._disk = image.filesystem

    @cached_property
    def environments(self) -> list[str]:
        """The main one is first: that of the image's command, or of its PATH."""
        found = [*filter(None, [self._started_prefix]), *self._search()]
        return sorted(dict.fromkeys(found), key=self._is_bare_system)

    def folders_of(self, prefix: str) -> list[str]:
        """Of the system's own Python only its packages, or all of /usr would be scanned."""
        if prefix not in SYSTEM_PREFIXES or is_managed_prefix(prefix, self._disk):
            return [prefix]
        python = find_python(prefix, self._disk, self._image.variables, this_machine())
        return (
            [*python.site_folders, *filter(None, [find_executable(prefix, self._disk)])]
            if python
            else []
        )

    def other_paths(self) -> list[str]:
        """The working folder, the command, and the folders on PATH that are not the system's."""
        image = self._image
        folders = [image.working_folder, *map(image.absolute, image.variables["PATH"].split(":"))]
        real = filter(None, map(self._disk.real, folders))
        paths = [each for each in real if each not in ("/", *_SYSTEM_COMMANDS, *SYSTEM_PREFIXES)]
        paths += filter(None, map(image.which, image.command[:1]))
        scanned = [folder for prefix in self.environments for folder in self.folders_of(prefix)]
        return [p for p in dict.fromkeys(paths) if not any(is_under(p, each) for each in scanned)]

    @property
    def _started_prefix(self) -> str | None:
        """A command such as gunicorn names its Python in its first line."""
        image, disk = self._image, self._disk
        words = (word for part in image.command[:3] for word in part.split()[:1])
        for program in filter(None, map(image.which, (*words, "python3", "python"))):
            with disk.open(program) as file:
                line = os.fsdecode(file.read(256).partition(b"\n")[0])
            named = line[2:].split()[:1] if line.startswith("#!") else [program]
            for path in named:
                is_python = os.path.basename(path).startswith(("python", "pypy"))
                if is_python and (prefix := prefix_of_interpreter(path, disk)):
                    return disk.real(prefix)
        return None

    def _is_bare_system(self, prefix: str) -> bool:
        """Whether it is a system's Python that the image does not say it uses."""
        is_chosen = prefix == self._started_prefix and bool(self._image.settings)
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
