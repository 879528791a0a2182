"""Audits archives in worker processes, one archive at a time in each.

Each is a fresh interpreter, as multiprocessing would run the calling script a second time.
"""

import os
import pickle
import signal
import subprocess
import sys
import threading
from collections.abc import Generator, Sequence
from contextlib import suppress
from dataclasses import replace
from queue import SimpleQueue

from symgraph.commands.audit.archive import refused
from symgraph.commands.audit.batch.job import AuditJob
from symgraph.model.audit import AuditReport
from symgraph.model.errors import SymgraphError
from symgraph.simulate.opening import open_store

CRASHED = "made its worker crash, or run out of memory"
_SECONDS_TO_END = 30
# The worker answers on a copy of standard output, so that nothing printed can get into an answer.
_START = "import os; out = os.dup(1); os.dup2(2, 1); import {0}; {0}.serve(out)"
_COMMAND = (sys.executable, "-P", "-c", _START.format(__name__))


def in_workers(
    paths: Sequence[str], job: AuditJob, count: int
) -> Generator[tuple[str, AuditReport], None, None]:
    """In any order. Close it to end the workers."""
    pool = _Pool(paths, replace(job, options=replace(job.options, jobs=1)))
    for _ in range(count):
        threading.Thread(target=pool.drive, daemon=True).start()
    try:
        for _ in paths:
            path, answer = pool.answers.get()
            if isinstance(answer, Exception):
                raise answer
            yield path, answer
    finally:
        pool.close()


class _Pool:
    def __init__(self, paths: Sequence[str], job: AuditJob) -> None:
        self.answers: SimpleQueue[tuple[str, AuditReport | Exception]] = SimpleQueue()
        self._pending, self._job = list(reversed(paths)), job
        self._processes: list[subprocess.Popen[bytes]] = []
        self._lock = threading.Lock()

    def drive(self) -> None:
        process = None
        while True:
            try:
                with self._lock:
                    if not self._pending:
                        return
                    path, process = self._pending.pop(), process or self._start()
                _send(process, path)
                assert process.stdout
                self.answers.put((path, pickle.load(process.stdout)))
            except (EOFError, BrokenPipeError, pickle.UnpicklingError):
                process = None
                self.answers.put((path, refused(path, CRASHED)))
            except Exception as error:  # or the audit would wait for ever
                self.answers.put(("", error))
                return

    def close(self) -> None:
        with self._lock:
            self._pending.clear()
        for process in self._processes:
            process.terminate()
            # A worker can miss the signal. It then ends when it finds no more work.
            with suppress(OSError):
                assert process.stdin
                process.stdin.close()
        for process in self._processes:
            with suppress(OSError), process:
                try:
                    process.wait(_SECONDS_TO_END)
                except subprocess.TimeoutExpired:
                    process.kill()

    def _start(self) -> subprocess.Popen[bytes]:
        pipe, variables = subprocess.PIPE, os.environ | {"OPENBLAS_NUM_THREADS": "1"}
        # In a session of its own, so that Ctrl-C reaches it once, through `close`.
        process = subprocess.Popen(
            _COMMAND, stdin=pipe, stdout=pipe, env=variables, start_new_session=True
        )
        self._processes.append(process)
        with suppress(BrokenPipeError):  # the next message meets it too
            _send(process, self._job)
        return process


def _send(process: subprocess.Popen[bytes], message: object) -> None:
    assert process.stdin
    pickle.dump(message, process.stdin)
    process.stdin.flush()


def serve(descriptor: int) -> None:
    def answer(message: object) -> None:
        pickle.dump(message, answers)
        answers.flush()

    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that temporary folders go
    with suppress(EOFError, BrokenPipeError, KeyboardInterrupt), open(descriptor, "wb") as answers:
        job: AuditJob = pickle.load(sys.stdin.buffer)
        try:
            with open_store(job.parsing) as store, job.open(store) as audit:
                while True:
                    answer(audit(pickle.load(sys.stdin.buffer)))
        except SymgraphError as error:
            answer(SymgraphError(str(error)))
            sys.stdin.buffer.read()
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
