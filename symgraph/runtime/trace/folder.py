"""The folder of traces while a command runs: who writes to it, and how large it may grow."""

import ctypes
import os
import struct
from contextlib import suppress
from itertools import islice

from symgraph.runtime.trace.recording import TRACE_NAME, Snapshot, pid_of, take_snapshot

MOST_BYTES_EACH = 32 << 20
MOST_BYTES = 256 << 20
MOST_TRACES = 4096

_MOST_PARENTS = 64
_IN_OPEN = 0x20
_EVENT = struct.Struct("12xI")


class TraceFolder:
    def __init__(self, path: str) -> None:
        self.path = path
        self.snapshots: dict[int, list[Snapshot]] = {}
        self.cut: set[int] = set()
        self.dropped = 0
        self._pids: dict[int, None] = {}
        libc = ctypes.CDLL(None)
        self.events: int = libc.inotify_init1(os.O_CLOEXEC | os.O_NONBLOCK)
        """Readable when a loader has opened its trace. Negative if the user has too many."""
        libc.inotify_add_watch(self.events, os.fsencode(path), _IN_OPEN)

    def note_new_programs(self) -> None:
        events = os.read(self.events, 1 << 16)
        while events:
            end = _EVENT.size + _EVENT.unpack_from(events)[0]
            if pid := pid_of(os.fsdecode(events[_EVENT.size : end].rstrip(b"\0"))):
                self._note(pid)
            events = events[end:]

    def trim(self) -> None:
        """Cut the longest traces, then delete the oldest, those of ended processes first."""
        for pid in filter(None, map(pid_of, os.listdir(self.path))):
            if pid not in self._pids:
                self._note(pid)
        sizes = {pid: self._cut_to(pid, MOST_BYTES_EACH) for pid in self._pids}
        total = sum(sizes.values())
        if total <= MOST_BYTES and len(sizes) <= MOST_TRACES:
            return
        for pid in sorted(sizes, key=_is_running):
            is_too_many = len(self._pids) > MOST_TRACES and not _is_running(pid)
            if total > MOST_BYTES or is_too_many:
                total -= sizes[pid]
                self._drop(pid)

    def empty(self) -> None:
        """For processes that go on after the traces were read."""
        for pid in filter(None, map(pid_of, os.listdir(self.path))):
            self._drop(pid)

    def _note(self, pid: int) -> None:
        """If the process has ended already, take the latest that runs. It may be its parent."""
        self._pids[pid] = None
        latest = (pid, *islice(reversed(self._pids), _MOST_PARENTS))
        if snapshot := next(filter(None, map(take_snapshot, latest)), None):
            own = snapshot if snapshot.pid == pid else snapshot._replace(pid=pid, name="")
            self.snapshots.setdefault(pid, []).append(own)

    def _cut_to(self, pid: int, limit: int) -> int:
        with suppress(FileNotFoundError):
            if (size := os.path.getsize(self._file(pid))) <= limit:
                return size
            os.truncate(self._file(pid), limit)
            self.cut.add(pid)
            return limit
        return 0

    def _drop(self, pid: int) -> None:
        self._cut_to(pid, 0)
        if not _is_running(pid):  # or else it would fill a file that has no name
            with suppress(FileNotFoundError):
                os.remove(self._file(pid))
            self._pids.pop(pid, None)
            self.snapshots.pop(pid, None)
            self.cut.discard(pid)
            self.dropped += 1

    def _file(self, pid: int) -> str:
        return os.path.join(self.path, f"{TRACE_NAME}.{pid}")


def _is_running(pid: int) -> bool:
    return os.path.exists(f"/proc/{pid}")
