"""A real process ended while it loaded a file, and the simulated loader finds no fault there."""

from symgraph.analysis.evidence import Evidence, Reach
from symgraph.diagnosis.cause import Cause
from symgraph.diagnosis.causes.overwritten_file import first_overwritten
from symgraph.diagnosis.context import Context
from symgraph.diagnosis.symptom import Symptom
from symgraph.environment.files import NativeFile
from symgraph.model.action import manual


class LoadInterrupted(Symptom, frozen=True):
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
