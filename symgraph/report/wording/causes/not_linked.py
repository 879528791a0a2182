from symgraph.faults.causes.not_linked import NotLinked
from symgraph.faults.words import Wording, Words, describe


@describe.register
def _(cause: NotLinked, words: Words) -> Wording:
    who, file = words.who(cause.user), cause.exporter
    if file is None:
        return Wording(
            ["It was probably linked without a library that it uses."],
            f"rebuild {who} with the library that defines them, or install another build",
        )
    state = "was loaded without RTLD_GLOBAL" if cause.is_loaded else "is not loaded"
    return Wording(
        [f"{words.file(file)} has it, but is not a dependency and {state}."],
        f"link {who} against {words.path(file)}, or first load that with RTLD_GLOBAL",
        [(file, "has the symbol, out of scope")],
    )
