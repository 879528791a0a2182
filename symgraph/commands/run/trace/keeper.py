"""The process that starts the command, and serves its processes until all have ended.

A loader that gets no answer writes its trace to standard output. So the tracer must outlive
symgraph if the command leaves a process behind, and so must the relay of standard error. The
keeper adopts such processes, and so knows when the last one ends. If the keeper is killed, a
deputy takes over.
"""

import ctypes
import os
import pickle
import select
import signal
import socket
import sys
import threading
from collections.abc import Iterable, Sequence
from contextlib import suppress

from symgraph.commands.run.trace.deputy import Deputy
from symgraph.commands.run.trace.errors import ErrorRelay
from symgraph.commands.run.trace.guard import Guard, end_all
from symgraph.commands.run.trace.recording import Recording, Unattended
from symgraph.commands.run.trace.start import start
from symgraph.commands.run.trace.tracer import Tracer

_PR_SET_CHILD_SUBREAPER = 36
_FROM_KEYBOARD = (signal.SIGINT, signal.SIGQUIT)


def keep(
    command: Sequence[str],
    parent: socket.socket,
    mask: Iterable[int],
    unattended: Unattended | None,
) -> None:
    """Send `parent` a Recording, or the OSError of a command that did not start.

    The parent sends the number of each signal that it gets. `mask` is the signals that the command
    is to start with blocked.
    """
    try:
        keeper = _Keeper(command, parent, mask, unattended)
    except OSError as error:
        parent.sendall(pickle.dumps(error))
    else:
        keeper.serve()


class _Keeper:
    def __init__(
        self,
        command: Sequence[str],
        parent: socket.socket,
        mask: Iterable[int],
        unattended: Unattended | None,
    ) -> None:
        self._parent: socket.socket | None = parent
        self._guard = Guard(unattended) if unattended else None
        self._errors = errors = ErrorRelay(with_output=unattended is not None)
        self._wakeups, wake = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        signal.set_wakeup_fd(wake, warn_on_full_buffer=False)
        for number in (signal.SIGCHLD, signal.SIGWINCH):
            signal.signal(number, lambda *_: None)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, (signal.SIGCHLD, signal.SIGWINCH))
        inherited = _inherited_descriptors()
        relayed = [(os.POSIX_SPAWN_DUP2, errors.sink, n) for n in errors.streams if n in inherited]
        pid, self._tracer, self._untraced = start(
            command, unattended, file_actions=relayed, setsigmask=mask
        )
        self._pid: int | None = pid
        # Close our copies, so that a reader that waits for end of file does not wait for us.
        for descriptor in (*(inherited - {2}), errors.sink):
            os.close(descriptor)
        self._deputy = Deputy(self._tracer, errors, parent) if self._tracer else None
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)

    def serve(self) -> None:
        has_children, errors = True, self._errors
        if self._tracer:  # in a thread, so that a slow reader of standard error holds up no load
            threading.Thread(target=_trace, args=[self._tracer], daemon=True).start()
        while has_children:
            sources = [self._wakeups, *errors.to_read()]
            sources += [self._parent.fileno()] if self._parent else []
            seconds = self._guard.enforce(self._pid) if self._guard else None
            ready = select.select(sources, [], [], seconds)[0]
            if errors.source in ready:
                errors.pass_on()
            if self._parent and self._parent.fileno() in ready:
                self._forward_signals(self._parent)
            if self._wakeups in ready:
                os.read(self._wakeups, 4096)
                errors.resize()
                has_children = self._reap()
            if self._deputy and not errors.is_open:
                self._deputy.close_errors()
        errors.drain()
        if self._deputy:
            self._deputy.dismiss()

    def _forward_signals(self, parent: socket.socket) -> None:
        numbers = b""
        with suppress(ConnectionError):
            numbers = parent.recv(64)
        if not numbers:
            self._parent = None
            numbers = bytes([signal.SIGKILL])  # if the command still runs, symgraph was killed
        if self._guard:
            numbers = bytes([signal.SIGKILL])
        for number in numbers:
            # If the keeper got it too, it went to the process group, which the command is in.
            is_delivered = number in _FROM_KEYBOARD and signal.sigtimedwait([number], 0)
            if self._pid and not is_delivered:
                with suppress(PermissionError):
                    os.kill(self._pid, number)

    def _reap(self) -> bool:
        """Collect the processes that have ended, and tell whether any is left."""
        ended, has_children = {}, False
        with suppress(ChildProcessError):
            while (child := os.waitpid(-1, os.WNOHANG))[0]:
                ended[child[0]] = os.waitstatus_to_exitcode(child[1])
            has_children = True
        if (pid := self._pid) and pid in ended:
            self._pid = None
            if self._guard:
                end_all(pid)
                has_children = False
            self._report(pid, ended[pid], has_children)
        return has_children

    def _report(self, pid: int, code: int, has_survivors: bool) -> None:
        self._errors.drain()
        if self._guard and self._guard.passed_limit:
            code = -signal.SIGABRT  # even if it handled that, and ended with status 0
        recording = Recording(
            pid=pid,
            status=code if code >= 0 else 128 - code,
            signal=-code if code < 0 else None,
            errors=bytes(self._errors.tail),
            has_survivors=has_survivors,
            time_limit=self._guard.passed_limit if self._guard else None,
            untraced=self._untraced,
        )
        if self._tracer:
            self._tracer.is_keeping = False
            recording = self._tracer.moved_into(recording)
        if self._parent:
            with suppress(ConnectionError):
                self._parent.sendall(pickle.dumps(recording))
                self._parent.shutdown(socket.SHUT_WR)


def _trace(tracer: Tracer) -> None:
    try:
        while tracer.serve():
            pass
    except Exception as error:  # the command would wait for ever, so leave it to the deputy
        sys.excepthook(type(error), error, error.__traceback__)
        os._exit(1)


def _inherited_descriptors() -> set[int]:
    found = set()
    for descriptor in map(int, os.listdir("/proc/self/fd")):
        with suppress(OSError):  # the listing's own is closed by now
            found |= {descriptor} if os.get_inheritable(descriptor) else set()
    return found
