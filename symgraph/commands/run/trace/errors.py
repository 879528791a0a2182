"""Passes a command's standard error on, and keeps the end of it."""

import fcntl
import os
import select
import stat
import termios
import tty
from contextlib import suppress

MOST_BYTES = 1 << 20
_STDOUT, _STDERR = 1, 2
_CHUNK_BYTES = 1 << 16


class ErrorRelay:
    """The command gets a terminal of its own if standard error is one, and else a pipe.

    A file stays the command's own, since it may sync it or seek in it. It is read afterwards.
    """

    def __init__(self, with_output: bool) -> None:
        """`with_output` keeps standard output too."""
        self.tail = bytearray()
        self.is_open = True
        self.source, self.sink = os.openpty() if os.isatty(_STDERR) else os.pipe()
        os.set_blocking(self.source, False)
        if os.isatty(_STDERR):
            modes = termios.tcgetattr(_STDERR)
            modes[tty.OFLAG] &= ~termios.OPOST  # the real terminal does that
            termios.tcsetattr(self.sink, termios.TCSANOW, modes)
            self.resize()
        # After `2>&1`, only one pipe for both keeps their order.
        is_shared = os.path.sameopenfile(_STDOUT, _STDERR)
        is_device = stat.S_ISCHR(os.fstat(_STDERR).st_mode)
        has_both = with_output or (is_shared and not is_device)
        self.streams = [_STDOUT, _STDERR] if has_both else [_STDERR]
        self._file, self._start = None, os.fstat(_STDERR).st_size
        if stat.S_ISREG(os.fstat(_STDERR).st_mode):
            with suppress(OSError):
                self._file, self.streams = os.open(f"/proc/self/fd/{_STDERR}", os.O_RDONLY), []

    def resize(self) -> None:
        with suppress(OSError):
            size = fcntl.ioctl(_STDERR, termios.TIOCGWINSZ, bytes(8))
            fcntl.ioctl(self.source, termios.TIOCSWINSZ, size)

    def to_read(self) -> list[int]:
        return [self.source] if self.is_open else []

    def pass_on(self) -> bool:
        """Copy one chunk, if there is any."""
        try:
            chunk = os.read(self.source, _CHUNK_BYTES)
            self.tail += chunk
            del self.tail[:-MOST_BYTES]
            _write_all(chunk)
        except BlockingIOError:
            return False
        except OSError:  # a terminal's end of file, or our reader is gone and the command must know
            chunk = b""
        if not chunk:
            self.close()
        return self.is_open

    def close(self) -> None:
        """Close both ends, so that neither the command nor our own reader waits for us."""
        self.is_open = False
        os.close(self.source)
        os.dup2(os.open(os.devnull, os.O_WRONLY), _STDERR)

    def drain(self) -> None:
        """Read what is left in the pipe, up to a limit: a surviving process may write for ever."""
        if self._file is not None:
            start = max(self._start, os.fstat(self._file).st_size - MOST_BYTES)
            self.tail[:] = os.pread(self._file, MOST_BYTES, start)
        for _ in range(64):
            if not (self.is_open and self.pass_on()):
                break


def _write_all(data: bytes) -> None:
    while data:
        try:
            data = data[os.write(_STDERR, data) :]
        except BlockingIOError:
            select.select([], [_STDERR], [])
