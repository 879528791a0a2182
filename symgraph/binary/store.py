"""Gives the records of files: from the cache where it can, from parsers where it must."""

import os
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor, as_completed
from pathlib import Path
from queue import LifoQueue

from symgraph.binary import codec
from symgraph.binary.cache import Cache, code_stamp, fingerprint
from symgraph.binary.record import Content, Defect, Unreadable
from symgraph.binary.worker import Worker

_MOST_DEFAULT_JOBS = 8


class Store:
    """Close it to end its workers."""

    def __init__(self, cache: Cache, jobs: int | None = None) -> None:
        """`jobs` is the number of worker processes. With 0, files are parsed in this process."""
        self._cache = cache
        self._stamp = code_stamp(Path(__file__).parent)
        if jobs is None:
            jobs = min(os.cpu_count() or 1, _MOST_DEFAULT_JOBS)
        self._workers = [Worker() for _ in range(jobs)]
        # Last in, first out: a few files then keep to one worker and start no others.
        self._idle: LifoQueue[Worker] = LifoQueue()
        for worker in self._workers:
            self._idle.put(worker)

    def read(
        self,
        files: Mapping[str, os.stat_result],
        progress: Callable[[int, int], None] | None = None,
    ) -> dict[str, Content]:
        """The record of each file, by its real path."""
        contents: dict[str, Content] = {}
        for path, content in self._records(files):
            contents[path] = content
            if progress:
                progress(len(contents), len(files))
        return contents

    def close(self) -> None:
        for worker in self._workers:
            worker.stop()

    def _records(self, files: Mapping[str, os.stat_result]) -> Iterator[tuple[str, Content]]:
        uncached: dict[str, str | None] = {}
        for path, status in files.items():
            state = fingerprint(status)
            key = state and f"binary:{self._stamp}:{path}:{state}"
            if key and (payload := self._cache.get(key)):
                yield path, codec.decode(payload)
            else:
                uncached[path] = key
        # One file that is not cached is seldom alone, so a second worker gets ready meanwhile.
        for worker in self._workers[-2:] if uncached else ():
            worker.start()
        if len(uncached) <= 1 or not self._workers:
            yield from ((path, self._parse(path, key)) for path, key in uncached.items())
            return
        threads = ThreadPoolExecutor(len(self._workers))
        try:
            parses = {threads.submit(self._parse, *item): item[0] for item in uncached.items()}
            yield from ((parses[parse], parse.result()) for parse in as_completed(parses))
        finally:
            threads.shutdown(wait=False, cancel_futures=True)

    def _parse(self, path: str, key: str | None) -> Content:
        payload = self._parse_in_worker(path) if self._workers else _parse_here(path)
        content = codec.decode(payload)
        may_change = isinstance(content, Unreadable) and content.defect is Defect.UNREAD
        if key and not may_change:
            self._cache.put(key, payload)
        return content

    def _parse_in_worker(self, path: str) -> bytes:
        worker = self._idle.get()
        try:
            return worker.parse(path)
        finally:
            self._idle.put(worker)


def _parse_here(path: str) -> bytes:
    from symgraph.binary.reader import read

    return codec.encode(read(path))
