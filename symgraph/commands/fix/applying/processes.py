"""Starts installers and imports so that each can be ended with all that it started."""

import os
import signal
import subprocess
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import Any

_SIGNALS = [getattr(signal, n) for n in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, n)]
_DYING_SECONDS = 2


def start(
    command: Sequence[str], variables: Mapping[str, str], lock: int, **options: Any
) -> subprocess.Popen[bytes]:
    return subprocess.Popen(
        command,
        env={**variables, "PYTHONDONTWRITEBYTECODE": "1"},
        stdin=subprocess.DEVNULL,
        start_new_session=True,
        pass_fds=() if sys.platform == "win32" else (lock,),
        **options,
    )


def end(process: subprocess.Popen[bytes]) -> None:
    """Kill the process and its children, so that none writes while files are restored."""
    with signals_held():
        if sys.platform == "win32":
            subprocess.run(["taskkill", "/F", "/T", "/PID", str(process.pid)], capture_output=True)
        else:
            deadline = time.monotonic() + _DYING_SECONDS
            with suppress(ProcessLookupError, PermissionError):
                while time.monotonic() < deadline:
                    os.killpg(process.pid, signal.SIGKILL)
                    process.wait()
                    time.sleep(0.005)
        process.wait()


@contextmanager
def signals_held() -> Iterator[None]:
    """Delay Ctrl-C and similar signals until the block ends."""
    received: list[int] = []
    handlers = {n: signal.signal(n, lambda number, _: received.append(number)) for n in _SIGNALS}
    try:
        yield
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
        for number in received[:1]:
            signal.raise_signal(number)
