from symgraph.faults.causes.host_library import HostLibrary
from symgraph.faults.words import Wording, Words, describe


@describe.register
def _(cause: HostLibrary, words: Words) -> Wording:
    if cause.is_essential:
        fix = f"install {cause.comes_with}, or on a cluster load its module"
        return Wording([f"It comes with {cause.comes_with}."], fix)
    if supplier := cause.comes_with:
        fix = f"install {supplier}"
        fix = fix if words.is_logged else f"none, unless you need it: then {fix}"
        return Wording([f"It comes with {supplier}."], fix)
    if cause.other:
        line = f"The host has another version of {cause.name}: {words.shown(cause.other.path)}."
        return Wording([line], related=[(cause.other, "is another version")])
    return Wording()
