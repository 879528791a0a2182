"""A disk as Windows sees it, on any host: names ignore case, and both slashes work."""

import os

from symgraph.environment.files import Files, NativeFile
from symgraph.environment.filesystem import FileSystem


class CaseBlindDisk:
    def __init__(self, filesystem: FileSystem) -> None:
        self._filesystem = filesystem
        self._folded: dict[str, dict[str, list[str]]] = {}
        self._spellings: dict[str, list[str]] = {}

    def spellings(self, path: str) -> list[str]:
        """The paths that equal `path`, ignoring case. A copy on Linux may have `Lib` and `lib`."""
        if path not in self._spellings:
            self._spellings[path] = self._walk(os.path.abspath(path.replace("\\", os.sep)))
        return self._spellings[path]

    def _walk(self, path: str) -> list[str]:
        drive, rest = os.path.splitdrive(path)
        found = [drive + os.sep]
        for name in filter(None, rest.split(os.sep)):
            # Links to one folder would otherwise multiply at every step.
            distinct: dict[str | None, str] = {}
            for folder in found:
                for spelling in self._names_ignoring_case(folder, name):
                    path = os.path.join(folder, spelling)
                    distinct.setdefault(self._filesystem.real(path), path)
            found = list(distinct.values())
        return found

    def _names_ignoring_case(self, folder: str, name: str) -> list[str]:
        if folder not in self._folded:
            self._folded[folder] = {}
            for entry in self._filesystem.entries(folder):
                self._folded[folder].setdefault(entry.lower(), []).append(entry)
        if spellings := self._folded[folder].get(name.lower()):
            return sorted(spellings, key=lambda spelling: spelling != name)
        # A folder that may not be listed can still be passed through.
        return [name] if self._filesystem.real(os.path.join(folder, name)) else []


class WindowsDisk(CaseBlindDisk):
    def __init__(self, files: Files) -> None:
        super().__init__(files.filesystem)
        self._files = files
        self._same: dict[tuple[NativeFile, NativeFile], bool] = {}

    def find(self, folder: str, name: str = "") -> tuple[str, NativeFile] | None:
        """The file of that name in `folder`, and its path as the disk spells it."""
        for path in self.spellings(os.path.join(folder, name) if name else folder):
            file = self._files.open(path)
            if isinstance(file, NativeFile) and self._filesystem.is_file(path):
                return path, file
        return None

    def are_same(self, one: NativeFile, other: NativeFile) -> bool:
        """Whether two files hold the same bytes."""
        if (one, other) not in self._same:
            same = one is other or self._filesystem.are_identical(one.path, other.path)
            self._same[one, other] = same
        return self._same[one, other]
