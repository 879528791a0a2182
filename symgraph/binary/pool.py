"""Workers that parse files in parallel. More files start more workers."""

import threading
from collections.abc import Iterator, Sequence
from queue import SimpleQueue

from symgraph.binary.worker import Worker

# A worker takes about as long to import LIEF as to parse this many files.
_FILES_PER_WORKER = 300
# A worker stands idle between batches, until its thread here gets a turn.
_FILES_PER_BATCH = 100


class Pool:
    """Close it to end its workers."""

    def __init__(self, most_workers: int) -> None:
        self._most_workers = most_workers
        self._workers: list[Worker] = []
        self._batches: SimpleQueue[Sequence[str] | None] = SimpleQueue()
        self._answers: SimpleQueue[tuple[str, bytes] | Exception] = SimpleQueue()

    def parse(self, paths: Sequence[str]) -> Iterator[tuple[str, bytes]]:
        """Each path with the encoded record of its file, in any order."""
        if not paths:
            return
        for start in range(0, len(paths), _FILES_PER_BATCH):
            self._batches.put(paths[start : start + _FILES_PER_BATCH])
        while len(self._workers) < min(1 + len(paths) // _FILES_PER_WORKER, self._most_workers):
            self._workers.append(worker := Worker())
            threading.Thread(target=self._drive, args=(worker,), daemon=True).start()
        for _ in paths:
            answer = self._answers.get()
            if isinstance(answer, Exception):
                raise answer
            yield answer

    def close(self) -> None:
        for worker in self._workers:
            worker.close()
            self._batches.put(None)

    def _drive(self, worker: Worker) -> None:
        try:
            while batch := self._batches.get():
                for answer in worker.parse(batch):
                    self._answers.put(answer)
        except Exception as error:  # or the scan would wait for ever
            self._answers.put(error)
