import os

from symgraph.binary.record import Kind
from symgraph.faults.causes.off_search_path import OffSearchPath
from symgraph.faults.words import Wording, Words, describe, roles


@describe.register
def _(cause: OffSearchPath, words: Words) -> Wording:
    copy, user = cause.copies[0], cause.user
    first = f"load {words.path(copy)} first"
    if cause.entry:
        way = cause.actions[0]
        return Wording(
            [f"{words.file(copy)} would work, but {way.variable} leads to {cause.entry} first."],
            f"{words.do(way)} for this program only, or {first}",
            [(copy, "would work")],
        )
    if cause.is_replaced:
        return Wording(
            [f"{words.file(copy)} would work, but the loader does not pick it."],
            f"{first}, or remove the other copy from the search path",
            [(copy, "would work")],
        )
    fix = f"load it by its full path, {words.shown(copy.path)}"
    if user:
        folder, name = os.path.split(user.path)
        fix = f"add the folder of {os.path.basename(copy.path)} to the search for {name}"
        if origin := words.loader.ORIGIN:
            relative = os.path.relpath(os.path.dirname(copy.path), folder)
            fix = f"give {name} the search path {origin}/{relative}".removesuffix("/.")
        fix = fix if user.binary and user.binary.kind is Kind.PROGRAM else f"{first}, or {fix}"
    if cause.actions[0].variable:
        fix = f"{words.do(cause.actions[0])} for this program only, or {fix}"
    line = f"It is outside the search path, at {words.files(cause.copies)}."
    return Wording([line], fix, roles(cause.copies, "is outside the search path"))
