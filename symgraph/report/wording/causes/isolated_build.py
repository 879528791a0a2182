from symgraph.faults.causes.isolated_build import IsolatedBuild
from symgraph.faults.words import Wording, Words, describe


@describe.register
def _(cause: IsolatedBuild, words: Words) -> Wording:
    line = (
        f"Its {cause.tag} points into {cause.folder}, so pip probably fetched another "
        f"{words.who(cause.provider)} to build it."
    )
    return Wording([line], words.by("rebuild it with pip's --no-build-isolation", cause.actions[0]))
