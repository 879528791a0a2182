"""Audits archives on a Dask cluster, whose workers see the same files at the same paths."""

import os
import threading
from collections.abc import Generator, Sequence
from dataclasses import replace
from itertools import islice
from typing import Any

from symgraph.binary.cache import users_cache
from symgraph.binary.store import Store
from symgraph.commands.audit.archive import refused
from symgraph.commands.audit.batch.cache import stamp
from symgraph.commands.audit.batch.job import AuditJob
from symgraph.commands.audit.batch.workers import CRASHED
from symgraph.commands.audit.companions import Companions
from symgraph.model.audit import AuditReport
from symgraph.model.errors import SymgraphError
from symgraph.model.text import printable

_MOST_QUEUED = 1000
_CONNECT_SECONDS = 10
_thread = threading.local()


def on_cluster(
    paths: Sequence[str], job: AuditJob, address: str
) -> Generator[tuple[str, AuditReport], None, None]:
    """Yield reports in any order. If a worker dies, the scheduler gives its archives to another."""
    dask = _distributed()
    try:
        client = dask.Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise SymgraphError(printable(f"--dask {address}: no scheduler answers there")) from error
    job, waiting, running = _with_absolute_paths(job), iter(paths), {}

    def submit(path: str) -> Any:
        future = client.submit(_audit, os.path.abspath(path), job, stamp(), pure=False)
        running[future.key] = path
        return future

    with client:
        finished = dask.as_completed(map(submit, islice(waiting, _MOST_QUEUED)), loop=client.loop)
        for future in finished:
            path = running.pop(future.key)
            try:
                report = future.result()
            except dask.KilledWorker:
                report = refused(path, CRASHED)
            except SymgraphError:
                raise
            except Exception as error:  # whatever the cluster or a worker's installation raises
                raise SymgraphError(printable(f"--dask {address}: {path}: {error!r}")) from error
            future.release()
            finished.update(map(submit, islice(waiting, 1)))
            yield path, report


def _distributed() -> Any:
    try:
        import distributed
    except ImportError as error:
        raise SymgraphError("--dask needs Dask: install symgraph with its extra `dask`") from error
    return distributed


def _with_absolute_paths(job: AuditJob) -> AuditJob:
    """A worker has a working folder of its own."""
    options, companions, absolute = job.options, job.companions, os.path.abspath
    prefix, sysroot = (path and absolute(path) for path in (options.prefix, options.sysroot))
    files, *alternatives = (
        tuple(map(absolute, c)) for c in (companions.files, *companions.alternatives)
    )
    return AuditJob(
        replace(options, prefix=prefix, sysroot=sysroot),
        Companions(files, tuple(alternatives), companions.specs),
    )


def _audit(path: str, job: AuditJob, clients_stamp: str) -> AuditReport:
    if clients_stamp != stamp():
        raise SymgraphError("a Dask worker has another version of symgraph or LIEF than this one")
    if not os.path.isdir(os.path.dirname(path)):
        raise SymgraphError(printable(f"{path}: a Dask worker cannot see it. Use a shared disk"))
    if not hasattr(_thread, "store"):  # its parser is slow to start, and ends with the worker
        _thread.store = Store(users_cache(False), jobs=1)
    with job.open(_thread.store) as audit:
        return audit(path)
