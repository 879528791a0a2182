"""Outlines sources before the interpreter asks for them, while the binaries are being parsed.

It follows the imports that the outlines name, and runs no statement. An outline is the same
whenever it is made, so a wrong guess costs only time.
"""

from collections.abc import Callable
from contextlib import suppress

from symgraph.environment.python import Python
from symgraph.runtime.python.finder import Finder, Found
from symgraph.runtime.python.reading.outline import named_imports
from symgraph.runtime.python.reading.sources import Sources, absolute_name
from symgraph.runtime.python.search_path import read_site


def read_ahead(
    python: Python, sources: Sources, progress: Callable[[str, int, int], None] | None = None
) -> None:
    """Outline what the top-level modules of `python` are likely to import."""
    site = read_site(python, sources.filesystem, ())
    finder = Finder(python, sources.filesystem, site.search_path, site.editable_folders)
    reader = _Reader(sources, finder)
    for done, module in enumerate(finder.top_level_modules):
        if progress:
            progress("Reading sources", done, len(finder.top_level_modules))
        reader.read(module)


class _Reader:
    def __init__(self, sources: Sources, finder: Finder) -> None:
        self._sources = sources
        self._finder = finder
        self._seen: set[str] = set()

    def read(self, module: str) -> None:
        """Passes over a package that an earlier run has been through."""
        found = self._finder.locate(module)
        if found is None or self._sources.is_cached(found.file or "", module):
            return
        pending = [module]
        while pending:
            name = pending.pop()
            if name not in self._seen:
                self._seen.add(name)
                with suppress(OSError):
                    pending += self._likely_imports(name)

    def _likely_imports(self, name: str) -> list[str]:
        parent = name.rpartition(".")[0]
        names = [parent] if parent else []
        found = self._locate(name)
        if found and found.file and found.file.endswith(".py"):
            outline = self._sources.open(found.file, name, found.standard).outline
            package = name if found.folders else parent
            names += (absolute_name(imported, package) for imported in named_imports(outline))
        return names

    def _locate(self, name: str) -> Found | None:
        """Most names are of functions and classes, and a glance at the folder rules them out."""
        parent, _, stem = name.rpartition(".")
        package = self._finder.locate(parent) if parent else None
        if package and stem not in self._finder.stems(*package.folders):
            return None
        return self._finder.locate(name)
