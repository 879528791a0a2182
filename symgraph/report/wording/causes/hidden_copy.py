from symgraph.faults.causes.hidden_copy import CopyHidden
from symgraph.faults.words import MOST_ITEMS, Wording, Words, describe
from symgraph.model.action import Action
from symgraph.model.groups import grouped
from symgraph.model.text import listed


@describe.register
def _(cause: CopyHidden, words: Words) -> Wording:
    def named(name: str, path: str) -> str:
        return f"{cause.owners[path] or name} at {words.shown(path)}"

    def step(action: Action) -> str:
        if action.variable:
            return words.do(action)
        if words.completed(action).command:
            return words.by(f"remove the first {action.package}", action)
        return f"remove {words.shown(action.path or '')}"

    copies = cause.hiding.copies
    lines = [
        f"{named(copy.name, copy.first)} hides {named(copy.name, copy.hidden)}."
        for copy in copies[:MOST_ITEMS]
    ]
    why = "That folder comes first on the search path."
    if cause.variable:
        why = f"{cause.variable} puts that folder first."
    elif cause.is_user_folder:
        why = "Python searches the user's own site folder before the environment."
    hidden = listed([str(cause.owners[copy.hidden] or copy.name) for copy in copies])
    options = grouped(cause.actions, lambda action: action.option)
    return Wording(
        [*lines, f"{why} With the hidden {hidden}, the load works."],
        ", or ".join(", then ".join(map(step, option)) for option in options),
        [
            pair
            for copy in copies
            for pair in ((copy.first, "comes first"), (copy.hidden, "is hidden"))
        ],
    )
