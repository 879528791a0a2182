"""A parser in a process of its own, so that a crash or a hang costs one file and not the scan.

It is a fresh interpreter that talks over its standard streams. multiprocessing would need fork, or
would run the calling script a second time.
"""

import os
import signal
import struct
import subprocess
import sys
import threading
from contextlib import suppress
from typing import IO

from symgraph.binary import codec
from symgraph.binary.limits import MAX_PARSE_SECONDS
from symgraph.binary.record import Defect, Unreadable

# -P keeps the working folder, which may be the one being scanned, off sys.path.
COMMAND = (sys.executable, "-P", "-m", "symgraph.binary.worker")
_LENGTH = struct.Struct("<Q")


class Worker:
    """Parses one file at a time, and replaces its process if that dies."""

    def __init__(
        self, command: tuple[str, ...] = COMMAND, timeout: float = MAX_PARSE_SECONDS
    ) -> None:
        self._command = command
        self._timeout = timeout
        self._process: subprocess.Popen[bytes] | None = None

    def parse(self, path: str) -> bytes:
        """The encoded record of the file at `path`."""
        process = self.start()
        assert process.stdin and process.stdout
        deadline = threading.Timer(self._timeout, process.kill)
        deadline.start()
        try:
            _send(process.stdin, os.fsencode(path))
            return _receive(process.stdout)
        except (EOFError, OSError):
            self.stop()
            reason = f"made the parser crash, or run for over {self._timeout:g} seconds"
            return codec.encode(Unreadable(Defect.UNREAD, reason))
        finally:
            deadline.cancel()

    def stop(self) -> None:
        process, self._process = self._process, None
        if process is not None:
            with suppress(OSError), process:
                process.kill()

    def start(self) -> subprocess.Popen[bytes]:
        """Its process, which takes a while to be ready the first time."""
        if self._process is None:
            pipe, quiet = subprocess.PIPE, subprocess.DEVNULL
            # numpy's BLAS would otherwise start a thread for each core, to no purpose.
            variables = os.environ | {"OPENBLAS_NUM_THREADS": "1"}
            self._process = subprocess.Popen(
                self._command, stdin=pipe, stdout=pipe, stderr=quiet, env=variables
            )
        return self._process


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
    from symgraph.binary.reader import read

    with suppress(EOFError):
        while True:
            path = os.fsdecode(_receive(sys.stdin.buffer))
            _send(sys.stdout.buffer, codec.encode(read(path)))


if __name__ == "__main__":
    _serve()
