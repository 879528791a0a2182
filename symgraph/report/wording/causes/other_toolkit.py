from symgraph.faults.causes.other_toolkit import OtherToolkit
from symgraph.faults.words import Wording, Words, describe


@describe.register
def _(cause: OtherToolkit, words: Words) -> Wording:
    who = words.who(cause.user)
    needed, present = (f"{cause.toolkit} {major}" for major in (cause.needed, cause.present))
    fix = f"install a build of {who} for {present}"
    if cause.actions[0].package:
        fix = words.by(f"{fix}, which a newer release may be", cause.actions[0])
    return Wording(
        [
            f"{cause.package or who} is built for {needed}, and the environment has {present}: "
            f"{words.file(cause.other)}."
        ],
        f"{fix}, or put the libraries of {needed} on the search path",
        [(cause.other, "is another version")],
    )
