from symgraph.faults.symptoms.interrupted_load import LoadInterrupted
from symgraph.faults.words import Wording, Words, describe


@describe.register
def _(symptom: LoadInterrupted, words: Words) -> Wording:
    file, who = words.file(symptom.file), words.who(symptom.file)
    ending = f"was killed by {symptom.crash}" if symptom.crash else "ended"
    place = (
        f"the start-up code of {file} was running"
        if symptom.is_in_initialiser
        else f"the loader was setting up {file} and what that needs"
    )
    reason = "The files show no cause. It may be a bug, or a clash with a library loaded earlier."
    fix = f"try {who} alone in a new process. If that fails too, install another build of it"
    if symptom.crash == "SIGILL":
        reason = "That signal mostly means that the code was built for a newer processor."
        fix = f"install a build of {who} that is made for this processor"
    is_unexplained = symptom.cause.kind == "crash"
    return Wording(
        [
            f"{who} {'crashes' if symptom.crash else 'ends the process'} while it loads",
            f"The process {ending} while {place}.",
            reason if is_unexplained else None,
        ],
        fix if is_unexplained else None,
    )
