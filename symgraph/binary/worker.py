"""A parser in a process of its own, so that a crash or a hang costs one file and not the scan.

It is a fresh interpreter that talks over its standard streams. multiprocessing would need fork, or
would run the calling script a second time.
"""

import gc
import json
import os
import signal
import struct
import subprocess
import sys
import threading
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from importlib import import_module
from typing import IO

from symgraph.binary import codec
from symgraph.binary.job import Job
from symgraph.binary.limits import MAX_PARSE_SECONDS
from symgraph.binary.record import Defect, Unreadable

# -P keeps the working folder, which may be the one being scanned, off sys.path.
COMMAND = (sys.executable, "-P", "-m", "symgraph.binary.worker")
_VARIABLES = {
    # numpy's BLAS would otherwise start a thread for each core, to no purpose.
    "OPENBLAS_NUM_THREADS": "1",
    # glibc would give each file's tables back to the kernel, and fault the next one's in afresh.
    "MALLOC_MMAP_THRESHOLD_": str(32 << 20),
    "MALLOC_TRIM_THRESHOLD_": str(256 << 20),
}
_PIPE_BYTES = 1 << 20
_READY = b"symgraph is ready\n"
_LENGTH = struct.Struct("<Q")


class Worker:
    """Parses one file at a time, and replaces its process if that dies."""

    def __init__(
        self, command: tuple[str, ...] = COMMAND, timeout: float = MAX_PARSE_SECONDS
    ) -> None:
        self._command = command
        self._timeout = timeout
        self._lock = threading.Lock()
        self._process: subprocess.Popen[bytes] | None = None
        self._is_closed = False

    def parse(self, jobs: Iterable[Job]) -> Iterator[tuple[str, bytes]]:
        """The path of each job, with the encoded record of its file."""
        pending = deque(jobs)
        while pending:
            is_fresh, count = self._process is None, len(pending)
            if (process := self._running()) is None:
                return
            with suppress(EOFError, OSError, ValueError):  # it died, or was closed under us
                yield from self._ask(process, pending)
                return
            self._stop()
            # A file is blamed only if nothing came before it that could be the cause.
            if is_fresh and len(pending) == count:
                reason = f"made the parser crash, or run for over {self._timeout:g} seconds"
                yield pending.popleft().path, codec.encode(Unreadable(Defect.UNREAD, reason))

    def close(self) -> None:
        """End its process for good. Another thread may be in `parse`."""
        self._is_closed = True
        self._stop()

    def _ask(
        self, process: subprocess.Popen[bytes], pending: deque[Job]
    ) -> Iterator[tuple[str, bytes]]:
        assert process.stdin and process.stdout
        with _deadline(process, self._timeout):
            _send(process.stdin, json.dumps([*pending]).encode())
            while pending:
                payload = _receive(process.stdout)
                yield pending.popleft().path, payload

    def _running(self) -> subprocess.Popen[bytes] | None:
        """Raises OSError if no process gets as far as saying that it is ready."""
        with self._lock:
            if self._process or self._is_closed:
                return self._process
            pipe, quiet, variables = subprocess.PIPE, subprocess.DEVNULL, os.environ | _VARIABLES
            process = self._process = subprocess.Popen(
                self._command, _PIPE_BYTES, stdin=pipe, stdout=pipe, stderr=quiet, env=variables
            )
        assert process.stdout
        # A `sitecustomize` may print before the worker's own code runs.
        with suppress(ValueError), _deadline(process, MAX_PARSE_SECONDS):
            if any(line.endswith(_READY) for line in process.stdout):
                _widen(process.stdout)
                return process
        raise OSError("a worker process could not start. Run with `--jobs 0` to do without")

    def _stop(self) -> None:
        with self._lock:
            process, self._process = self._process, None
            if process is not None:
                with suppress(OSError), process:
                    process.kill()


@contextmanager
def _deadline(process: subprocess.Popen[bytes], seconds: float) -> Iterator[None]:
    timer = threading.Timer(seconds, process.kill)
    timer.start()
    try:
        yield
    finally:
        timer.cancel()


def _widen(pipe: IO[bytes]) -> None:
    """A busy scan empties the pipe only now and then, and the worker should not have to wait."""
    if sys.platform == "linux":
        import fcntl

        with suppress(OSError):  # Popen's `pipesize` would fail once the user's quota is used up
            fcntl.fcntl(pipe, fcntl.F_SETPIPE_SZ, _PIPE_BYTES)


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
    import_module("symgraph.binary.reader")
    gc.freeze()
    gc.enable()
    sys.stdout.flush()
    sys.stdout.buffer.write(_READY)
    sys.stdout.buffer.flush()
    with suppress(EOFError):
        while True:
            for job in json.loads(_receive(sys.stdin.buffer)):
                _send(sys.stdout.buffer, Job(*job).run())


if __name__ == "__main__":
    _serve()
