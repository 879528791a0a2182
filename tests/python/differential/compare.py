"""Compares the model of each import with the real one: its success, its files and their flags."""

import json
import os
import subprocess
import sys
import traceback
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

from symgraph.binary.cache import Cache
from symgraph.environment.interpreter import find_python
from symgraph.loader.process import Machine, Mode
from symgraph.loader.select import loader_for
from symgraph.python.runtime import PythonRuntime
from tests import toolchain
from tests.python.differential.generator import STANDARD_MODULES, generate

_FLAGS = {Mode.GLOBAL: os.RTLD_GLOBAL, Mode.LAZY: os.RTLD_LAZY, Mode.DEEPBIND: os.RTLD_DEEPBIND}


class Attempt(NamedTuple):
    """One call of the loader."""

    file: str
    flags: tuple[str, ...]
    works: bool

    def __str__(self):
        return " ".join([self.file, *self.flags, "(loads)" if self.works else "(fails)"])


@dataclass
class Verdict:
    """How the model did on one package."""

    imports: list[str]
    works: bool
    loads: int
    differences: list[str] = field(default_factory=list)
    unchecked: list[str] = field(default_factory=list)
    uncertain: bool = False
    false_error: bool = False

    @property
    def wrong(self):
        return bool(self.differences) and not self.unchecked

    def __str__(self):
        lines = [*self.differences, *(f"unchecked: {reason}" for reason in self.unchecked)]
        return "\n  ".join([f"import {', then '.join(self.imports)}", *lines])


def check(seed, compiled, folder):
    """Write the packages of `seed` to `folder`, and give a verdict for each."""
    site = generate(seed)
    site.write(folder, compiled)
    start = start_model(folder, site.variables)
    verdicts = []
    for imports, truths in zip(site.trials, really_import(site, folder), strict=True):
        verdict = Verdict(imports, not truths[-1]["error"], len(truths[-1]["loads"]))
        session = start.fork()
        for name, truth in zip(imports, truths, strict=True):
            try:
                result = session.import_module(name)
            except Exception:
                verdict.differences.append(f"the model crashed: {traceback.format_exc(-4)}")
                verdict.unchecked.clear()
                break
            judge(verdict, result, truth, folder)
        verdicts.append(verdict)
    return verdicts


def really_import(site, folder):
    probe = Path(__file__).with_name("probe.py")
    command = [sys.executable, "-SPB", "-Wignore", probe, folder, ",".join(STANDARD_MODULES)]
    command += map(",".join, site.trials)
    output = subprocess.check_output(command, env=site.variables, cwd="/", text=True)
    return [json.loads(line) for line in output.splitlines()]


def start_model(folder, variables):
    """A session of the Python that runs this test, with `folder` as its only site folder."""
    files = toolchain.files()
    target = files.binary(sys.executable).target
    python = find_python(sys.prefix, files.filesystem, {}, target, files.binary)
    python = replace(python, site_folders=(str(folder),))
    machine = Machine(files=files, target=target, variables=variables)
    process, _ = loader_for(machine).start(python.executable)
    return PythonRuntime(python, variables, files.filesystem, Cache(None), ()).start(process)[0]


def judge(verdict, result, truth, folder):
    """Add to `verdict` how one step's result differs from the truth."""

    def attempt(name, modes, works):
        file = os.path.relpath(os.path.realpath(name), folder) if "/" in name else name
        return Attempt(file, tuple(mode.name for mode in _FLAGS if mode in modes), works)

    def is_generated(name):
        return name.startswith(str(folder)) or "/" not in name

    real = [
        attempt(name, [mode for mode, bit in _FLAGS.items() if flags & bit], works)
        for name, flags, works in truth["loads"]
        if is_generated(name)
    ]
    passed = result.non_native_error
    predicted = [
        # The model goes on past an error that no native file caused, and Python does not.
        (attempt(load.name, load.mode, not load.outcome.failures), load.certain and not passed)
        for load in result.loads
        if is_generated(load.name)
    ]
    verdict.differences += differences(real, truth["error"], predicted, result.any_error)
    verdict.unchecked += [f"{entry.path}: {entry.reason}" for entry in result.unchecked]
    verdict.uncertain |= not all(certain for _, certain in predicted)
    verdict.false_error |= bool(result.any_error) and not truth["error"]


def differences(real, real_error, predicted, error):
    """`predicted` pairs each attempt with whether it is certain. Order and repeats are ignored."""
    may_fail = [attempt for attempt, certain in predicted if not certain and not attempt.works]
    possible = {attempt for attempt, _ in predicted} | {a._replace(works=True) for a in may_fail}
    found = [f"not predicted: {a}" for a in dict.fromkeys(real) if a not in possible]
    foreseen = False
    for attempt, certain in predicted:
        if certain and attempt not in real:
            found.append(f"predicted, but did not happen: {attempt}")
        if real_error and attempt in may_fail and attempt in real:
            foreseen = True  # The model said that the import may end here, and it may have.
            break
    if error and not real_error:
        found.append(f"works, but the model says: {error}")
    if real_error and not error and not foreseen:
        found.append(f"the model has no error, but Python says: {real_error}")
    return found
