"""Symbol names as programmers wrote them.

A mangled name may refer back to its own parts, and each such reference can double the result. So
340 characters can stand for many gigabytes, and the demangler has no limit of its own. A name with
enough references to be dangerous is demangled in another process, which has limits.
"""

import atexit
import re
import threading
from functools import cache

from symgraph.binary import demangle_worker
from symgraph.binary.demangle_worker import demangle_unguarded
from symgraph.binary.worker import CrashError, Task, Worker

MAX_NAME_LENGTH = 8192
MAX_FAILURES = 10
"""Each costs a new process. After so many, names that may be dangerous stay mangled."""

_SAFE_LENGTH = 1024  # a longer name may nest deeply enough to overflow a small stack
_SAFE_GROWN_LENGTH = 1 << 20
# These also match inside identifiers, which only makes the check more careful.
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
    """Demangles in a worker, and remembers the names that ended it."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._worker = Worker[str, str | None](Task(demangle_worker.__name__, "serve"))
        self._failed: set[str] = set()
        atexit.register(self._worker.close)

    def demangle(self, name: str) -> str | None:
        with self._lock:
            if name in self._failed or len(self._failed) >= MAX_FAILURES:
                return None
            try:
                (text,) = self._worker.run([name])
            except (CrashError, OSError):
                self._failed.add(name)
                return None
            return text


_guard = cache(_GuardedDemangler)
