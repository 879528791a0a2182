"""The environment has the library in another major version."""

from symgraph.environment.files import NativeFile
from symgraph.environment.names import is_bundled_name
from symgraph.faults.cause import Cause, MissingLibrary, either, explains
from symgraph.faults.causes.broken_pin import BrokenPin, broken_pin, installed_by_force
from symgraph.faults.context import library_name
from symgraph.model.action import manual, upgrade
from symgraph.model.package import Package


class OtherVersion(Cause, frozen=True):
    name: str
    other: NativeFile
    user: Package | None
    pin: BrokenPin | None


@explains(MissingLibrary, rank=750)
def _other_version(missing: MissingLibrary) -> Cause | None:
    context, user = missing.context, missing.package
    # Wheels carry private copies of common libraries, which were never meant for this user.
    others = [
        file
        for file in context.other_versions(missing.name)
        if is_bundled_name(missing.name) or not is_bundled_name(library_name(file))
    ]
    if not others:
        return None
    others.sort(key=lambda file: file.path.endswith(".so"))  # a name with a version says more
    other = max(others, key=lambda f: bool(context.requirements.between(user, context.owner(f))))
    provider = context.owner(other)
    pin = broken_pin(user, provider, context) or installed_by_force(provider, context)
    newer = upgrade(user) if user and user != provider else None
    return OtherVersion(
        missing.failure.name,
        other,
        user,
        pin,
        kind="version-skew",
        package=provider,
        actions=pin.actions if pin else either(manual("matching-version", other.path), newer),
        key=pin.key if pin else provider and ("version", provider.name),
    )
