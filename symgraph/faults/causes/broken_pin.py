"""A package is installed in a version or a build that another package does not accept."""

from symgraph.environment.requirements import Pin
from symgraph.faults.base.cause import Cause, Mismatch, MissingLibrary, NoProvider, explains
from symgraph.faults.base.context import Context
from symgraph.faults.base.words import Wording, Words
from symgraph.faults.causes.not_installed import has_similar_name
from symgraph.faults.causes.stated import WrongVersion
from symgraph.model.action import install
from symgraph.model.package import Package


class BrokenPin(WrongVersion, frozen=True):
    pin: Pin
    provider: Package
    build: str | None
    """The provider's build, if that is at fault and not its version."""
    is_guess: bool

    def describe(self, words: Words) -> Wording:
        installed = f"the build {self.build}" if self.build else self.provider.version
        line = f"{self.pin.requirer} requires {self.pin}, and {installed} is installed."
        return Wording([f"{line} That is perhaps why." if self.is_guess else line])


def broken_pin(
    user: Package | None, provider: Package | None, context: Context, is_guess: bool = False
) -> BrokenPin | None:
    pin = context.requirements.broken(user, provider)
    if pin is None or provider is None:
        return None
    build = context.ownership.installed[provider].build if pin.allows(provider.version) else None
    # conda finds one version that meets all pins. With pip, two pins are two causes.
    key = ("version", provider.name if provider.manager == "conda" else str(pin))
    action = install(provider.name, provider.manager, pin.specifier)
    return BrokenPin(
        pin,
        provider,
        build,
        is_guess,
        package=provider,
        actions=(action,),
        key=key,
    )


def installed_by_force(package: Package | None, context: Context) -> BrokenPin | None:
    """conda's solver breaks no pin, so a package that does was installed with --no-deps."""
    if package is None or package.manager != "conda":
        return None
    users = context.conda_requirers.get(package.name, ())
    return next(filter(None, (broken_pin(user, package, context) for user in users)), None)


@explains(Mismatch, rank=300)
def _pin_between_user_and_provider(mismatch: Mismatch) -> Cause | None:
    context = mismatch.context
    user, provider = context.owner(mismatch.user), context.owner(mismatch.provider)
    return broken_pin(user, provider, context) or broken_pin(provider, user, context)


@explains(Mismatch, rank=700)
def _provider_was_forced(mismatch: Mismatch) -> Cause | None:
    return installed_by_force(mismatch.context.owner(mismatch.provider), mismatch.context)


@explains(NoProvider, rank=100)
def _pin_on_any_dependency(question: NoProvider) -> Cause | None:
    context, user = question.context, question.context.owner(question.user)
    providers = dict.fromkeys(map(context.owner, question.dependencies))
    return next(filter(None, (broken_pin(user, each, context) for each in providers)), None)


@explains(MissingLibrary, rank=500)
def _user_was_forced(missing: MissingLibrary) -> Cause | None:
    return installed_by_force(missing.package, missing.context)


@explains(MissingLibrary, rank=800)
def _pin_on_similar_name(missing: MissingLibrary) -> Cause | None:
    """Another version of a package may have no library of this name at all."""
    context = missing.context
    required = (context.ownership.named(p.name) for p in context.requirements.of(missing.package))
    similar = (each for each in required if each and has_similar_name(missing.name, each.name))
    found = (broken_pin(missing.package, each, context, is_guess=True) for each in similar)
    return next(filter(None, found), None)
