from symgraph.faults.causes.overwritten_file import OverwrittenFile
from symgraph.faults.words import Wording, Words, describe, told_apart


@describe.register
def _(cause: OverwrittenFile, words: Words) -> Wording:
    winner, loser, fix = cause.winner, cause.loser, words.do(*cause.actions)
    by = str(winner or "something else")
    if winner and winner.manager == loser.manager == "conda":
        fix = f"remove one of them, or move to builds that do not overlap: {fix}"
    elif winner:
        by = by if winner.manager == loser.manager else f"{winner.manager}'s {by}"
        fix = f"keep only one of them. To keep {told_apart(loser, winner)}: {fix}"
    return Wording([f"{words.path(cause.path)} of {loser} was overwritten by {by}."], fix)
