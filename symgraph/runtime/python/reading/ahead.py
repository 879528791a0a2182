"""Outlines that another process makes before the interpreter asks for them.

The interpreter never waits for that process, the scout. It outlines whatever has not arrived, and
tells the scout what that file imports. An outline is the same whoever makes it, so a scout that is
slow, dead or astray costs only time.
"""

import os
import pickle
import subprocess
import sys
import threading
from contextlib import suppress
from queue import SimpleQueue
from typing import IO

# -P keeps the working folder, which may be the one being scanned, off sys.path.
COMMAND = (sys.executable, "-P", "-m", "symgraph.runtime.python.reading.scout")
# Outlining this many files takes about as long as starting a process.
_WORTH_A_PROCESS = 60
# A thread waits for its turn after each read, so one read should empty the pipe.
_BUFFER_BYTES = 1 << 16

Version = tuple[str, str | None, bool]
"""A file's path and fingerprint, and whether it is read as part of the standard library."""
Errand = tuple[str | None, list[str]]
"""A file that needs no outline any more, and the modules that are likely to be imported next."""


class ReadAhead:
    """The interpreter's end of the pipes. Close it to end the scout."""

    def __init__(self, setting: object) -> None:
        """`setting` is the scout's first message: the arguments of its `Scout`."""
        self._outbox: SimpleQueue[object] = SimpleQueue()
        self._outbox.put(setting)
        self._arrived: dict[Version, bytes] = {}
        self._expected = 0
        self._process: subprocess.Popen[bytes] | None = None
        self._threads: list[threading.Thread] = []

    def take(self, version: Version) -> bytes | None:
        """The outline of a file as JSON, if it is ready."""
        return self._arrived.pop(version, None)

    def send(self, errand: Errand, files: int = 1) -> None:
        """`files` is how many outlines the errand is guessed to stand for."""
        self._outbox.put(errand)
        earlier, self._expected = self._expected, self._expected + files
        if earlier < _WORTH_A_PROCESS <= self._expected and (os.cpu_count() or 1) > 1:
            with suppress(OSError, RuntimeError):  # no more processes, or no more threads
                self._start()

    def close(self) -> None:
        self._expected = _WORTH_A_PROCESS  # so that no later errand starts one
        process, self._process = self._process, None
        if process is not None:
            with suppress(OSError), process:
                process.kill()
                self._outbox.put(None)
                for thread in self._threads:
                    thread.join()

    def _start(self) -> None:
        pipe, quiet = subprocess.PIPE, subprocess.DEVNULL
        process = subprocess.Popen(COMMAND, _BUFFER_BYTES, stdin=pipe, stdout=pipe, stderr=quiet)
        self._process = process
        for work, stream in ((self._write, process.stdin), (self._read, process.stdout)):
            thread = threading.Thread(target=work, args=(stream,), daemon=True)
            thread.start()
            self._threads.append(thread)

    def _write(self, stream: IO[bytes]) -> None:
        with suppress(OSError):
            for message in iter(self._outbox.get, None):
                pickle.dump(message, stream)
                if self._outbox.empty():
                    stream.flush()

    def _read(self, stream: IO[bytes]) -> None:
        # Besides a message cut short, a `sitecustomize` that prints may garble one in any way.
        with suppress(Exception):
            while True:
                self._arrived.update(pickle.load(stream))
