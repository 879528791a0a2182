import os

from symgraph.faults.symptoms.missing_version import VersionsMissing
from symgraph.faults.words import Wording, Words, describe, roles
from symgraph.model.text import listed


@describe.register
def _(symptom: VersionsMissing, words: Words) -> Wording:
    files, provider = symptom.files, symptom.provider.file
    name, whos = os.path.basename(symptom.provider.path), words.whos(files)
    headline, has = f"{name} is not the build that {whos} expects", "has"
    if symptom.is_too_old:
        headline, has = f"{name} is too old for {whos}", "goes up to"
    needs = f"{words.files(files, 'need')} {listed(symptom.versions)} of {words.file(provider)}"
    return Wording(
        [headline, f"{needs}, which {has} {symptom.newest or 'no such versions'}."],
        related=[(provider, "lacks the version"), *roles(files[1:], "also needs it")],
        closing=[words.effect(symptom.failed[0])],
    )
