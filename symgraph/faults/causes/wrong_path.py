"""A library was asked for by a path or a name that does not lead to it."""

from symgraph.faults.cause import Cause, MissingLibrary, explains
from symgraph.model.action import manual


class WrongPath(Cause, frozen=True):
    in_working_folder: str | None
    """Its name, if it lies there."""


@explains(MissingLibrary, rank=400)
def _wrong_path(missing: MissingLibrary) -> Cause | None:
    environment, name = missing.context.environment, missing.failure.name
    if missing.user or environment.files_named(missing.name):
        return None
    is_path = name != missing.name
    if is_path or (missing.context.evidence.is_sequence and environment.files.binary(name)):
        return WrongPath(
            None if is_path else name, kind="wrong-path", actions=(manual("correct-path", name),)
        )
    return None
