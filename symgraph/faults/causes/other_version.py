"""The environment has the library in another major version."""

from symgraph.environment.files import NativeFile
from symgraph.environment.names import is_bundled_name
from symgraph.faults.base.cause import Cause, MissingLibrary, either, explains
from symgraph.faults.base.context import library_name
from symgraph.faults.base.words import Wording, Words
from symgraph.faults.causes.broken_pin import BrokenPin, broken_pin, installed_by_force
from symgraph.faults.causes.stated import WrongVersion
from symgraph.model.action import manual, upgrade
from symgraph.model.package import Package


class OtherVersion(WrongVersion, frozen=True):
    name: str
    other: NativeFile
    user: Package | None
    pin: BrokenPin | None

    @property
    def fix_even_as_warning(self) -> bool:
        """False if one package's own files do not match, since it was published that way."""
        return self.user is None or self.user != self.package

    def describe(self, words: Words) -> Wording:
        line = f"The environment has another version of it: {words.file(self.other)}."
        related = [(self.other, "is another version")]
        if self.pin:
            return Wording([line, *self.pin.describe(words).lines], related=related)
        fix = f"install the version of {words.who(self.other)} that has {words.shown(self.name)}"
        for newer in self.actions[1:]:
            fix += words.by(f", or a build of {newer.package} made for this version", newer)
        return Wording([line], fix, related)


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
        package=provider,
        actions=pin.actions if pin else either(manual("matching-version", other.path), newer),
        key=pin.key if pin else provider and ("version", provider.name),
    )
