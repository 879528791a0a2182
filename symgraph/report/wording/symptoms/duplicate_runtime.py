from symgraph.faults.symptoms.duplicate_runtime import RuntimeDuplicated
from symgraph.faults.words import Wording, Words, describe, roles, sentence


@describe.register
def _(symptom: RuntimeDuplicated, words: Words) -> Wording:
    found, run = symptom.runtimes, symptom.runtimes.run
    return Wording(
        [
            f"{len(found.copies)} {found.kind} runtimes share one process",
            f"{sentence(words.order(run) if run.steps else run.action)} brings in:",
            *(f"  {words.file(copy)}" for copy in found.copies),
            found.harm,
        ],
        f"take the packages that use {found.kind} from one source, so that they share a runtime",
        roles(symptom.all_copies, f"is another {found.kind} runtime"),
    )
