"""Symbol names as programmers wrote them.

A mangled name may refer back to its own parts, and each such reference can double the result. So
340 characters can stand for many gigabytes, and the demangler has no limit of its own. A name with
enough references to be dangerous is demangled in another process, which has limits.
"""

import atexit
import json
import re
import subprocess
import sys
import threading
from contextlib import suppress
from functools import cache

from symgraph.binary import demangle_worker
from symgraph.binary.demangle_worker import READY, demangle_unguarded

MAX_NAME_LENGTH = 8192
MAX_FAILURES = 10
"""Each costs a new process. After so many, names that may be dangerous stay mangled."""

_SAFE_LENGTH = 1024  # a longer name may nest deeply enough to overflow a small stack
_SAFE_GROWN_LENGTH = 1 << 20
# These also match inside identifiers, which only errs on the safe side.
_ITANIUM_REFERENCE = re.compile(r"[ST](?=[0-9A-Z]*_)")
_ITANIUM_PARAMETER = re.compile(r"T(?:L\d+_)?\d*_")
_ITANIUM_PACK_OR_CONVERSION = re.compile(r"Dp|sp|sZ|f[lrLR]|cv")
_MSVC_REFERENCE = re.compile(r"[0-9?]")


def demangle(name: str) -> str:
    """The C++ or Rust spelling of `name`, or `name` itself if it has none or is past a limit."""
    if len(name) > MAX_NAME_LENGTH or not name.startswith(("_Z", "__Z", "_R", "?")):
        return name
    # Mach-O puts one more underscore before every name.
    mangled = name[1:] if name.startswith("__Z") else name
    text = demangle_unguarded(mangled) if _is_safe(mangled) else _guard().demangle(mangled)
    return text or name


def _is_safe(name: str) -> bool:
    """Whether the result is sure to be small."""
    if len(name) > _SAFE_LENGTH or name.startswith("_R"):  # Rust's references can form loops
        return False
    if name.startswith("?"):
        references = _MSVC_REFERENCE.findall(name)
    elif _ITANIUM_PARAMETER.search(name) and _ITANIUM_PACK_OR_CONVERSION.search(name):
        return False  # there, one reference can do more than double the result
    else:
        references = _ITANIUM_REFERENCE.findall(name)
    return len(name) << len(references) <= _SAFE_GROWN_LENGTH


class _GuardedDemangler:
    """Talks to one process, which starts when it is first needed and again if a name kills it."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._process: subprocess.Popen[bytes] | None = None
        self._failed: set[str] = set()
        atexit.register(self._stop)

    def demangle(self, name: str) -> str | None:
        with self._lock:
            if name in self._failed or len(self._failed) >= MAX_FAILURES:
                return None
            try:
                return self._ask(name)
            except (OSError, ValueError):
                self._failed.add(name)
                self._stop()
                return None
            except BaseException:  # after Ctrl-C, its next answer might be for this name
                self._stop()
                raise

    def _ask(self, name: str) -> str | None:
        process = self._process or self._start()
        assert process.stdin and process.stdout
        process.stdin.write(json.dumps(name).encode() + b"\n")
        process.stdin.flush()
        text: str | None = json.loads(process.stdout.readline())
        return text

    def _start(self) -> subprocess.Popen[bytes]:
        command, pipe = (sys.executable, "-P", demangle_worker.__file__), subprocess.PIPE
        process = subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL)
        self._process = process
        # A `sitecustomize` may print before the worker's own code runs.
        if not any(line.rstrip().endswith(READY.encode()) for line in process.stdout or ()):
            raise OSError("the demangler's process could not start")
        return process

    def _stop(self) -> None:
        process, self._process = self._process, None
        if process:
            with suppress(OSError), process:
                process.kill()


_guard = cache(_GuardedDemangler)
