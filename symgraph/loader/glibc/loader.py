"""The glibc loader's entry point: which installation runs a program."""

from dataclasses import replace
from functools import cached_property

from symgraph.binary.record import Kind
from symgraph.environment.files import NativeFile
from symgraph.loader.failures import Failure
from symgraph.loader.glibc.host import LIBC, read_host
from symgraph.loader.glibc.process import GlibcProcess, Installation
from symgraph.loader.image import Image
from symgraph.loader.linux import (
    GLIBC,
    empty_program,
    execute,
    find_interpreter,
    missing_interpreter,
    not_started,
    other_libc,
    system_interpreter,
)
from symgraph.loader.process import Loader, Machine, Outcome, Process

_VARIABLES = ("LD_LIBRARY_PATH", "LD_PRELOAD", "LD_BIND_NOW", "LD_DYNAMIC_WEAK", "GLIBC_TUNABLES")


class GlibcLoader(Loader):
    def __init__(self, machine: Machine) -> None:
        super().__init__(machine)
        self._installations: dict[str | None, Installation] = {}

    def start(self, program: str | None) -> tuple[Process, Outcome]:
        image = (
            empty_program(self.machine, LIBC) if program is None else execute(self.machine, program)
        )
        if isinstance(image, Failure):
            return self.start(None)[0], not_started(image)
        binary, glibc, failures = image.binary, self._system, []
        if binary.kind is Kind.PROGRAM and binary.interpreter:
            interpreter = find_interpreter(self.machine, binary.interpreter)
            if interpreter is None:
                failures = missing_interpreter(self.machine, image)
            elif reason := other_libc(image.file, GLIBC):
                process = GlibcProcess(image, glibc)
                return process, replace(process.start_static(), unchecked=((image.file, reason),))
            else:
                glibc = self._installation(interpreter)
        process = GlibcProcess(image, glibc)
        if binary.kind is Kind.PROGRAM and not binary.interpreter and not binary.dependencies:
            return process, process.start_static()
        outcome = process.start()
        return process, replace(outcome, failures=tuple(failures)) if failures else outcome

    def describe(self) -> dict[str, str]:
        host = self._system.host
        facts = {"loader": GLIBC, "machine": self.machine.target.machine}
        if version := self.machine.system_version or host.installed:
            facts["version"] = ".".join(map(str, version))
        if host.installed and host.installed != version:
            facts["installed"] = ".".join(map(str, host.installed))
        if host.interpreter:
            facts["interpreter"] = host.interpreter.path
        if host.cpu.level:
            facts["cpu"] = f"x86-64-v{host.cpu.level}"
        return facts

    def foreign(self, file: NativeFile) -> str | None:
        return super().foreign(file) or other_libc(file, GLIBC)

    def expand(self, folder: str, image: Image) -> str | None:
        return self._system.search.expand(folder, image) or "."

    def variables_used(self) -> dict[str, str]:
        variables = self.machine.variables
        return {name: variables[name] for name in _VARIABLES if variables.get(name)}

    @cached_property
    def _system(self) -> Installation:
        return self._installation(system_interpreter(self.machine, GLIBC))

    def _installation(self, interpreter: Image | None) -> Installation:
        path = interpreter.path if interpreter else None
        if path not in self._installations:
            self._installations[path] = Installation.of(read_host(self.machine, interpreter))
        return self._installations[path]
