from symgraph.diagnosis.causes.host_library import HostLibrary
from symgraph.report.wording.words import Wording, Words, describe


@describe.register
def _(cause: HostLibrary, words: Words) -> Wording:
    if supplier := cause.comes_with:
        fix = f"none, unless you need it: then install {supplier}"
        return Wording([f"It comes with {supplier}."], fix)
    return Wording()
