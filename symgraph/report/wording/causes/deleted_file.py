from symgraph.faults.causes.deleted_file import DeletedFile
from symgraph.faults.words import Wording, Words, describe


@describe.register
def _(cause: DeletedFile, words: Words) -> Wording:
    path = words.path(cause.path)
    line = f"{cause.package} installed {path}, and it is gone."
    if cause.is_replaced:
        line = f"That copy is used in place of {path} of {cause.package}, which is gone."
    return Wording([line], related=[(cause.path, "is gone")])
