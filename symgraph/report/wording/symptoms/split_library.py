from symgraph.faults.symptoms.split_library import LibrarySplit
from symgraph.faults.words import Wording, Words, describe


@describe.register
def _(symptom: LibrarySplit, words: Words) -> Wording:
    split = symptom.split
    first, second = words.who(split.winner), words.who(split.loser)
    fixes = [words.reorder(split.working_run)] if split.working_run else []
    advice = "try newer releases, which may not share that name"
    upgrades = [words.by(advice, action) for action in symptom.cause.actions if action.package]
    moved = split.harmed_in_reverse
    return Wording(
        [
            f"{first} and {second} each bring a different {split.name}",
            f"With {words.order(split.run)}, {words.file(split.user)} gets "
            f"{words.file(split.winner)} in place of its own copy.",
            f"It then uses two copies of one library, {words.path(split.own)} and "
            f"{words.path(split.other)}. The imports work, but calls can fail or crash, as neither "
            "copy knows the other's objects.",
            f"The other order does the same to {words.file(moved)}." if moved else None,
        ],
        ", or ".join([*fixes, *(upgrades or [advice]), "use them in separate processes"]),
        [
            (split.loser, "is shadowed"),
            (split.user, "gets the wrong copy"),
            (split.own, "is one copy"),
            (split.other, "is the other copy"),
        ],
    )
