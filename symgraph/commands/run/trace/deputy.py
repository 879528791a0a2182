"""A backup process that takes over the tracing if the keeper is killed.

SIGKILL to a process group kills the keeper, but not a daemon that the command has started. So the
deputy waits outside that group.
"""

import os
import select
import socket
from contextlib import suppress

from symgraph.commands.run.trace.errors import ErrorRelay
from symgraph.commands.run.trace.tracer import Tracer

_CLOSE_ERRORS, _LEAVE = b"c", b"l"


class Deputy:
    def __init__(self, tracer: Tracer, errors: ErrorRelay, unused: socket.socket) -> None:
        orders, self._orders = os.pipe()
        self._has_errors = True
        if (child := os.fork()) == 0:
            try:
                os.close(self._orders)
                unused.close()
                os.setsid()
                if os.fork() == 0:  # again, so that it is no child of the keeper
                    _stand_by(orders, tracer, errors)
            finally:
                os._exit(0)
        os.close(orders)
        os.waitpid(child, 0)

    def close_errors(self) -> None:
        if self._has_errors:
            self._has_errors = False
            self._send(_CLOSE_ERRORS)

    def dismiss(self) -> None:
        self._send(_LEAVE)

    def _send(self, order: bytes) -> None:
        with suppress(BrokenPipeError):
            os.write(self._orders, order)


def _stand_by(orders: int, tracer: Tracer, errors: ErrorRelay) -> None:
    while order := os.read(orders, 1):
        if order == _LEAVE:
            return
        errors.close()
    tracer.is_keeping = False
    tracer.answer(tracer.listener.last_received())
    while tracer.serve(0):
        ready = select.select([tracer.listener.descriptor, *errors.to_read()], [], [])[0]
        if errors.source in ready:
            errors.pass_on()
    errors.drain()
