"""The kernel's part in starting an ELF program, which is the same for glibc and musl."""

import os
import posixpath
from abc import abstractmethod
from dataclasses import replace
from functools import cache, cached_property
from typing import ClassVar, Generic, TypeVar

from symgraph.binary.record import Binary, Defect, Kind, Unreadable
from symgraph.environment.files import NativeFile
from symgraph.loader.failures import Failure, FileRefused, LibraryNotFound
from symgraph.loader.image import Attempt, Image, empty_program
from symgraph.loader.linux import (
    GLIBC,
    MUSL,
    find_interpreter,
    libc_of,
    system_interpreter,
)
from symgraph.loader.process import Loader, Machine, Outcome, Process, built_for

InstallationT = TypeVar("InstallationT")


class LinuxLoader(Loader, Generic[InstallationT]):
    """Picks the installation of the C library that a program's PT_INTERP names."""

    ORIGIN = "$ORIGIN"
    PRELOAD = "LD_PRELOAD"
    libc: ClassVar[str]
    libc_soname: ClassVar[str]
    variables: ClassVar[tuple[str, ...]]

    def __init__(self, machine: Machine) -> None:
        super().__init__(machine)
        self._named = cache(self._installation_named)
        self._by_path: dict[str | None, InstallationT] = {}

    @abstractmethod
    def install(self, interpreter: Image | None) -> InstallationT:
        """Read the C library whose loader is `interpreter`. With None it is only assumed."""

    @abstractmethod
    def process(self, program: Image, installation: InstallationT) -> "LinuxProcess":
        """A process in which nothing is loaded yet."""

    @cached_property
    def system(self) -> InstallationT:
        """The host's own installation of the C library."""
        return self._installation(system_interpreter(self.machine, self.libc))

    def start(self, program: str | None) -> tuple[Process, Outcome]:
        target = self.machine.target
        image = self._execute(program) if program else empty_program(target, self.libc_soname)
        if isinstance(image, Outcome):
            return self.start(None)[0], image
        binary = image.binary
        name = binary.interpreter if binary.kind is Kind.PROGRAM else None
        named = self._named(name) if name else None
        process = self.process(image, named or self.system)
        if named and (reason := self.foreign(image.file)):
            return process, replace(process.start_alone(), unchecked=((image.file, reason),))
        if binary.kind is Kind.PROGRAM and not name and not binary.dependencies:
            return process, process.start_alone()
        outcome = process.start()
        # If the host has no C library for the target, the program is meant for another machine.
        if name and not named and self._has_any_libc():
            return process, replace(outcome, failures=(self._no_interpreter(image, name),))
        return process, outcome

    def foreign(self, file: NativeFile) -> str | None:
        theirs = libc_of(file.binary) if file.binary else None
        if (reason := super().foreign(file)) or theirs in (None, self.libc):
            return reason
        return f"is built for {theirs}, and the process uses {self.libc}"

    def variables_used(self) -> dict[str, str]:
        values = self.machine.variables
        return {name: values[name] for name in self.variables if values.get(name)}

    def _installation_named(self, name: str) -> InstallationT | None:
        interpreter = find_interpreter(self.machine, name)
        return self._installation(interpreter) if interpreter else None

    def _installation(self, interpreter: Image | None) -> InstallationT:
        path = interpreter.path if interpreter else None
        if path not in self._by_path:
            self._by_path[path] = self.install(interpreter)
        return self._by_path[path]

    def _has_any_libc(self) -> bool:
        return any(system_interpreter(self.machine, libc) for libc in (GLIBC, MUSL))

    def _execute(self, path: str) -> Image | Outcome:
        """The program at `path`, or why there is none."""
        file, target = self.machine.files.open(path), self.machine.target
        if isinstance(file, int):
            message = f"{path}: {os.strerror(file)}"
            missing = LibraryNotFound(message=message, requester=None, name=path, attempts=())
            return Outcome(root=None, failures=(missing,))
        content = file.content
        if isinstance(content, Binary) and content.target == target:
            return Image(path, file, content)
        if isinstance(content, Unreadable) and content.defect is Defect.UNREAD:
            return Outcome(root=None, unchecked=((file, content.reason),))
        reason = (
            built_for(content.target, target) if isinstance(content, Binary) else content.reason
        )
        message = f"{path}: cannot execute binary file: Exec format error"
        refused = FileRefused(message=message, requester=None, file=file, reason=reason)
        return Outcome(root=None, failures=(refused,))

    def _no_interpreter(self, program: Image, name: str) -> Failure:
        folder = posixpath.dirname(self.machine.files.filesystem.locate(name))
        return LibraryNotFound(
            message=f"{program.path}: cannot execute: required file not found",
            requester=program,
            name=name,
            attempts=(Attempt("PT_INTERP", folder, program),),
        )


class LinuxProcess(Process):
    @abstractmethod
    def start(self) -> Outcome:
        """Do what the loader does before the program runs."""

    def start_alone(self) -> Outcome:
        """Start a program that this loader does not load, such as a static one."""
        self.links = {self.program: ()}
        return Outcome(root=self.program, links=dict(self.links))
