"""Parses sources on an idle core, before the model asks for them.

A helper process follows the `import` statements of each module, in the order that the model is
likely to, and leaves what it parses in the cache. An entry is keyed by the source's text, so the
helper cannot change an answer: if it guesses wrong, lags or dies, the model parses the file itself.
"""

import gc
import os
import sys
import threading
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from symgraph.binary.cache import Cache
from symgraph.binary.worker import Task, Worker
from symgraph.environment.filesystem import FileSystem
from symgraph.environment.python import Python
from symgraph.python.finder import Finder, absolute_name
from symgraph.python.syntax import nodes
from symgraph.python.syntax.sources import SourceCache

_WORTH_A_PROCESS = 20
"""So many sources that the cache lacks are a sign of many more."""
_FALSE_IN_AN_IMPORT = ("TYPE_CHECKING", "__main__")


@dataclass(frozen=True)
class ParseJob:
    python: Python
    search_path: list[str]
    editable: dict[str, str]
    modules: list[str]
    cache_folder: str


class Helper:
    """Starts its process once that is worth the cost. Close it to end the process."""

    def __init__(self, job: ParseJob) -> None:
        self._worker = Worker[None, None](Task(__name__, "serve", (job,)))
        self._parsed = 0

    def note_parse(self) -> None:
        self._parsed += 1
        if self._parsed == _WORTH_A_PROCESS:
            with suppress(OSError):
                self._worker.start()

    def close(self) -> None:
        self._worker.close()


def serve(_jobs: object, _reply: object, job: ParseJob) -> None:
    """Runs in a worker. Its results go to the cache, so it never replies."""
    gc.disable()
    threading.Thread(target=_end_with_parent, daemon=True).start()
    parse_ahead(job)


def parse_ahead(job: ParseJob) -> None:
    filesystem = FileSystem()
    finder = Finder(job.python, filesystem, job.search_path, job.editable)
    sources = SourceCache(filesystem, Cache(Path(job.cache_folder)))
    pending, seen = job.modules[::-1], set()
    while pending:
        name = pending.pop()
        parent = name.rpartition(".")[0]
        if parent and parent not in seen:
            pending += [name, parent]
        elif name not in seen:
            seen.add(name)
            pending += reversed(_imported_by(name, finder, sources))


def _imported_by(name: str, finder: Finder, sources: SourceCache) -> list[str]:
    found = finder.locate(name)
    if found and found.file and found.file.endswith(".py"):
        package = name if found.folders else name.rpartition(".")[0]
        with suppress(OSError):
            return [*_imports(sources.open(found.file).body(), package)]
    return []


def _imports(block: nodes.Block, package: str) -> Iterator[str]:
    """What a module's top level may import. Some of the names are not modules."""
    for node in block:
        if isinstance(node, nodes.Import) and (module := absolute_name(node.module, package)):
            yield module
            yield from (f"{module}.{name}" for name, _ in node.names)
        elif isinstance(node, nodes.If):
            if not any(word in node.test.text for word in _FALSE_IN_AN_IMPORT):
                yield from _imports(node.body, package)
            yield from _imports(node.otherwise, package)
        elif isinstance(node, nodes.Try):
            yield from _imports(node.body + node.otherwise, package)
        elif isinstance(node, nodes.With):
            yield from _imports(node.body, package)


def _end_with_parent() -> None:
    os.read(sys.stdin.fileno(), 1)
    os._exit(0)
