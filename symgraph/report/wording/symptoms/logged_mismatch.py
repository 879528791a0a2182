from symgraph.faults.symptoms.logged_mismatch import LoggedMismatch
from symgraph.faults.words import Wording, Words, describe


@describe.register
def _(symptom: LoggedMismatch, words: Words) -> Wording:
    who, whom = words.who(symptom.user), words.who(symptom.provider)
    user = words.owner(symptom.user) or who
    provider = words.owner(symptom.provider) or words.file(symptom.provider)
    is_own = user == provider
    return Wording(
        [
            f"{who}'s modules do not fit each other"
            if is_own
            else f"{who} was built for another version of {whom}",
            f"{symptom.module} ({user}) expects another {symptom.needed} than that of {provider}.",
            "The log shows this. The files alone do not, so only running it again can prove a fix.",
        ],
        related=[(symptom.provider, "has the other version")],
    )
