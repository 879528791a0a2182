"""A real process ended while it loaded a file, and the simulated loader finds no fault there."""

from symgraph.environment.files import NativeFile
from symgraph.faults.base.cause import Cause
from symgraph.faults.base.context import Context
from symgraph.faults.base.fault import Fault
from symgraph.faults.base.words import Wording, Words
from symgraph.faults.causes.overwritten_file import first_overwritten
from symgraph.model.action import manual
from symgraph.simulate.evidence import Evidence, Reach


class UnknownCrash(Cause, frozen=True):
    """The files do not show why."""

    kind = "crash"


class LoadInterrupted(Fault, frozen=True):
    rule = "unloadable-file"
    order = 2
    is_simulated = False

    file: NativeFile
    is_in_initialiser: bool
    crash: str | None
    """The name of the signal, if it crashed."""

    def describe(self, words: Words) -> Wording:
        file, who = words.file(self.file), words.who(self.file)
        ending = f"was killed by {self.crash}" if self.crash else "ended"
        place = (
            f"the start-up code of {file} was running"
            if self.is_in_initialiser
            else f"the loader was setting up {file} and what that needs"
        )
        reason = (
            "The files show no cause. It may be a bug, or a clash with a library loaded earlier."
        )
        fix = f"try {who} alone in a new process. If that fails too, install another build of it"
        if self.crash == "SIGILL":
            reason = "That signal mostly means that the code was built for a newer processor."
            fix = f"install a build of {who} that is made for this processor"
        is_unexplained = isinstance(self.cause, UnknownCrash)
        return Wording(
            [
                f"{who} {'crashes' if self.crash else 'ends the process'} while it loads",
                f"The process {ending} while {place}.",
                reason if is_unexplained else None,
            ],
            fix if is_unexplained else None,
        )


def interrupted_load(
    evidence: Evidence, file: NativeFile, is_in_initialiser: bool, crash: str | None, reach: Reach
) -> LoadInterrupted:
    context = Context(evidence)
    owner = context.owner(file)
    cause = UnknownCrash(package=owner, actions=(manual("other-build", file.path),))
    return LoadInterrupted(
        file,
        is_in_initialiser,
        crash,
        subject=file,
        reach=reach,
        cause=first_overwritten([file.path], context) or cause,
        identity=("interrupted",),
    )
