"""The demangler itself. In a worker, it ends the process if a name takes too much time or memory.

It imports nothing of symgraph, so that the worker starts quickly.
"""

import faulthandler
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress

try:
    from pycxxfilt import demangle
except ImportError:  # it has no build for old Linux hosts
    import cxxfilt  # type: ignore[import-not-found]

    # By name, as cxxfilt's own search needs ldconfig or a compiler.
    _RUNTIME = cxxfilt.Demangler("libc.so.6", "libstdc++.so.6")

    def demangle(name: str) -> str | None:  # type: ignore[misc]
        """The C++ runtime does not know MSVC's or Rust's names."""
        with suppress(cxxfilt.Error):
            return str(_RUNTIME.demangle(name))
        return None


MAX_RESULT_LENGTH = 1 << 20
MAX_SECONDS = 2
MAX_MEMORY_BYTES = 256 << 20


def demangle_unguarded(name: str) -> str | None:
    try:
        text = demangle(name)
    except ValueError:
        return None
    return text if text and len(text) <= MAX_RESULT_LENGTH else None


def serve(names: Iterator[str], reply: Callable[[str | None], None]) -> None:
    """Runs in a worker."""
    if sys.platform != "win32":
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        with suppress(ValueError, OSError):  # a lower limit is in force, or macOS refuses
            resource.setrlimit(resource.RLIMIT_AS, (MAX_MEMORY_BYTES, MAX_MEMORY_BYTES))
    for name in names:
        # This timer fires while native code runs, and even if symgraph itself was killed.
        faulthandler.dump_traceback_later(MAX_SECONDS, exit=True)
        text = demangle_unguarded(name)
        faulthandler.cancel_dump_traceback_later()
        reply(text)
