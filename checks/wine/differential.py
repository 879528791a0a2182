"""Random sets, loaded by Python under Wine and by the model, and compared after each step."""

import json
import os
import re
import shutil
from collections import Counter
from pathlib import Path
from typing import NamedTuple

from checks.wine.sets import RandomSet
from checks.wine.windows import WindowsPython, off_drive, on_drive
from symgraph.model.options import Options
from symgraph.simulate.opening import open_world
from symgraph.simulate.steps import Step

_STUB = re.compile(r"No implementation for .* imported from .*set\d+_", re.IGNORECASE)


class Truth(NamedTuple):
    error: str | None
    files: set[str]
    has_stub: bool
    """Wine bound a missing function to a stub. Windows is documented to fail the load."""


def check_sets(folder):
    """SETS and SEED, in the environment, give their number and the first seed."""
    count, first = int(os.environ.get("SETS", 300)), int(os.environ.get("SEED", 0))
    python, work = WindowsPython(folder), folder / "sets"
    site, on_path = work / "site", work / "path"
    shutil.rmtree(work, ignore_errors=True)
    on_path.mkdir(parents=True)
    try:
        seeds = range(first, first + count)
        sets = [RandomSet(n, site, python.prefix, on_path, "python311.dll") for n in seeds]
        truths = _under_wine(python, sets, work)
        variables = {"PYTHONPATH": str(site), "PATH": f"{on_path};"}
        options = Options(prefix=str(python.prefix), variables=variables, cache=False, jobs=0)
        tally = Counter()
        with open_world([], options, imports=True) as world:
            start = world.start.then(Step("ctypes", is_module=True))
            differences = [*filter(None, (_compare(each, start, truths, tally) for each in sets))]
    finally:
        for path in python.prefix.glob("[sS][eE][tT][0-9]*_?.dll"):
            path.unlink()
    for difference in differences:
        yield False, difference
    counts = ", ".join(f"{number:,} {what}" for what, number in sorted(tally.items()))
    yield not differences, f"{count - len(differences)} of {count} sets agree: {counts}"


def _under_wine(python, sets, work):
    (work / "sets.json").write_text(json.dumps([each.steps for each in sets]))
    files = (Path(__file__).with_name("probe.py"), work / "sets.json")
    done = python.run(
        *map(on_drive, files), path=[work / "path"], site=[work / "site"], debug="-all,warn+module"
    )
    truths, has_stub = {}, False
    for line in done.stderr.splitlines():
        has_stub = has_stub or bool(_STUB.search(line))
        if line.startswith("probe: "):
            step, error, files = json.loads(line.removeprefix("probe: "))
            truths[step], has_stub = (
                Truth(error, {*filter(None, map(off_drive, files))}, has_stub),
                False,
            )
    if done.returncode:
        raise SystemExit(f"Python failed under Wine:\n{done.stderr[-2000:]}")
    return truths


def _compare(random_set, start, truths, tally):
    """The first difference. A set ends where Wine is known to part from Windows."""
    run = start
    for step in random_set.steps:
        run, truth = run.then(Step(step, is_module=True)), truths[step]
        # After an exception in a package, the model only says that its later loads may fail.
        errors = (run.result.any_error, *(load.outcome.error for load in run.result.loads))
        error = next(filter(None, errors), None)
        files = {i.path.lower() for i in run.process.links if i not in start.process.links}
        if run.result.unchecked:
            return f"{step}: unchecked: {run.result.unchecked[0].reason}"
        if truth.has_stub and not truth.error:
            tally["ended at a missing function"] += 1
            return None if error else f"{step}: a function is missing, and the model loads it"
        if bool(error) != bool(truth.error):
            return f"{step}: Wine gives {truth.error}, and the model {error}"
        if files != truth.files:
            return f"{step}: only Wine has {truth.files - files}, the model {files - truth.files}"
        tally["steps failed in both" if error else "steps worked in both"] += 1
        if len({*map(os.path.basename, files)}) < len(files):
            tally["ended at two loaded DLLs of one name"] += 1
            break
    return None
