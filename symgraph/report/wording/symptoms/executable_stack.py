from symgraph.faults.symptoms.executable_stack import StackRefused
from symgraph.faults.words import Wording, Words, describe, roles


@describe.register
def _(symptom: StackRefused, words: Words) -> Wording:
    files = symptom.files
    newer = [words.by("try a newer build", upgrade) for upgrade in symptom.cause.actions[:-1]]
    clear = f"clear the flag: {words.command('patchelf', '--clear-execstack', files[0].path)}"
    return Wording(
        [
            f"{words.who(files[0])} asks for an executable stack",
            f"{words.files(files, 'ask')} for one, which dlopen refuses from glibc 2.41 on.",
            words.effect(symptom.failed[0]),
        ],
        ", or ".join([*newer, clear]),
        roles(files[1:], "asks for one too"),
    )
