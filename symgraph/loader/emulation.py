"""Starting a program on macOS or Windows, which both run some programs of other processors."""

import os
from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import replace
from typing import ClassVar, Self

from symgraph.binary.record import Defect, Kind, Target, Unreadable
from symgraph.environment.files import NativeFile
from symgraph.loader.failures import Failure, FileRefused, LibraryNotFound
from symgraph.loader.image import EMPTY_PROGRAM, Image, empty_program
from symgraph.loader.process import Loader, Machine, Outcome, Process

_NOT_CHECKED = "holds the system's own libraries, and the symbols taken from them are not checked"


class EmulatingLoader(Loader):
    EMULATES: ClassVar[Mapping[str, tuple[str, ...]]]
    """For each processor, the other processors whose programs it can emulate."""
    REFUSAL: ClassVar[str]
    """The message for a program that it cannot run."""
    SYSTEM_FOLDER: ClassVar[str]

    def __init__(self, machine: Machine) -> None:
        super().__init__(machine)
        self._emulators: dict[Target, Self] = {}

    @abstractmethod
    def launch(self, program: Image) -> tuple[Process, Outcome]:
        """Make a process of a program for this processor, with no emulation."""

    def mismatch(self, file: NativeFile) -> str | None:
        """Like `foreign`, but ignoring emulation."""
        return super().foreign(file)

    def foreign(self, file: NativeFile) -> str | None:
        return self._loader_of(file).mismatch(file)

    def start(self, program: str | None) -> tuple[Process, Outcome]:
        if program is None:
            return self._started(empty_program(self.machine.target))
        file = self.machine.files.open(program)
        if isinstance(file, int):
            message = f"{program}: {os.strerror(file)}"
            return self._failed(
                LibraryNotFound(message=message, requester=None, name=program, attempts=())
            )
        if isinstance(file.content, Unreadable):
            reason = file.content.reason
            if file.content.defect is Defect.UNREAD:
                return self.start(None)[0], Outcome(root=None, unchecked=((file, reason),))
        elif mismatch := self.foreign(file):
            reason = mismatch
        else:
            loader = self._loader_of(file)
            return loader._started(
                Image(program, file, file.content.for_target(loader.machine.target))
            )
        return self._failed(
            FileRefused(message=self.REFUSAL, requester=None, file=file, reason=reason)
        )

    def _started(self, program: Image) -> tuple[Process, Outcome]:
        process, outcome = self.launch(program)
        system = NativeFile(self.SYSTEM_FOLDER, Unreadable(Defect.UNREAD, _NOT_CHECKED))
        return process, replace(outcome, unchecked=(*outcome.unchecked, (system, _NOT_CHECKED)))

    def _failed(self, failure: Failure) -> tuple[Process, Outcome]:
        return self.start(None)[0], Outcome(root=None, failures=(failure,))

    def _loader_of(self, file: NativeFile) -> Self:
        own = self.machine.target
        if file.binary is None or file.binary.kind is not Kind.PROGRAM:
            return self
        target = file.binary.for_target(own).target
        if target.format is not own.format or target.machine not in self.EMULATES.get(
            own.machine, ()
        ):
            return self
        if target not in self._emulators:
            self._emulators[target] = type(self)(replace(self.machine, target=target))
        return self._emulators[target]


def path_of(program: Image) -> str | None:
    """The program's path, or None for the empty program."""
    return None if program.path == EMPTY_PROGRAM else program.path
