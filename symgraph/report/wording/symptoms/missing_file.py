from symgraph.faults.symptoms.missing_file import BuildIncomplete, ImportFails, LibrariesDeleted
from symgraph.faults.words import Wording, Words, describe, roles
from symgraph.model.text import count, listed


@describe.register
def _deleted(symptom: LibrariesDeleted, words: Words) -> Wording:
    others, run, gone = symptom.paths[1:], symptom.run, symptom.gone_module
    return Wording(
        [f"{symptom.package.name} has lost {count(len(symptom.paths), 'library', 'libraries')}"],
        related=roles(others, "is gone too"),
        closing=[
            f"Also gone: {listed([*map(words.path, others)], 2)}." if others else None,
            f"{run.action} fails." if run else None,
            f"`import {gone}` no longer works. Removing a package with the same files does this."
            if gone and not run
            else None,
        ],
    )


@describe.register
def _import_fails(symptom: ImportFails, words: Words) -> Wording:
    run = symptom.run
    assert run
    may_mean_script = any(step.is_module and step.name.endswith(".py") for step in run.steps[-1:])
    return Wording(
        [
            f"{run.action} fails",
            f"{str(run.result.any_error).rstrip('.')}.",
            *([f"There is no file {run.name} in this folder either."] if may_mean_script else []),
        ],
        "check the name and the environment, or install the package that is missing",
    )


@describe.register
def _incomplete(symptom: BuildIncomplete, words: Words) -> Wording:
    assert symptom.run
    return Wording(
        [f"{symptom.run.action} fails", f"{words.path(symptom.subject)}: {symptom.error}."],
        "check that the build makes that module, exports its PyInit_ function, and packs it",
    )
