from symgraph.faults.symptoms.clobbered_file import FilesClobbered
from symgraph.faults.words import Wording, Words, describe, roles, told_apart
from symgraph.model.text import count, listed


@describe.register
def _(symptom: FilesClobbered, words: Words) -> Wording:
    (lead, *rest), loser = symptom.clashes, symptom.loser
    winner = told_apart(lead.winner, loser) if lead.winner else "something else"
    others = [str(package) for package in lead.claims if package not in (lead.winner, loser)]
    return Wording(
        [f"{winner} overwrote a file of {told_apart(loser, lead.winner)}"],
        related=roles((clash.path for clash in rest), "is overwritten too"),
        closing=[
            f"{listed(others)} installed it too." if others else None,
            f"The same goes for {count(len(rest), 'other binary', 'other binaries')}."
            if rest
            else None,
            f"{loser.name} had made it a link, so that two names would be one library."
            if symptom.replaces_link
            else None,
        ],
    )
