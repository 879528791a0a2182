"""The library is no longer the file that its package installed."""

from symgraph.environment.files import NativeFile
from symgraph.faults.base.cause import Cause, Mismatch, explains, files_key, restore
from symgraph.faults.base.words import Wording, Words


class ChangedFile(Cause, frozen=True):
    kind = "changed-file"
    fix_even_as_warning = True

    file: NativeFile

    def describe(self, words: Words) -> Wording:
        return Wording(
            [f"{words.path(self.file)} is no longer the file that {self.package} installed."]
        )


@explains(Mismatch, rank=600)
def _changed(mismatch: Mismatch) -> Cause | None:
    file, owner = mismatch.provider, mismatch.context.owner(mismatch.provider)
    if not mismatch.context.environment.has_other_size(file):
        return None
    return ChangedFile(
        file,
        package=owner,
        actions=restore(owner, file.path),
        key=files_key(owner),
    )
