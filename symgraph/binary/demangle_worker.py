"""Demangles a JSON string on each line of its input, and dies if one takes too much.

It runs as a script and imports nothing of symgraph, so that it starts quickly.
"""

import faulthandler
import json
import sys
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


READY = "symgraph is ready"
MAX_RESULT_LENGTH = 1 << 20
MAX_SECONDS = 2
MAX_MEMORY_BYTES = 256 << 20


def demangle_unguarded(name: str) -> str | None:
    try:
        text = demangle(name)
    except ValueError:
        return None
    return text if text and len(text) <= MAX_RESULT_LENGTH else None


def _serve() -> None:
    if sys.platform != "win32":
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        with suppress(ValueError, OSError):  # a lower limit is in force, or macOS refuses
            resource.setrlimit(resource.RLIMIT_AS, (MAX_MEMORY_BYTES, MAX_MEMORY_BYTES))
    print(READY, flush=True)
    for line in sys.stdin:
        # Unlike a Python timer, this one fires while native code runs, and on every system.
        faulthandler.dump_traceback_later(MAX_SECONDS, exit=True)
        text = demangle_unguarded(json.loads(line))
        faulthandler.cancel_dump_traceback_later()
        print(json.dumps(text), flush=True)


if __name__ == "__main__":
    _serve()
