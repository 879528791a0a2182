"""A parser in a process of its own, so that a crash or a hang costs one file and not the scan.

It is a fresh interpreter that talks over its standard streams. multiprocessing would need fork, or
would run the calling script a second time.
"""

import gc
import os
import signal
import struct
import subprocess
import sys
import threading
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import IO

from symgraph.binary import codec
from symgraph.binary.limits import MAX_PARSE_SECONDS
from symgraph.binary.record import Defect, Unreadable

# -P keeps the working folder, which may be the one being scanned, off sys.path.
_COMMAND = (sys.executable, "-P", "-m", "symgraph.binary.worker")
# numpy's BLAS would otherwise start a thread for each core, and none is needed.
_VARIABLES = {"OPENBLAS_NUM_THREADS": "1"}
_READY = b"symgraph is ready\n"
_LENGTH = struct.Struct("<Q")


class Worker:
    """Parses one file at a time, and replaces its process if that dies."""

    def __init__(
        self, command: tuple[str, ...] = _COMMAND, timeout: float = MAX_PARSE_SECONDS
    ) -> None:
        self._command = command
        self._timeout = timeout
        self._lock = threading.Lock()
        self._process: subprocess.Popen[bytes] | None = None
        self._is_closed = False

    def parse(self, paths: Iterable[str]) -> Iterator[tuple[str, bytes]]:
        """Each path with the encoded record of its file."""
        pending = deque(paths)
        while pending:
            is_fresh, count = self._process is None, len(pending)
            if (process := self._running()) is None:
                return
            with suppress(
                EOFError, OSError, ValueError
            ):  # it died, or was closed by another thread
                yield from self._ask(process, pending)
                return
            self._stop()
            # A file is blamed only if nothing came before it that could be the cause.
            if is_fresh and len(pending) == count:
                reason = f"made the parser crash, or run for over {self._timeout:g} seconds"
                yield pending.popleft(), codec.encode(Unreadable(Defect.UNREAD, reason))

    def close(self) -> None:
        """End its process, and start no other. Another thread may be in `parse`."""
        self._is_closed = True
        self._stop()

    def _ask(
        self, process: subprocess.Popen[bytes], pending: deque[str]
    ) -> Iterator[tuple[str, bytes]]:
        assert process.stdin and process.stdout
        with _deadline(process, self._timeout):
            _send(process.stdin, os.fsencode("\0".join(pending)))
            while pending:
                payload = _receive(process.stdout)
                yield pending.popleft(), payload

    def _running(self) -> subprocess.Popen[bytes] | None:
        """Raises OSError if no process gets as far as saying that it is ready."""
        with self._lock:
            if self._process or self._is_closed:
                return self._process
            process = self._process = _start(self._command)
        assert process.stdout
        # A `sitecustomize` may print before the worker's own code runs.
        with suppress(ValueError), _deadline(process, MAX_PARSE_SECONDS):
            if any(line.endswith(_READY) for line in process.stdout):
                return process
        raise OSError("a worker process could not start. Run with `--jobs 0` to do without")

    def _stop(self) -> None:
        with self._lock:
            process, self._process = self._process, None
            if process is not None:
                with suppress(OSError), process:
                    process.kill()


def _start(command: tuple[str, ...]) -> subprocess.Popen[bytes]:
    pipe, quiet, variables = subprocess.PIPE, subprocess.DEVNULL, os.environ | _VARIABLES
    return subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=quiet, env=variables)


@contextmanager
def _deadline(process: subprocess.Popen[bytes], seconds: float) -> Iterator[None]:
    timer = threading.Timer(seconds, process.kill)
    timer.start()
    try:
        yield
    finally:
        timer.cancel()


def _send(stream: IO[bytes], message: bytes) -> None:
    stream.writelines((_LENGTH.pack(len(message)), message))
    stream.flush()


def _receive(stream: IO[bytes]) -> bytes:
    header = stream.read(_LENGTH.size)
    if len(header) == _LENGTH.size:
        (length,) = _LENGTH.unpack(header)
        if len(message := stream.read(length)) == length:
            return message
    raise EOFError


def _serve() -> None:
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    gc.disable()  # what the imports make is all kept, so collecting would only cost time
    from symgraph.binary.reader import read

    gc.freeze()
    gc.enable()
    sys.stdout.flush()
    sys.stdout.buffer.write(_READY)
    sys.stdout.buffer.flush()
    with suppress(EOFError):
        while True:
            for path in os.fsdecode(_receive(sys.stdin.buffer)).split("\0"):
                _send(sys.stdout.buffer, codec.encode(read(path)))


if __name__ == "__main__":
    _serve()
