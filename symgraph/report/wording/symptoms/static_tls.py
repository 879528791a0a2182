from symgraph.faults.symptoms.static_tls import StaticTlsFull
from symgraph.faults.words import Wording, Words, describe, roles, sentence


@describe.register
def _(symptom: StaticTlsFull, words: Words) -> Wording:
    failure, run = symptom.failure, symptom.failed[0].run
    file, size = failure.image.file, failure.image.binary.elf.tls_size
    users = [image.file for image in failure.users]
    fix = None
    if symptom.cause.kind == "static-tls":
        preload, tunable = map(words.do, symptom.cause.actions)
        fix = f"load it at start-up with {preload}, or make more room with {tunable}"
    return Wording(
        [
            f"{words.who(file)} does not fit in the static TLS block",
            f"{words.file(file)} needs {size:,} bytes of static thread-local space, and "
            f"{failure.available:,} are left for libraries that load after start-up.",
            f"{words.files(users)} took some before it." if users else None,
            f"{sentence(words.order(run))} fails."
            if run.steps[1:]
            else words.effect(symptom.failed[0]),
        ],
        fix,
        roles(users, "took static space"),
    )
