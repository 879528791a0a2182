from symgraph.diagnosis.logged_mismatch import LoggedMismatch
from symgraph.report.wording.words import Wording, Words, describe


@describe.register
def _(symptom: LoggedMismatch, words: Words) -> Wording:
    who, whom = words.who(symptom.user), words.who(symptom.provider)
    user, provider = words.owner(symptom.user) or who, words.owner(symptom.provider) or whom
    is_own = user == provider
    return Wording(
        [
            f"{who}'s modules do not fit each other"
            if is_own
            else f"{who} was built for another version of {whom}",
            f"{symptom.module} ({user}) expects another {symptom.needed} than {provider} has.",
            "The log shows this. The files alone do not, so only running it again can prove a fix.",
        ],
        related=[(symptom.provider, "has the other version")],
    )
