"""The file was built against another version of the library, and no record says which."""

from enum import Enum, auto

from symgraph.environment.files import NativeFile
from symgraph.environment.requirements import Pin
from symgraph.faults.cause import Cause, Mismatch, either, explains, restore
from symgraph.model.action import manual, upgrade


class Origin(Enum):
    """Where the provider comes from, compared with the file that needs it."""

    SAME_PACKAGE = auto()
    HOST = auto()
    UNKNOWN = auto()
    OTHER_MANAGER = auto()
    SAME_MANAGER = auto()


class VersionSkew(Cause, frozen=True):
    user: NativeFile
    provider: NativeFile
    origin: Origin
    loose_pin: Pin | None
    needs_upgrade: bool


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
    has_hint = pin is not None or origin in (Origin.SAME_PACKAGE, Origin.OTHER_MANAGER)
    needs_upgrade = mismatch.is_too_old and provider is not None and not has_hint
    if provider and needs_upgrade:
        actions = (upgrade(provider),)
    return VersionSkew(
        mismatch.user,
        mismatch.provider,
        origin,
        pin,
        needs_upgrade,
        kind="version-skew",
        package=provider,
        actions=actions,
    )
