"""Starts the processes of workers. It imports nothing slow, so that one can start very early."""

import os
import subprocess
import sys
from contextlib import suppress

from symgraph.binary.cache import Cache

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

_spares: list[subprocess.Popen[bytes]] = []
"""Started early, and not yet taken over by a `Worker`."""


def start_early_if_new(subject: str, cache: Cache) -> None:
    """What was never scanned will need a worker, which can import LIEF while we import the rest."""
    if cache.get(key := f"scanned:{subject}") is None:
        cache.put(key, b"")
        with suppress(OSError):  # the worker that is really wanted will say why
            _spares.append(launch(COMMAND))


def end_spares() -> None:
    while _spares:
        with _spares.pop() as process:
            process.kill()


def launch(command: tuple[str, ...]) -> subprocess.Popen[bytes]:
    """The process that was started early, if there is one, or else a new one."""
    with suppress(IndexError):
        if command == COMMAND:
            return _spares.pop()
    pipe, quiet, variables = subprocess.PIPE, subprocess.DEVNULL, os.environ | _VARIABLES
    process = subprocess.Popen(
        command, _PIPE_BYTES, stdin=pipe, stdout=pipe, stderr=quiet, env=variables
    )
    # A busy scan empties the pipe only now and then, and the worker should not have to wait.
    if sys.platform == "linux" and process.stdout:
        import fcntl

        with suppress(OSError):  # Popen's `pipesize` would fail once the user's quota is used up
            fcntl.fcntl(process.stdout, fcntl.F_SETPIPE_SZ, _PIPE_BYTES)
    return process
