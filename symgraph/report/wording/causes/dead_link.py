from symgraph.faults.causes.dead_link import DeadLink
from symgraph.faults.words import Wording, Words, describe


@describe.register
def _(cause: DeadLink, words: Words) -> Wording:
    link = f"{words.path(cause.path)} is a link to {cause.target}, which is not there."
    deeper = words.of(cause.deeper).lines if cause.deeper else ()
    return Wording([link, *deeper], related=[(cause.path, "is a dead link")])
