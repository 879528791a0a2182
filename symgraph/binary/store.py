"""Gives the records of files: from the cache if it has them, or else by parsing."""

import os
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, nullcontext
from functools import cache

from symgraph.binary import codec
from symgraph.binary.cache import Cache, code_stamp, install_stamp
from symgraph.binary.limits import MAX_PARSE_SECONDS
from symgraph.binary.record import Content, Defect, Unreadable
from symgraph.binary.worker import Pool, Task

_MOST_DEFAULT_JOBS = 8
# A worker takes about as long to import LIEF as to parse this many files.
_FILES_PER_WORKER = 300
# A worker waits between batches until its thread here can run, so batches are large.
_FILES_PER_BATCH = 100
_PARSE = Task("symgraph.binary.reader", "serve", seconds=MAX_PARSE_SECONDS)

Fingerprints = Mapping[str, str | None]
"""Files by their paths on this machine. One with no fingerprint is not cached."""
OnProgress = Callable[[int, int], None]
"""Is called with the number of files done, and the total."""


class Store:
    """Close it to end its workers, and to bring the cache within its size limit."""

    def __init__(self, cache: Cache, jobs: int | None = None) -> None:
        """`jobs` is the most worker processes. With 0, files are parsed in this process."""
        self.cache = cache
        self.jobs = default_jobs() if jobs is None else jobs
        self._pool: Pool[str, bytes] | None = _new_pool()

    def read(self, files: Fingerprints, progress: OnProgress | None = None) -> dict[str, Content]:
        contents: dict[str, Content] = {}
        uncached: dict[str, str | None] = {}
        for path, fingerprint in files.items():
            key = fingerprint and f"binary:{_parser_stamp()}:{path}:{fingerprint}"
            if key and (payload := self.cache.get(key)):
                contents[path] = codec.decode(payload)
            else:
                uncached[path] = key
        for path, payload in self._parse(list(uncached)):
            content = contents[path] = codec.decode(payload)
            may_change = isinstance(content, Unreadable) and content.defect is Defect.UNREAD
            if (key := uncached[path]) and not may_change:
                self.cache.put(key, payload)
            if progress:
                progress(len(contents), len(files))
        if progress and not uncached:
            progress(len(files), len(files))
        return contents

    def close(self) -> None:
        pool, self._pool = self._pool, None
        if pool:
            pool.close()
        self.cache.trim()

    def _parse(self, paths: list[str]) -> Iterator[tuple[str, bytes]]:
        """Each path with the encoded record of its file, in any order."""
        if not self.jobs:
            yield from map(_parse_here, paths)
            return
        workers = min(1 + len(paths) // _FILES_PER_WORKER, self.jobs)
        reason = f"made the parser crash, or run for over {_PARSE.seconds:g} seconds"
        # Files are opened when they are first needed, which may be after the store was closed.
        with nullcontext(self._pool) if self._pool else closing(_new_pool()) as pool:
            for path, payload in pool.run(paths, workers):
                yield path, payload or codec.encode(Unreadable(Defect.UNREAD, reason))


def _new_pool() -> Pool[str, bytes]:
    return Pool(_PARSE, _FILES_PER_BATCH)


@cache
def _parser_stamp() -> str:
    return f"{code_stamp(__file__)}:{install_stamp('lief')}"


def default_jobs() -> int:
    """One for each core that we may use. On a cluster, that may be only a few of them."""
    return min(cores(), _MOST_DEFAULT_JOBS)


def _parse_here(path: str) -> tuple[str, bytes]:
    from symgraph.binary.reader import read

    return path, codec.encode(read(path))


def cores() -> int:
    """Those that this process may use."""
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
