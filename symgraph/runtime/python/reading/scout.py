"""The process that outlines sources ahead of the interpreter.

It follows the imports that the outlines name, depth first as Python would, and runs no statement.
"""

import gc
import json
import os
import pickle
import signal
import sys
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from queue import SimpleQueue

from symgraph.binary.cache import Cache
from symgraph.environment.filesystem import FileSystem
from symgraph.environment.python import Python
from symgraph.runtime.python.finder import Finder
from symgraph.runtime.python.reading.ahead import Errand, Version
from symgraph.runtime.python.reading.sources import Sources, likely_imports

# Each message takes the interpreter's thread off its work for a moment.
_OUTLINES_PER_MESSAGE = 8


class Scout:
    def __init__(
        self,
        python: Python,
        sysroot: str | None,
        search_path: Sequence[str],
        editable: Mapping[str, str],
        cache: Cache,
    ) -> None:
        filesystem = FileSystem(sysroot)
        self._finder = Finder(python, filesystem, search_path, editable)
        self._sources = Sources(filesystem, cache)
        self._stack: list[str] = []
        self._seen_names: set[str] = set()
        self._seen_files: set[str | None] = set()

    def outlines(self, errands: SimpleQueue[Errand]) -> Iterator[dict[Version, bytes]]:
        """Batches of outlines, without end. With nothing to do it waits for an errand."""
        while True:
            batch: dict[Version, bytes] = {}
            if not self._stack:
                self._accept(*errands.get())
            while self._stack and len(batch) < _OUTLINES_PER_MESSAGE:
                while not errands.empty():
                    self._accept(*errands.get())
                with suppress(OSError):
                    batch.update(self._visit(self._stack.pop()))
            yield batch

    def _accept(self, file: str | None, names: list[str]) -> None:
        """The interpreter is already at the first import of its file, so start from the last."""
        self._seen_files.add(file)
        self._stack += names if file else reversed(names)

    def _visit(self, name: str) -> dict[Version, bytes]:
        if name in self._seen_names:
            return {}
        parent, _, stem = name.rpartition(".")
        if parent and parent not in self._seen_names:
            self._stack += (name, parent)
            return {}
        self._seen_names.add(name)
        package = self._finder.locate(parent) if parent else None
        if package and stem not in self._finder.stems(*package.folders):
            return {}  # most names are of functions and classes
        found = self._finder.locate(name)
        if not (found and found.file and found.file.endswith(".py")):
            return {}
        if found.file in self._seen_files:
            return {}
        self._seen_files.add(found.file)
        source = self._sources.read(found.file, name, found.standard)
        self._stack += reversed(likely_imports(source, name))
        version = (source.path, source.fingerprint, found.standard)
        return {version: json.dumps(source.outline).encode()}


def _listen(errands: SimpleQueue[Errand]) -> None:
    """The pipe closes however the scan ends, and this process ends with it."""
    try:
        while True:
            errands.put(pickle.load(sys.stdin.buffer))
    finally:
        os._exit(0)


def _serve() -> None:
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    gc.disable()
    if sys.platform != "win32":
        os.nice(10)  # the scan waits for its parsers, and never for this
    scout = Scout(*pickle.load(sys.stdin.buffer))
    errands: SimpleQueue[Errand] = SimpleQueue()
    threading.Thread(target=_listen, args=(errands,), daemon=True).start()
    for batch in scout.outlines(errands):
        pickle.dump(batch, sys.stdout.buffer)
        sys.stdout.buffer.flush()


if __name__ == "__main__":
    _serve()
