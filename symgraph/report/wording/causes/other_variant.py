from symgraph.faults.causes.other_variant import OtherVariant
from symgraph.faults.words import Wording, Words, describe


@describe.register
def _(cause: OtherVariant, words: Words) -> Wording:
    who, whom, variant = words.who(cause.user), words.who(cause.plain), cause.variant
    fixes = [f"install the build of {who} that matches", f"a build of {whom} for {variant}"]
    if len(cause.actions) == len(fixes):
        fixes = [words.by(*pair) for pair in zip(fixes, cause.actions, strict=True)]
    return Wording(
        [
            f"{words.owner(cause.user) or who} is a build for {variant}, and {cause.package} "
            f"is not: it has {words.path(cause.plain)}, but no {cause.name}."
        ],
        ", or ".join(fixes),
        [(cause.plain, "is of another variant")],
    )
