"""A library was asked for by a path or a name that does not lead to it."""

from symgraph.faults.base.cause import Cause, MissingLibrary, explains
from symgraph.faults.base.words import Wording, Words
from symgraph.model.action import manual


class WrongPath(Cause, frozen=True):
    kind = "wrong-path"

    in_working_folder: str | None
    """The library's name, if it is in the working folder."""

    def describe(self, words: Words) -> Wording:
        if name := self.in_working_folder:
            line = "It is in the working folder, where the loader does not look."
            return Wording([line], f"write it as ./{name}")
        return Wording(["There is no file at that path."], "correct the path, or restore the file")


@explains(MissingLibrary, rank=400)
def _wrong_path(missing: MissingLibrary) -> Cause | None:
    environment, name = missing.context.environment, missing.failure.name
    if missing.user or environment.files_named(missing.name):
        return None
    is_path = name != missing.name
    if is_path or (missing.context.evidence.is_sequence and environment.files.binary(name)):
        return WrongPath(None if is_path else name, actions=(manual("correct-path", name),))
    return None
