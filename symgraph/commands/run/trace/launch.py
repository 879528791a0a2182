"""Runs a command under the loader's tracing. It imports little, as the command waits for it."""

import os
import pickle
import signal
import socket
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

from symgraph.commands.run.trace.keeper import keep
from symgraph.commands.run.trace.recording import Recording, Unattended
from symgraph.model.errors import SymgraphError

_PASSED_ON = (
    signal.SIGINT,
    signal.SIGQUIT,
    signal.SIGTERM,
    signal.SIGHUP,
    signal.SIGUSR1,
    signal.SIGUSR2,
    signal.SIGALRM,
)


def record(command: Sequence[str], unattended: Unattended | None = None) -> Recording:
    """Run `command` to its end. Raises OSError if it cannot be started."""
    ours, theirs = socket.socketpair()
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, _PASSED_ON)
    if (keeper := os.fork()) == 0:
        try:
            ours.close()
            keep(command, theirs, mask, unattended)
        except BaseException as error:
            sys.excepthook(type(error), error, error.__traceback__)
        finally:
            os._exit(0)
    theirs.close()
    answer = None
    try:
        with _signals_passed_on(ours), ours.makefile("rb") as stream:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)
            with suppress(EOFError, ConnectionError):
                answer = pickle.load(stream)
        if not isinstance(answer, Recording):
            raise answer or SymgraphError("the process that watched the command was killed")
        return answer
    finally:
        ours.close()
        if not (isinstance(answer, Recording) and answer.has_survivors):
            with suppress(ChildProcessError):
                os.waitpid(keeper, 0)


@contextmanager
def _signals_passed_on(keeper: socket.socket) -> Iterator[None]:
    def pass_on(number: int, _: object) -> None:
        with suppress(ConnectionError):
            keeper.send(bytes([number]))

    before = {number: signal.signal(number, pass_on) for number in _PASSED_ON}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
