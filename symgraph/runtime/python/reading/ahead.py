"""Outlines sources before the interpreter asks for them, while the binaries are being parsed.

It follows the imports that the outlines name, and runs no statement. An outline is the same
whenever it is made, so a wrong guess costs only time.
"""

from collections.abc import Callable
from contextlib import suppress

from symgraph.environment.python import Python
from symgraph.runtime.python.finder import Finder, Found
from symgraph.runtime.python.reading.outline import imports_among
from symgraph.runtime.python.reading.sources import Sources, absolute_name
from symgraph.runtime.python.search_path import read_site


def read_ahead(
    python: Python, sources: Sources, progress: Callable[[str, int, int], None] | None = None
) -> None:
    """Outline what the top-level modules of `python` are likely to import."""
    finder = sources.finder(python, read_site(python, sources.filesystem, ()))
    reader = _Reader(sources, finder)
    for done, module in enumerate(finder.top_level_modules):
        if progress:
            progress("Reading sources", done, len(finder.top_level_modules))
        reader.read(module)


class _Reader:
    def __init__(self, sources: Sources, finder: Finder) -> None:
        self._sources = sources
        self._finder = finder
        self._found: dict[str, Found | None] = {}
        self._pending: list[tuple[str, str, Found]] = []

    def read(self, module: str) -> None:
        """Passes over a package that an earlier run has been through."""
        found = self._finder.locate(module)
        if found is None or self._sources.is_cached(found.file or "", module):
            return
        self._find(module)
        while self._pending:
            with suppress(OSError, RecursionError):
                self._follow(*self._pending.pop())

    def _follow(self, name: str, file: str, found: Found) -> None:
        package = name if found.folders else name.rpartition(".")[0]
        for _, _, module, detail in self._sources.open(file, name, found.standard).outline.steps:
            if not module:
                for imported in imports_among(detail):
                    self._find(absolute_name(imported, package))
                continue
            module = absolute_name(module, package)
            if (source := self._find(module)) and source.folders:
                for stem in self._finder.stems(*source.folders).intersection(detail):
                    self._find(f"{module}.{stem}")

    def _find(self, name: str) -> Found | None:
        """A module that is new, and the packages around it, are put on the list."""
        if name not in self._found:
            parent = name.rpartition(".")[0]
            if parent:
                package = self._find(parent)
                found = package and self._finder.find(name, package.folders)
            else:
                found = self._finder.locate(name)
            self._found[name] = found
            if found and found.file and found.file.endswith(".py"):
                self._pending.append((name, found.file, found))
        return self._found[name]
