from symgraph.faults.symptoms.named_library import NamedLibrariesMissing
from symgraph.faults.words import Wording, Words, describe, sentence
from symgraph.model.text import listed


@describe.register
def _(symptom: NamedLibrariesMissing, words: Words) -> Wording:
    names, run = symptom.names, symptom.run
    assert run
    return Wording(
        [
            f"{words.who(symptom.opener)} will not find {listed(names, 2)}",
            f"{words.file(symptom.opener)} opens libraries as it needs them, and names "
            f"{'these' if names[1:] else 'this one'}. {sentence(run.action)} works, but probably "
            f"not the code that needs {'them' if names[1:] else 'it'}.",
        ]
    )
