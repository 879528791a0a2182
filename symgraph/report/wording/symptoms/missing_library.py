from symgraph.faults.causes.host_library import HostLibrary
from symgraph.faults.symptoms.missing_library import LibrariesMissing
from symgraph.faults.words import Wording, Words, describe, places_tried, remarked
from symgraph.loader.image import Attempt
from symgraph.model.text import listed

_MOST_NAMES = 8


@describe.register
def _(symptom: LibrariesMissing, words: Words) -> Wording:
    def briefly(attempt: Attempt) -> str:
        absent = "not there" if attempt.folder in symptom.absent_folders else None
        return remarked(attempt.folder and words.folder(attempt.folder), attempt.remark or absent)

    users = {words.path(name): files for name, files in symptom.users.items()}
    files = list({file: None for some in users.values() for file in some})
    names, effect = listed([*users], 2), words.effect(symptom.failed[0])
    if isinstance(symptom.cause, HostLibrary) and symptom.cause.is_essential:
        effect = "None of the package's extension modules loads."
    elif symptom.is_unused_part_of_python and not words.is_logged:
        effect += " It came with Python, and matters only if you use it."
    who = words.whos(next(iter(users.values())) or files)
    lines = [f"{who} cannot find {names}" if files else f"{names} cannot be found"]
    if files and (len(files) == 1 or len(users) == 1):
        effect = f"{words.files(files, 'need')} {'it' if len(users) == 1 else 'them'}. {effect}"
    elif files:
        lines += [
            f"  {name}, for {words.path(some[0])}" + f" and {len(some) - 1} more" * bool(some[1:])
            for name, some in list(users.items())[:_MOST_NAMES]
            if some
        ]
    tried = places_tried(
        symptom.attempts, lambda step: listed([*dict.fromkeys(map(briefly, step))], 4)
    )
    return Wording(
        [*lines, effect],
        related=[(f, f"needs {words.shown(n)}") for n, some in symptom.users.items() for f in some],
        closing=["The loader tried:" if tried else None, *(f"  {line}" for line in tried)],
    )
