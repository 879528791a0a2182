from symgraph.faults.causes.other_c_library import OtherCLibrary
from symgraph.faults.words import Wording, Words, describe


@describe.register
def _(cause: OtherCLibrary, words: Words) -> Wording:
    who = words.who(cause.file)
    systems = "musl systems, such as Alpine" if cause.system == "musl" else "glibc systems"
    return Wording(
        [f"It is the C library of {systems}, so {who} was built for those."],
        words.by(f"install a build of {who} that is made for this system", cause.actions[0]),
    )
