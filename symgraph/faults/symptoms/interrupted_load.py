"""A real process ended while it loaded a file, and the simulated loader finds no fault there."""

from symgraph.environment.files import NativeFile
from symgraph.faults.cause import Cause
from symgraph.faults.causes.overwritten_file import first_overwritten
from symgraph.faults.context import Context
from symgraph.faults.fault import Fault
from symgraph.model.action import manual
from symgraph.simulate.evidence import Evidence, Reach


class LoadInterrupted(Fault, frozen=True):
    file: NativeFile
    is_in_initialiser: bool
    crash: str | None
    """The name of the signal, if it crashed."""


def interrupted_load(
    evidence: Evidence, file: NativeFile, is_in_initialiser: bool, crash: str | None, reach: Reach
) -> LoadInterrupted:
    context = Context(evidence)
    owner = context.owner(file)
    cause = Cause(kind="crash", package=owner, actions=(manual("other-build", file.path),))
    return LoadInterrupted(
        file,
        is_in_initialiser,
        crash,
        subject=file,
        reach=reach,
        cause=first_overwritten([file.path], context) or cause,
        identity=("interrupted",),
    )


def find(_: Context) -> list[Fault]:
    return []
