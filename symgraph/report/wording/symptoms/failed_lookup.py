from symgraph.faults.symptoms.failed_lookup import LookupFails
from symgraph.faults.words import Wording, Words, describe, roles, sentence
from symgraph.model.text import listed


@describe.register
def _(symptom: LookupFails, words: Words) -> Wording:
    run, source, copy = symptom.run, symptom.source, symptom.copy
    assert run
    assert source
    owner = words.environment.ownership.owner(source.file)
    who = owner.name if owner else run.name.partition(".")[0]
    names = listed([f'"{name}"' for name in symptom.names])
    error = run.result.error or run.result.passed_error or "an error"
    return Wording(
        [
            f"{who} cannot find the {symptom.names[0]} library",
            f"{words.source(source)} asks find_library for {names}, and there is none.",
            f"{sentence(run.action)} fails with {error.rstrip('.')}.",
            f"find_library does not look at {words.file(copy)}." if copy else None,
        ],
        related=roles([copy], "is outside the search path"),
    )
