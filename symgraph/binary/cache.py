"""A disposable store for what was read from files, in the user's cache folder.

An entry is plain bytes behind a checksum, and appears by an atomic rename. So runs may share the
folder, and a cache that is corrupt, full or read-only costs only time.
"""

import os
import tempfile
import time
from contextlib import suppress
from functools import cache
from importlib.util import find_spec
from pathlib import Path

import platformdirs
import xxhash

MAX_BYTES = 2 << 30
# Within one tick of a coarse file system clock, a file can change and keep its timestamps.
_SETTLING_SECONDS = 2
_CHECKSUM_BYTES = 8


def users_cache(is_wanted: bool) -> "Cache":
    """In the folder that SYMGRAPH_CACHE_DIR names, or the platform's usual one."""
    folder = os.environ.get("SYMGRAPH_CACHE_DIR") or platformdirs.user_cache_dir("symgraph")
    return Cache(Path(folder) if is_wanted else None)


def fingerprint(status: os.stat_result) -> str | None:
    """A key that changes whenever the file does, or None if it changed only just now.

    The change time is part of it because no program can set that back.
    """
    if abs(time.time() - status.st_ctime) < _SETTLING_SECONDS:
        return None
    return f"{status.st_ino}:{status.st_size}:{status.st_mtime_ns}:{status.st_ctime_ns}"


@cache
def code_stamp(module: str) -> str:
    """A hash of the code in the folder of `module`, so that new code ignores old entries."""
    sources = sorted(f for f in Path(module).parent.rglob("*") if f.suffix in (".py", ".toml"))
    return xxhash.xxh3_64_hexdigest(b"".join(source.read_bytes() for source in sources))


def install_stamp(library: str) -> int | None:
    """A key that changes when a library is installed anew. Asking for its version is slower."""
    spec = find_spec(library)
    return os.stat(spec.origin).st_mtime_ns if spec and spec.origin else None


class Cache:
    """Bytes by key. With no folder it holds nothing."""

    def __init__(self, folder: Path | None, max_bytes: int = MAX_BYTES) -> None:
        self.folder = folder
        self._max_bytes = max_bytes
        self._has_written = False

    def get(self, key: str) -> bytes | None:
        """What was stored under `key`, if it is still there and undamaged."""
        if self.folder is None:
            return None
        try:
            with open(os.path.join(self.folder, _entry_name(key)), "rb", buffering=0) as entry:
                checksum, payload = entry.read(_CHECKSUM_BYTES), entry.readall()
        except OSError:
            return None
        return payload if checksum == _checksum(key, payload) else None

    def put(self, key: str, payload: bytes) -> None:
        """Store `payload`, if the folder can be written."""
        if self.folder is None:
            return
        with suppress(OSError):
            if not self._has_written:
                self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
                self._has_written = True
            descriptor, partial = tempfile.mkstemp(".entry", dir=self.folder)
            try:
                with open(descriptor, "wb") as entry:
                    entry.writelines((_checksum(key, payload), payload))
                os.replace(partial, os.path.join(self.folder, _entry_name(key)))
            except OSError:
                os.unlink(partial)

    def trim(self) -> None:
        """Drop the entries least recently used until the folder is within its size limit."""
        if self.folder is None or not self._has_written:
            return
        entries: list[tuple[float, int, str]] = []
        with suppress(OSError), os.scandir(self.folder) as listing:
            for entry in listing:
                with suppress(OSError):  # another run may be trimming too
                    if entry.name.endswith(".entry"):
                        status = entry.stat()
                        used = max(status.st_atime, status.st_mtime)
                        entries.append((used, status.st_size, entry.path))
        total = 0
        for _, size, path in sorted(entries, reverse=True):
            total += size
            if total > self._max_bytes:
                with suppress(OSError):
                    os.unlink(path)


def _entry_name(key: str) -> str:
    return f"{xxhash.xxh3_128_hexdigest(key.encode(errors='surrogatepass'))}.entry"


def _checksum(key: str, payload: bytes) -> bytes:
    return xxhash.xxh3_64_digest(
        payload, seed=xxhash.xxh3_64_intdigest(key.encode(errors="surrogatepass"))
    )
