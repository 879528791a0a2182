from symgraph.faults.symptoms.api_mismatch import ApiMismatch
from symgraph.faults.words import Wording, Words, describe, roles, sentence
from symgraph.simulate.evidence import Reach


@describe.register
def _(symptom: ApiMismatch, words: Words) -> Wording:
    api, refusal, lead = symptom.api, symptom.refusal, symptom.failed[0]
    installed = words.owner(symptom.provider) or words.path(symptom.provider)
    wanted = (
        f"{api.name} {refusal.first_release} or later" if refusal.first_release else api.old_abi
    )
    effect = words.effect(lead)
    if refusal.harm and lead.reach is not Reach.UNREACHED:
        effect = f"{sentence(lead.run.action)} works, {refusal.harm}."
    is_manual = symptom.cause.package is None
    return Wording(
        [
            f"{words.who(symptom.files[0])} was built for {wanted}, and {installed} is installed",
            f"{words.files(symptom.files, 'use')} the C API of {wanted}. {effect}",
            f'The error says "{refusal.message.partition(". ")[0]}".' if refusal.message else None,
        ],
        f"install {wanted}, or rebuild {words.who(symptom.files[0])}" if is_manual else None,
        [(symptom.provider, "has the other version"), *roles(symptom.files, "uses that C API")],
    )
