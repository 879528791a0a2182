"""Really imports what a plan could affect. Each import has its own process and a time limit."""

import signal
import subprocess
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from symgraph.binary.store import cores
from symgraph.commands.fix.applying.dependents import modules_at_risk
from symgraph.commands.fix.applying.processes import end, signals_held, start
from symgraph.commands.fix.search.outcomes import modules_of
from symgraph.commands.fix.search.state import EnvironmentState
from symgraph.commands.shared.real_steps import FINISHED, Steps, command_for, is_only_loading
from symgraph.environment.temporary import temporary_folder
from symgraph.faults.base.problem import Problem

MAX_SECONDS = 120
_MOST_AT_ONCE = 8
_MOST_PER_PROBLEM = 8
_MOST_INNER_MODULES = 100


def imports_to_try(
    before: EnvironmentState, after: EnvironmentState, targets: Iterable[Problem]
) -> list[Steps]:
    """The steps that show the faults, the changed packages, and all that depends on those."""
    shown = (problem.singles[:_MOST_PER_PROBLEM] for problem in targets)
    found = [each.steps for same in shown for each in same if is_only_loading(each.steps)]
    affected = [change.old or change.package for change in after.edit.changes]
    for package in affected:  # the list grows in this loop
        users = {pin.requirer for pin in before.inventory.pins_on(package) if not pin.is_constraint}
        affected += sorted(users - {*affected})
    installed = [package for package in affected if package in before.packages]
    modules = {package: modules_of(package, before.environment) for package in installed}
    names = {name for own in modules.values() for name in own}
    # Many packages import a package that they do not declare.
    tops = {name.partition(".")[0] for name in names}
    names.update(name for name, used in before.outcomes.used.items() if not tops.isdisjoint(used))
    changed = {n.partition(".")[0] for p in installed if after.edit.touches(p) for n in modules[p]}
    others = (package for package in installed if changed and not after.edit.touches(package))
    names.update(islice(modules_at_risk(others, changed, before, after), _MOST_INNER_MODULES))
    return list(dict.fromkeys([*found, *((name,) for name in sorted(names))]))


@dataclass(frozen=True)
class RealImporter:
    python: str
    variables: Mapping[str, str]
    lock: int

    def errors(self, wanted: Sequence[Steps]) -> dict[Steps, str | None]:
        results: dict[Steps, str | None] = {}
        waiting, running = list(wanted), dict[Steps, tuple[subprocess.Popen[bytes], Path, float]]()
        with temporary_folder() as scratch:
            try:
                while waiting or running:
                    while waiting and len(running) < min(cores(), _MOST_AT_ONCE):
                        steps, folder = waiting.pop(0), scratch / str(len(waiting))
                        with signals_held():
                            running[steps] = self._start(steps, folder), folder, time.monotonic()
                    time.sleep(0.01)
                    for steps, (process, folder, since) in list(running.items()):
                        status = process.poll()
                        if status is not None or time.monotonic() - since > MAX_SECONDS:
                            end(running.pop(steps)[0])
                            results[steps] = _error(status, folder)
            finally:
                for process, _, _ in running.values():
                    end(process)
        return results

    def _start(self, steps: Steps, folder: Path) -> subprocess.Popen[bytes]:
        (folder / "work").mkdir(parents=True)
        command = command_for(self.python, steps)
        with open(folder / "errors", "wb") as errors:
            options = {"cwd": folder / "work", "stdout": subprocess.DEVNULL, "stderr": errors}
            return start(command, self.variables, self.lock, **options)


def _error(status: int | None, folder: Path) -> str | None:
    if status is None:
        return f"it did not end in {MAX_SECONDS} s"
    if status < 0:
        return f"it crashed: {signal.strsignal(-status)}"
    if status:
        return next(_error_lines(folder / "errors"), f"it ended with status {status}")
    return None if (folder / "work" / FINISHED).exists() else "it ended the process, with status 0"


def _error_lines(path: Path) -> Iterator[str]:
    with open(path, "rb") as file:
        file.seek(max(0, path.stat().st_size - 20_000))
        lines = [line.strip() for line in file.read().decode(errors="replace").splitlines()]
    raised = (line for line in lines[::-1] if line.partition(":")[0].endswith("Error"))
    return (line[:300] for line in (*raised, *lines[::-1]) if line)
