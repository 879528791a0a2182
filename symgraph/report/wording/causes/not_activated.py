from symgraph.faults.causes.not_activated import NotActivated
from symgraph.faults.words import Wording, Words, describe


@describe.register
def _(cause: NotActivated, words: Words) -> Wording:
    command = words.command("conda", "activate", cause.actions[0].path or "")
    return Wording(
        [f"{words.file(cause.copy)} is on PATH only while the environment is activated."],
        f"activate it before you start Python or your editor: {command}",
        [(cause.copy, "is not on PATH")],
    )
