"""The file was built against another version of the library, and no record says which."""

from enum import Enum, auto

from symgraph.environment.files import NativeFile
from symgraph.environment.requirements import Pin
from symgraph.faults.base.cause import Cause, Mismatch, either, explains, restore
from symgraph.faults.base.words import Wording, Words
from symgraph.faults.causes.stated import WrongVersion
from symgraph.model.action import manual, upgrade


class Origin(Enum):
    """Where the provider comes from, compared with the file that needs it."""

    SAME_PACKAGE = auto()
    HOST = auto()
    UNKNOWN = auto()
    OTHER_MANAGER = auto()
    SAME_MANAGER = auto()


class VersionSkew(WrongVersion, frozen=True):
    user: NativeFile
    provider: NativeFile
    origin: Origin
    loose_pin: Pin | None
    needs_upgrade: bool

    @property
    def fix_even_as_warning(self) -> bool:
        """False if one package's own files do not match, since it was published that way."""
        return self.origin is not Origin.SAME_PACKAGE

    def describe(self, words: Words) -> Wording:
        who, whom, user = words.who(self.user), words.who(self.provider), words.owner(self.user)
        matching = f"install the {whom} that {user or who} was built against"
        if self.needs_upgrade:
            return Wording()
        if self.origin is Origin.SAME_PACKAGE:
            return Wording(["Files of different builds are probably mixed."])
        if self.origin is Origin.HOST:
            return Wording(fix=f"install a newer {whom}, or a build of {who} made for this system")
        if user is None or self.package is None:
            return Wording(fix=f"use the {whom} that {who} was built against, or rebuild {who}")
        if self.origin is Origin.OTHER_MANAGER:
            line = f"{who} came from {user.manager}, and {whom} from {self.package.manager}."
            return Wording([line], f"take both from one source, or {matching}")
        pin = self.loose_pin
        loose = f"{user} requires only {pin}, which is too loose." if pin else None
        return Wording([loose], words.by(f"{matching}, or upgrade both", self.actions[-1]))


@explains(Mismatch, rank=1000)
def _version_skew(mismatch: Mismatch) -> Cause:
    context, pin = mismatch.context, None
    user, provider = context.owner(mismatch.user), context.owner(mismatch.provider)
    matching = manual("matching-version", mismatch.provider.path)
    if user and user == provider:
        origin, actions = Origin.SAME_PACKAGE, restore(user, mismatch.user.path)
    elif context.environment.is_host_file(mismatch.provider):
        origin, actions = Origin.HOST, (matching,)
    elif user is None or provider is None:
        origin, actions = Origin.UNKNOWN, (matching,)
    elif (user.manager == "conda") != (provider.manager == "conda"):
        origin, actions = Origin.OTHER_MANAGER, either(manual("one-source"), matching)
    else:
        origin, actions = Origin.SAME_MANAGER, either(matching, upgrade(user, provider))
        pin = next(iter(context.requirements.between(user, provider)), None)
    has_hint = pin is not None or origin is Origin.SAME_PACKAGE
    needs_upgrade = mismatch.is_too_old and provider is not None and not has_hint
    if provider and needs_upgrade:
        actions = (upgrade(provider),)
    return VersionSkew(
        mismatch.user,
        mismatch.provider,
        origin,
        pin,
        needs_upgrade,
        package=provider,
        actions=actions,
    )
