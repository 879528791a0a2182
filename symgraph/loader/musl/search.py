"""From a library's name to a file, under musl.

LD_LIBRARY_PATH comes first, then the run path of the requester and of each image above it, then the
system's path. RPATH and RUNPATH are alike, and the first file that opens is final.
"""

import errno
import os
import posixpath
import re
from collections.abc import Iterator
from functools import cache

from symgraph.binary.record import SearchPath
from symgraph.environment.files import NativeFile
from symgraph.loader.image import Attempt, Image
from symgraph.loader.linux import PATH, FoundLibrary, origin_of
from symgraph.loader.musl.host import MuslHost

_ORIGIN = re.compile(r"\$ORIGIN|\$\{ORIGIN\}")
_STRERROR = {
    errno.EACCES: "Permission denied",
    errno.ELOOP: "Symbolic link loop",
    errno.ENAMETOOLONG: "Filename too long",
    errno.ENOTDIR: "Not a directory",
}


class MuslSearch:
    def __init__(self, host: MuslHost) -> None:
        self._host = host
        self._files = host.machine.files
        self._folders = cache(self._split)

    def find(self, name: str, requester: Image | None) -> FoundLibrary | None:
        """`requester` is None for a preload."""
        for place, path, file in self._tries(name, requester):
            if isinstance(file, NativeFile):
                return FoundLibrary(path, file, place.via, place.owner)
        return None

    def explain(self, name: str, requester: Image | None) -> tuple[str, tuple[Attempt, ...]]:
        """The C library's words for a search that found nothing, and where it looked."""
        tries = list(self._tries(name, requester))
        errors = [file for _, _, file in tries if isinstance(file, int)]
        text = _STRERROR.get(errors[-1] if errors else 0, "No such file or directory")
        return text, tuple(place for place, _, _ in tries)

    def expand(self, folder: str, image: Image) -> str | None:
        """An entry of a run path as a path on this machine, or None if the loader ignores it."""
        if not folder or _is_ignored(image):
            return None
        filesystem = self._files.filesystem
        origin = origin_of(image, filesystem) or os.curdir
        return _ORIGIN.sub(lambda _: origin, filesystem.locate(folder))

    def _tries(
        self, name: str, requester: Image | None
    ) -> Iterator[tuple[Attempt, str, NativeFile | int | None]]:
        if "/" in name or os.sep in name:
            yield Attempt(PATH, posixpath.dirname(name)), name, self._files.open(name)
            return
        for place in self._places(requester):
            path = f"{place.folder}/{name}"
            file = self._files.open(path) if place.folder else None
            yield place, path, file
            if file == errno.ELOOP:
                return

    def _places(self, requester: Image | None) -> Iterator[Attempt]:
        library_path = self._host.machine.variables.get("LD_LIBRARY_PATH", "")
        yield from self._folders("LD_LIBRARY_PATH", library_path)
        while requester:
            for path in _run_path(requester):
                if _is_ignored(requester):
                    yield Attempt(
                        path.tag, None, requester, "ignored: it has a $ other than $ORIGIN"
                    )
                for entry in path.folders:
                    if folder := self.expand(entry, requester):
                        yield Attempt(path.tag, folder, requester)
            requester = requester.parent
        yield from self._folders("default folders", self._host.system_path)

    def _split(self, via: str, text: str) -> list[Attempt]:
        locate = self._files.filesystem.locate
        return [Attempt(via, locate(folder)) for folder in re.findall("[^:\n]+", text)]


def _run_path(image: Image) -> list[SearchPath]:
    """RUNPATH if there is one, or else RPATH if there is one."""
    return sorted(image.binary.search_paths, key=lambda path: path.tag == "RUNPATH")[-1:]


def _is_ignored(image: Image) -> bool:
    return any(
        "$" in _ORIGIN.sub("", folder) for path in _run_path(image) for folder in path.folders
    )
