"""Whole folders: a Dask cluster against one process, and how time and memory grow."""

import json
import os
import shutil
import signal
import subprocess
import tempfile
import time
from pathlib import Path

from checks.audit_wheels import download
from checks.harness import SYMGRAPH, report_of

AUDIT = [*SYMGRAPH, "audit", "--no-cache", "--format=json"]


def smallest(folder: Path, count: int) -> list[Path]:
    download(folder / "house")
    return sorted((folder / "house").glob("*.whl"), key=os.path.getsize)[:count]


def linked(home: Path, wheels, copies: int = 1) -> Path:
    shutil.rmtree(home, ignore_errors=True)
    for copy in range(copies):
        (home / str(copy)).mkdir(parents=True)
        for wheel in wheels:
            os.link(wheel, home / str(copy) / wheel.name)
    return home


def check_dask(folder: Path):
    from distributed import Client, LocalCluster

    wheels = smallest(folder, 114)[::3]
    faulty = (next(folder.glob(f"house/{name}-*")) for name in ("pyodbc", "sqlite_vec"))
    house = linked(folder / "some", {*wheels, *faulty})
    expected = report_of("audit", house, "--no-cache", "-j0")
    count = f"{len(expected['archives'])} wheels with {len(expected['findings'])} findings"
    local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "threads_per_worker": 1}
    with (
        tempfile.TemporaryDirectory() as scratch,  # a killed worker leaves its files
        LocalCluster(n_workers=2, env={"TMPDIR": scratch}, **local) as cluster,
        Client(cluster) as client,
    ):
        options = (house, "--dask", cluster.scheduler_address)
        found = report_of("audit", "--no-cache", *options)
        yield found == expected, f"two workers give the report of one process: {count}"
        victim, total = min(client.run(os.getpid).values()), len(expected["archives"])

        def executed():
            return sum(client.run(lambda dask_worker: dask_worker.state.executed_count).values())

        before, done = executed(), 0
        with subprocess.Popen([*AUDIT, *options], stdout=subprocess.PIPE) as running:
            while done < total // 3 and running.poll() is None:
                time.sleep(0.05)
                done = executed() - before
            os.kill(victim, signal.SIGKILL)
            found = json.loads(running.communicate()[0])
        yield done < total and found == expected, f"and with a worker killed after {done} of them"


def cost(house: Path) -> tuple[float, float, float]:
    """Seconds, processor seconds, and the peak of all its processes' memory together, in MB."""
    import psutil

    start, peak = time.monotonic(), 0
    process = psutil.Popen([*AUDIT, house, "-j2"], stdout=subprocess.DEVNULL)
    while not (ended := os.wait4(process.pid, os.WNOHANG))[0]:
        time.sleep(0.25)
        try:
            family = [process, *process.children(recursive=True)]
            peak = max(peak, sum(each.memory_info().rss for each in family))
        except psutil.NoSuchProcess:
            continue
    return time.monotonic() - start, ended[2].ru_utime + ended[2].ru_stime, peak / 1e6


def check_growth(folder: Path):
    wheels = smallest(folder, 120)[::4]
    few, many = (cost(linked(folder / "some", wheels, copies)) for copies in (1, 10))
    names, limits = ("seconds", "processor seconds", "MB"), (12, 12, 2)
    for name, limit, small, large in zip(names, limits, few, many, strict=True):
        yield large <= limit * small, f"30 and 300 wheels: {small:.1f} and {large:.1f} {name}"
