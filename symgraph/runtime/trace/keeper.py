"""The process that starts the command, and keeps its traces until all its processes have ended.

A loader that cannot open its trace file writes the trace to standard output. So the folder must
outlive symgraph if the command leaves a process behind, and so must the relay of standard error.
The keeper adopts such processes, and so knows when the last one ends.
"""

import ctypes
import errno
import os
import pickle
import resource
import select
import signal
import socket
import time
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any

from symgraph.environment.temporary import temporary_folder
from symgraph.runtime.trace.errors import ErrorRelay
from symgraph.runtime.trace.folder import TraceFolder
from symgraph.runtime.trace.recording import TRACE_NAME, Recording, Snapshot, variables_of

TRACED = "files,libs,scopes,reloc"
FIRST_FREE_DESCRIPTOR = 32

_PR_SET_CHILD_SUBREAPER = 36
_TRIM_SECONDS = 0.2
_FROM_KEYBOARD = (signal.SIGINT, signal.SIGQUIT)
_PYTHON_IGNORES = (signal.SIGPIPE, signal.SIGXFSZ)


def keep(command: Sequence[str], parent: socket.socket, mask: Iterable[int]) -> None:
    """Send `parent` a Recording, or the OSError of a command that did not start.

    The parent sends the number of each signal that it gets, and hangs up when it has read the
    traces. `mask` is the signals that the command is to start with blocked.
    """
    try:
        with temporary_folder() as folder:
            _remove_if_killed(str(folder))
            ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
            _Keeper(command, parent, mask, str(folder)).serve()
    except OSError as error:
        parent.sendall(pickle.dumps(error))


class _Keeper:
    def __init__(
        self, command: Sequence[str], parent: socket.socket, mask: Iterable[int], folder: str
    ) -> None:
        self._parent: socket.socket | None = parent
        self._traces, self._errors = TraceFolder(folder), ErrorRelay()
        self._wakeups, wake = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        signal.set_wakeup_fd(wake, warn_on_full_buffer=False)
        for number in (signal.SIGCHLD, signal.SIGWINCH):
            signal.signal(number, lambda *_: None)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, (signal.SIGCHLD, signal.SIGWINCH))
        # Not os.environ: Python may have added a locale to that.
        variables, inherited = variables_of("self"), _inherited_descriptors()
        self._start = Snapshot(0, "", "", os.readlink("/proc/self/cwd"), variables)
        tracing = {"LD_DEBUG": TRACED, "LD_DEBUG_OUTPUT": os.path.join(folder, TRACE_NAME)}
        self._pid: int | None = _spawn(
            command,
            variables | tracing,
            file_actions=self._descriptors(inherited),
            setsigmask=mask,
            setsigdef=_PYTHON_IGNORES,
        )
        # Whoever waits for the end of one of these must not wait for the keeper.
        for descriptor in (*(inherited - {2}), self._errors.sink):
            os.close(descriptor)

    def serve(self) -> None:
        has_children, next_trim = True, time.monotonic() + _TRIM_SECONDS
        while has_children or self._parent:
            events, errors = self._traces.events, self._errors
            sources = [self._wakeups, *[errors.source] * errors.is_open]
            sources += [self._parent.fileno()] if self._parent else []
            sources += [events] if self._pid and events >= 0 else []
            ready = select.select(sources, [], [], _TRIM_SECONDS)[0]
            if events in ready:
                self._traces.note_new_programs()
            if errors.source in ready:
                errors.pass_on()
            if self._parent and self._parent.fileno() in ready:
                self._hear(self._parent)
            if self._wakeups in ready:
                os.read(self._wakeups, 4096)
                errors.resize()
                has_children = self._reap()
            if time.monotonic() > next_trim:
                (self._traces.trim if self._parent else self._traces.empty)()
                next_trim = time.monotonic() + _TRIM_SECONDS
        self._errors.drain()

    def _descriptors(self, inherited: set[int]) -> list[tuple[Any, ...]]:
        """The loader opens its trace as the lowest free descriptor, and never looks at it again.

        After a script's `exec 3>file`, the trace would go into that file. So the low numbers are
        filled, with descriptors that refuse writes as closed ones do.
        """
        count = min(FIRST_FREE_DESCRIPTOR, resource.getrlimit(resource.RLIMIT_NOFILE)[0] // 4)
        relayed = [each for each in self._errors.streams if each in inherited]
        free = [each for each in range(count) if each not in inherited]
        return [
            *((os.POSIX_SPAWN_DUP2, self._errors.sink, each) for each in relayed),
            *((os.POSIX_SPAWN_OPEN, each, os.devnull, os.O_RDONLY, 0) for each in free),
        ]

    def _hear(self, parent: socket.socket) -> None:
        numbers = b""
        with suppress(ConnectionError):
            numbers = parent.recv(64)
        if not numbers:
            self._parent = None
            numbers = bytes([signal.SIGKILL])  # if the command still runs, symgraph was killed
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
        if self._pid and self._pid in ended:
            code, self._pid = ended[self._pid], None
            self._report(code, has_children)
        return has_children

    def _report(self, code: int, has_survivors: bool) -> None:
        traces = self._traces
        self._errors.drain()
        traces.trim()
        recording = Recording(
            folder=traces.path,
            status=code if code >= 0 else 128 - code,
            signal=-code if code < 0 else None,
            errors=bytes(self._errors.tail),
            snapshots=(self._start, *(each for some in traces.snapshots.values() for each in some)),
            cut=frozenset(traces.cut),
            dropped=traces.dropped,
            has_survivors=has_survivors,
        )
        if self._parent:
            with suppress(ConnectionError):
                self._parent.sendall(pickle.dumps(recording))
                self._parent.shutdown(socket.SHUT_WR)


def _spawn(command: Sequence[str], variables: dict[str, str], **setup: Any) -> int:
    try:
        return os.posix_spawnp(command[0], list(command), variables, **setup)
    except OSError as error:
        if error.errno != errno.ENOEXEC:
            raise
    # A script with no #! line, or a program for another machine. The shell tells which.
    return os.posix_spawn("/bin/sh", ["sh", "-c", 'exec "$@"', "sh", *command], variables, **setup)


def _inherited_descriptors() -> set[int]:
    found = set()
    for descriptor in map(int, os.listdir("/proc/self/fd")):
        with suppress(OSError):  # the listing's own is closed by now
            found |= {descriptor} if os.get_inheritable(descriptor) else set()
    return found


def _remove_if_killed(folder: str) -> None:
    """SIGKILL to the process group takes the keeper too. So a shell outside it waits for that."""
    listening, _held_until_we_end = os.pipe()
    unused = [(os.POSIX_SPAWN_CLOSE, each) for each in _inherited_descriptors()]
    actions = [*unused, (os.POSIX_SPAWN_DUP2, listening, 3)]
    # In the background, so that it is no child of the keeper.
    words = ["sh", "-c", '(read _ <&3; [ ! -d "$1" ] || rm -rf "$1") &', "sh", folder]
    shell = os.posix_spawn("/bin/sh", words, {}, file_actions=actions, setsid=True)
    os.waitpid(shell, 0)
    os.close(listening)
