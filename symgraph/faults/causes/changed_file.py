"""The library is no longer the file that its package installed."""

from symgraph.environment.files import NativeFile
from symgraph.faults.cause import Cause, Mismatch, explains, files_key, restore


class ChangedFile(Cause, frozen=True):
    file: NativeFile


@explains(Mismatch, rank=600)
def _changed(mismatch: Mismatch) -> Cause | None:
    file, owner = mismatch.provider, mismatch.context.owner(mismatch.provider)
    if not mismatch.context.environment.is_altered(file):
        return None
    return ChangedFile(
        file,
        kind="changed-file",
        package=owner,
        actions=restore(owner, file.path),
        key=files_key(owner),
    )
