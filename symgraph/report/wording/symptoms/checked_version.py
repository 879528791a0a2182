from symgraph.faults.symptoms.checked_version import VersionChecked
from symgraph.faults.words import Wording, Words, describe


@describe.register
def _(symptom: VersionChecked, words: Words) -> Wording:
    action, who = symptom.cause.actions[0], words.who(symptom.program)
    return Wording(
        [
            f"{action.variable} gives {who} another version of {symptom.name}",
            f"{words.file(symptom.program)} gets {words.file(symptom.winner)} in place of "
            f"{words.file(symptom.loser)}.",
            f'It checks that library\'s version, and may stop with "{symptom.complaint}".',
        ],
        words.by(f"take {words.shown(action.value or '')} out of {action.variable}", action),
        [
            (symptom.winner, "wins"),
            (symptom.loser, "is shadowed"),
            (symptom.program, "gets the wrong copy"),
        ],
    )
