from symgraph.faults.causes.changed_file import ChangedFile
from symgraph.faults.words import Wording, Words, describe


@describe.register
def _(cause: ChangedFile, words: Words) -> Wording:
    return Wording(
        [f"{words.path(cause.file)} is no longer the file that {cause.package} installed."]
    )
