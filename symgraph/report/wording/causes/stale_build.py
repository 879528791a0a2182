from symgraph.faults.causes.stale_build import StaleBuild
from symgraph.faults.words import Wording, Words, describe


@describe.register
def _(cause: StaleBuild, words: Words) -> Wording:
    installed = words.file(cause.installed)
    return Wording(
        [f"{cause.package} was compiled against another version than the one here: {installed}."],
        words.by(f"compile {cause.actions[0].package} again", cause.actions[0]),
        [(cause.installed, "is another version")],
    )
