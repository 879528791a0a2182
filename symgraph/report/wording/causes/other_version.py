from symgraph.faults.causes.other_version import OtherVersion
from symgraph.faults.words import Wording, Words, describe


@describe.register
def _(cause: OtherVersion, words: Words) -> Wording:
    line = f"The environment has another version of it: {words.file(cause.other)}."
    related = [(cause.other, "is another version")]
    if cause.pin:
        return Wording([line, *words.of(cause.pin).lines], related=related)
    fix = f"install the version of {words.who(cause.other)} that has {words.shown(cause.name)}"
    for upgrade in cause.actions[1:]:
        fix += words.by(f", or a build of {upgrade.package} made for this version", upgrade)
    return Wording([line], fix, related)
