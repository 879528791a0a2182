from symgraph.faults.symptoms.needs_preload import PreloadNeeded
from symgraph.faults.words import Wording, Words, describe, roles
from symgraph.model.text import listed


@describe.register
def _(symptom: PreloadNeeded, words: Words) -> Wording:
    lead, files, copies = symptom.failed[0], symptom.files, symptom.copies
    assert lead.working_run
    lacking = "symbols that it is not linked to"
    if copies:
        lacking = f"{listed(symptom.names)}, outside its search path at {words.file(copies[0])}"
    return Wording(
        [
            f"{words.who(files[0])} loads only after `import {lead.preload}`",
            f"{words.files(files, 'need')} {lacking}.",
            words.orders(lead.run, lead.working_run),
        ],
        f"`import {lead.preload}` first. Its maintainers can add that import to the package",
        [*roles(copies, "is outside the search path"), *roles(files[1:], "also needs it")],
    )
