"""For tests of single rules: takes steps with the real loader and the model, which must agree."""

import os
import subprocess
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from symgraph.loader.process import Machine, Mode, Outcome, Process
from symgraph.loader.select import loader_for
from tests import toolchain
from tests.loader.differential.compare import ask_loader
from tests.loader.differential.platforms import GLIBC


@dataclass
class Simulation:
    process: Process
    start: Outcome
    outcomes: list[Outcome]

    @property
    def errors(self):
        return [outcome.error for outcome in self.outcomes]

    @property
    def loaded(self):
        return [image.file.path for image in self.process.links]

    def provider(self, importer, symbol):
        """The name of the file that `symbol` binds to in the file named `importer`."""
        (image,) = (i for i in self.process.links if os.path.basename(i.path) == importer)
        for binding in self.process.bindings(image):
            if symbol in image.binary.imports.names(binding.imports):
                return os.path.basename(binding.provider.path)
        return None


@cache
def _driver_assembly(compiler):
    source = Path(__file__).with_name("driver.c")
    command = [*compiler, "-fPIC", "-S", source, "-o", "-"]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def driver(folder, *flags, platform=GLIBC):
    """The program that opens its arguments, linked with `flags`."""
    path = Path(folder, "driver")
    command = [*platform.compiler, "-x", "assembler", "-", "-x", "none", "-o", path]
    command += ["-Wl,--no-as-needed,--allow-shlib-undefined", *flags, "-ldl"]
    subprocess.run(command, input=_driver_assembly(platform.compiler), text=True, check=True)
    return path


def loader(program, files=None, libc=None, **machine):
    """The loader for the target of `program`."""
    files = files or toolchain.files()
    binary = toolchain.files().binary(str(program))
    return loader_for(Machine(files=files, target=binary.target, **machine), binary, libc)


def simulate(program, *steps, **options):
    process, start = loader(program, **options).start(str(program))
    outcomes = []
    for step in map(str, steps):
        *prefixes, name = step.split(":")
        mode = Mode(sum(Mode[prefix.upper()].value for prefix in prefixes))
        outcomes.append(process.open(name, mode))
    return Simulation(process, start, outcomes)


def agreed(program, *steps, platform=GLIBC, **variables):
    """The simulation, once the real loader has given the same errors and load order."""
    variables = {name: str(value) for name, value in variables.items()}
    real = ask_loader(platform, str(program), list(map(str, steps)), variables)
    model = simulate(program, *steps, variables=variables)
    assert model.start.error == real.startup_error, f"{model.start.error} != {real.startup_error}"
    if not real.startup_error:
        assert model.errors == real.errors, f"{model.errors} != {real.errors}"
        assert model.loaded == real.loaded, f"{model.loaded} != {real.loaded}"
    return model


def patch(path, offset, data):
    """Overwrite some bytes of a file."""
    with open(path, "r+b") as file:
        file.seek(offset)
        file.write(data)
    return path
