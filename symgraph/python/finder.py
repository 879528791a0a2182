"""Which file an import picks."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

from symgraph.environment.filesystem import DirEntry, FileSystem, is_under
from symgraph.environment.python import Python

_EXTENSION = re.compile(r"(\w+)(?:\.(?:abi3|cpython-|cp\d|pypy|graalpy)[\w-]*)?\.(?:so|pyd)")
_MAX_NAMESPACE_DEPTH = 3
_MAX_NAME = 1000


def absolute_name(name: str, package: str) -> str:
    """Resolve a relative module name. Empty if it goes above the top-level package."""
    if not name.startswith("."):
        return name if len(name) <= _MAX_NAME else ""
    rest = name.lstrip(".")
    level, parts = len(name) - len(rest), package.split(".") if package else []
    if level > len(parts) or len(name) > _MAX_NAME:
        return ""
    return ".".join(filter(None, [*parts[: len(parts) + 1 - level], rest]))


class FoundModule(NamedTuple):
    """A module on disk. Only a package has `folders`, and a namespace package has no `file`."""

    file: str | None
    folders: tuple[str, ...] = ()
    standard: bool = False

    @property
    def is_extension(self) -> bool:
        return self.file is not None and not self.file.endswith((".py", ".pyc"))


class Finder:
    """Python's path-based search, which falls back to editable installs."""

    def __init__(
        self,
        python: Python,
        filesystem: FileSystem,
        search_path: Sequence[str],
        editable: Mapping[str, str],
    ) -> None:
        self._python = python
        self._filesystem = filesystem
        self.search_path = list(search_path)
        self._editable = editable
        self._suffixes = (*python.extension_suffixes, ".py", ".pyc")
        self._stems: dict[tuple[str, ...], frozenset[str]] = {}
        self._standard: dict[str, bool] = {}
        self._found: dict[tuple[str, ...], FoundModule | None] = {}
        self._located: dict[str, FoundModule | None] = {}

    def set_search_path(self, folders: list[str]) -> None:
        """Use `sys.path` as start-up code has left it."""
        if folders != self.search_path:
            self.search_path, self._located = folders, {}
            vars(self).pop("top_level_modules", None)

    def find(self, name: str, folders: Sequence[str]) -> FoundModule | None:
        """Look for the last part of `name` in `folders`: `sys.path`, or its package's own."""
        key = (name, *folders)
        if key not in self._found:
            found = self._search(name.rpartition(".")[2], folders)
            if found is None or found.file is None:
                found = self._find_editable(name) or found
            self._found[key] = found
        return self._found[key]

    def locate(self, name: str) -> FoundModule | None:
        """Find a dotted name on the search path as it is after start-up."""
        if name not in self._located:
            found = FoundModule(None, tuple(self.search_path))
            parts = name.split(".")
            for count in range(1, len(parts) + 1):
                if (inner := self.find(".".join(parts[:count]), found.folders)) is None:
                    self._located[name] = None
                    return None
                found = inner
            self._located[name] = found
        return self._located[name]

    def stems(self, *folders: str) -> frozenset[str]:
        """The names in `folders` up to their first dot. Every module there is among them."""
        if folders not in self._stems:
            listings = map(self._filesystem.entries, filter(None, folders))
            stems = [name.partition(".")[0] for listing in listings for name in listing]
            self._stems[folders] = frozenset(stems)
        return self._stems[folders]

    def other_abi(self, name: str, folders: Sequence[str]) -> str | None:
        """An extension file for the missing module `name` that is tagged for another Python."""
        stem = name.rpartition(".")[2]
        for folder in folders:
            if stem in self.stems(folder):
                for entry in self._filesystem.entries(folder):
                    if (match := _EXTENSION.fullmatch(entry)) and match[1] == stem:
                        return os.path.join(folder, entry)
        return None

    @cached_property
    def top_level_modules(self) -> dict[str, str]:
        """The file or folder of each importable name outside the standard library."""
        folders = [f for f in self.search_path if f not in self._python.library_folders]
        editable = {name.partition(".")[0] for name in self._editable}
        return dict(self._modules("", folders, editable))

    def module_name(self, path: str) -> str | None:
        """The name under which the extension at this real path is imported, whatever its tag."""
        folder, file = os.path.split(path)
        match = _EXTENSION.fullmatch(file)
        if match is None:
            return None
        roots = [*(("", root) for root in self.search_path), *self._editable.items()]
        names = []
        for package, root in roots:
            real = self._filesystem.real(root)
            if real == path:
                return package
            if real and is_under(folder, real):
                parts = [*package.split("."), *folder[len(real) :].split(os.sep), match[1]]
                parts = [part for part in parts if part not in ("", "__init__")]
                if parts and all(part.isidentifier() for part in parts):
                    names.append(parts)
        names.sort(key=len)
        return ".".join(names[0]) if names else None

    def _modules(
        self, prefix: str, folders: Sequence[str], more: Iterable[str] = ()
    ) -> Iterator[tuple[str, str]]:
        for stem in sorted(self.stems(*folders).union(more)):
            name = prefix + stem
            if not stem.isidentifier() or stem.startswith("__"):
                continue
            found = self.locate(name)
            if found is None or found.standard:
                continue
            if found.file is not None:
                yield name, found.folders[0] if found.folders else found.file
            elif name.count(".") < _MAX_NAMESPACE_DEPTH:
                mapped = [n for n in self._editable if n.startswith(f"{name}.")]
                inner = [n[len(name) + 1 :].partition(".")[0] for n in mapped]
                yield from self._modules(f"{name}.", found.folders, inner)

    def _search(self, stem: str, folders: Sequence[str]) -> FoundModule | None:
        portions = []
        for folder in folders:
            if stem not in self.stems(folder):
                continue
            entry = self._filesystem.entries(folder).get(stem)
            if entry and self._is_folder(entry, inner := os.path.join(folder, stem)):
                if file := self._module_file(inner, "__init__"):
                    return FoundModule(file, (inner,), self._is_standard(folder))
                portions.append(inner)
            if file := self._module_file(folder, stem):
                return FoundModule(file, (), self._is_standard(folder))
        return (
            FoundModule(None, tuple(portions), self._is_standard(portions[0])) if portions else None
        )

    def _find_editable(self, name: str) -> FoundModule | None:
        place = self._editable.get(name)
        if place is None:
            is_parent = any(mapped.startswith(f"{name}.") for mapped in self._editable)
            return FoundModule(None, ("",)) if is_parent else None
        if self._filesystem.is_dir(place):
            return FoundModule(self._module_file(place, "__init__"), (place,))
        return FoundModule(place)

    def _module_file(self, folder: str, stem: str) -> str | None:
        entries = self._filesystem.entries(folder)
        for suffix in self._suffixes:
            if entry := entries.get(stem + suffix):
                path = os.path.join(folder, entry.name)
                if entry.is_file(follow_symlinks=False) or self._filesystem.is_file(path):
                    return path
        return None

    def _is_folder(self, entry: DirEntry, path: str) -> bool:
        return entry.is_dir(follow_symlinks=False) or self._filesystem.is_dir(path)

    def _is_standard(self, folder: str) -> bool:
        if folder not in self._standard:
            self._standard[folder] = any(
                is_under(folder, library) and "-packages" not in folder[len(library) :]
                for library in self._python.library_folders
            )
        return self._standard[folder]
