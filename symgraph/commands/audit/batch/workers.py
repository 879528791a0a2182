"""Audits archives in worker processes, one archive at a time in each."""

from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing
from dataclasses import replace

from symgraph.binary.worker import Pool, Task
from symgraph.commands.audit.archive import refused
from symgraph.commands.audit.batch.job import AuditJob
from symgraph.model.audit import AuditReport
from symgraph.model.errors import SymgraphError
from symgraph.simulate.opening import open_store

CRASHED = "made its worker crash, or run out of memory"

_Answer = AuditReport | SymgraphError


def in_workers(
    paths: Sequence[str], job: AuditJob, count: int
) -> Generator[tuple[str, AuditReport], None, None]:
    """Yield reports in any order. Close the generator to end the workers."""
    job = replace(job, options=replace(job.options, jobs=1))
    with closing(Pool[str, _Answer](Task(__name__, "serve", (job,), cleans_up=True))) as pool:
        for path, answer in pool.run(paths, count):
            if isinstance(answer, SymgraphError):
                raise answer
            yield path, refused(path, CRASHED) if answer is None else answer


def serve(paths: Iterator[str], reply: Callable[[_Answer], None], job: AuditJob) -> None:
    """Runs in a worker."""
    try:
        with open_store(job.parsing) as store, job.open(store) as audit:
            for path in paths:
                reply(audit(path))
    except SymgraphError as error:
        reply(SymgraphError(str(error)))
