from symgraph.faults.causes.version_skew import Origin, VersionSkew
from symgraph.faults.words import Wording, Words, describe


@describe.register
def _(cause: VersionSkew, words: Words) -> Wording:
    who, whom, user = words.who(cause.user), words.who(cause.provider), words.owner(cause.user)
    matching = f"install the {whom} that {user or who} was built against"
    if cause.needs_upgrade:
        return Wording()
    if cause.origin is Origin.SAME_PACKAGE:
        return Wording(["Files of different builds are probably mixed."])
    if cause.origin is Origin.HOST:
        return Wording(fix=f"install a newer {whom}, or a build of {who} made for this system")
    if user is None or cause.package is None:
        return Wording(fix=f"use the {whom} that {who} was built against, or rebuild {who}")
    if cause.origin is Origin.OTHER_MANAGER:
        line = f"{who} came from {user.manager}, and {whom} from {cause.package.manager}."
        return Wording([line], f"take both from one source, or {matching}")
    pin = cause.loose_pin
    loose = f"{user} requires only {pin}, which is too loose." if pin else None
    return Wording([loose], words.by(f"{matching}, or upgrade both", cause.actions[-1]))
