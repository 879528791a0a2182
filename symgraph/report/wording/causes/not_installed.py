from symgraph.faults.causes.not_installed import NotInstalled
from symgraph.faults.words import Wording, Words, describe


@describe.register
def _(cause: NotInstalled, words: Words) -> Wording:
    start = "That copy is used in place of another: " if cause.is_replaced else ""
    guess = "probably" if cause.has_similar_name else "perhaps"
    requires = f"{cause.pin.requirer} requires {cause.pin.name}"
    return Wording([f"{start}{requires}, which is not installed and is {guess} what provides it."])
