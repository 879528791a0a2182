"""The right library is in the environment, where the loader does not look, or looks too late."""

from symgraph.diagnosis.cause import Cause, Mismatch, MissingLibrary, explains
from symgraph.environment.files import NativeFile
from symgraph.model.action import manual


class OffSearchPath(Cause, frozen=True):
    copies: tuple[NativeFile, ...]
    user: NativeFile | None
    is_replaced: bool
    """The loader took another copy in its place."""


def _cause(copies: list[NativeFile], user: NativeFile | None, is_replaced: bool) -> Cause | None:
    if not copies:
        return None
    action = manual("load-first", copies[0].path)
    return OffSearchPath(
        tuple(copies), user, is_replaced, kind="off-search-path", actions=(action,)
    )


@explains(MissingLibrary, rank=600)
def _missing(missing: MissingLibrary) -> Cause | None:
    return _cause(missing.context.environment.files_named(missing.name), missing.user, False)


@explains(Mismatch, rank=800)
def _replaced(mismatch: Mismatch) -> Cause | None:
    copies = mismatch.context.environment.files_named(mismatch.name)
    better = [
        copy for copy in copies if copy is not mismatch.provider and mismatch.would_work(copy)
    ]
    return _cause(better[:1], mismatch.user, True)
