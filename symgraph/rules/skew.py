"""Why a library lacks what another was built to expect of it, and what to do about that."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from fnmatch import fnmatchcase

from symgraph.analysis.evidence import Evidence
from symgraph.analysis.search_paths import PIP_BUILD_FOLDER
from symgraph.environment.files import NativeFile
from symgraph.environment.ownership import Clash, Ownership
from symgraph.model.package import Package
from symgraph.rules import remedies
from symgraph.rules.absences import absent_provider
from symgraph.rules.rule import Place
from symgraph.rules.wording import Words


@dataclass(frozen=True)
class Cause:
    explanation: str | None
    fix: str
    related: tuple[tuple[Place, str], ...] = ()
    culprit: str | None = None
    """The name of the package at fault, if the records tell. Its effects are one finding."""


def broken_requirement(
    package: Package | None, provider: Package | None, ownership: Ownership
) -> Cause | None:
    """If `provider` is not the version or the variant that `package` asks for."""
    declared = ownership.requirement(package, provider)
    if provider is None or declared is None:
        return None
    # conda finds a version that suits all who ask. With pip, two pins are two faults.
    culprit = provider.name if provider.manager == "conda" else declared.text
    asks, build = f"{package} requires {declared.text}", ownership.installed[provider].build
    if declared.rejects(provider.version):
        explanation = f"{asks}, and {provider.version} is installed."
        return Cause(explanation, remedies.install(provider, declared), culprit=culprit)
    if build and not fnmatchcase(build, declared.build):
        explanation = f"{asks}, and the build {build} is installed."
        return Cause(explanation, remedies.install_build(declared), culprit=culprit)
    return None


def forced(package: Package | None, ownership: Ownership) -> Cause | None:
    """If it was put in past conda's solver, which leaves no requirement broken."""
    if package is None or package.manager != "conda":
        return None
    others = (
        other for other in ownership.installed if other.manager == "conda" and other != package
    )
    return next(filter(None, (broken_requirement(o, package, ownership) for o in others)), None)


@dataclass(frozen=True)
class Skew:
    """`user` needs something that `provider` does not have."""

    user: NativeFile
    provider: NativeFile
    evidence: Evidence
    would_serve: Callable[[NativeFile], bool]
    """Whether another file has what is lacking."""

    def cause(self) -> Cause:
        """The best supported explanation: what is on record comes before what is likely."""
        environment = self.evidence.environment
        return (
            self._overwritten()
            or self._stand_in()
            or self._broken_requirement()
            or self._isolated_build()
            or self._partly_overwritten()
            or self._altered()
            or forced(environment.owner(self.provider), environment.ownership)
            or self._better_copy()
            or self._mismatch()
        )

    @property
    def _name(self) -> str:
        """The name by which the loader finds the provider."""
        binary = self.provider.binary
        return os.path.basename((binary and binary.soname) or self.provider.path)

    def _overwritten(self) -> Cause | None:
        # What was overwritten may be only the link that leads to the provider.
        link = os.path.join(os.path.dirname(self.provider.path), self._name)
        paths = [self.provider.path, link, self.user.path]
        return next(map(self._clashed, self.evidence.environment.ownership.clashes(paths)), None)

    def _partly_overwritten(self) -> Cause | None:
        """The provider is a guess among its package's libraries, so the others count too."""
        owner = self.evidence.environment.owner(self.provider)
        needed = {need.name for need in self.user.binary.dependencies} if self.user.binary else ()
        for clash in self.evidence.clashes:
            if owner in clash.claims and os.path.basename(clash.path) in needed:
                return self._clashed(clash)
        return None

    def _clashed(self, clash: Clash) -> Cause:
        loser = next(package for package in clash.claims if package != clash.winner)
        path, by = Words(self.evidence).path(clash.path), clash.winner or "something else"
        if clash.winner and clash.winner.manager != loser.manager:
            by = f"{clash.winner.manager}'s {by}"
        explanation = f"{path} of {loser} was overwritten by {by}."
        return Cause(explanation, remedies.keep_one(clash.winner, loser), culprit=loser.name)

    def _altered(self) -> Cause | None:
        owner = self.evidence.environment.owner(self.provider)
        if owner is None or not self.evidence.environment.is_altered(self.provider):
            return None
        path = Words(self.evidence).path(self.provider)
        explanation = f"{path} is no longer the file that {owner} installed."
        return Cause(explanation, remedies.reinstall(owner), culprit=owner.name)

    def _stand_in(self) -> Cause | None:
        environment, words = self.evidence.environment, Words(self.evidence)
        for path, package in environment.ownership.lost_files(self._name).items():
            explanation = f"That copy stands in for {words.path(path)} of {package}, which is gone."
            related = ((path, "is gone"),)
            return Cause(explanation, remedies.reinstall(package), related, package.name)
        absence = absent_provider(self._name, environment.owner(self.user), environment.ownership)
        if absence and absence.is_namesake and environment.is_host_file(self.provider):
            explanation = f"That copy stands in for another: {absence.explanation}"
            return Cause(explanation, absence.fix, culprit=absence.requirement.name)
        return None

    def _broken_requirement(self) -> Cause | None:
        environment, ownership = self.evidence.environment, self.evidence.environment.ownership
        user, provider = environment.owner(self.user), environment.owner(self.provider)
        asked = broken_requirement(user, provider, ownership)
        return asked or broken_requirement(provider, user, ownership)

    def _isolated_build(self) -> Cause | None:
        for search_path in self.user.binary.search_paths if self.user.binary else ():
            for folder in filter(None, map(PIP_BUILD_FOLDER.search, search_path.folders)):
                explanation = (
                    f"Its {search_path.tag} points into {folder[0]}, so pip probably fetched "
                    f"another {Words(self.evidence).who(self.provider)} to build it."
                )
                command = remedies.rebuild(self.evidence.environment.owner(self.user))
                return Cause(explanation, f"rebuild it with {command}")
        return None

    def _better_copy(self) -> Cause | None:
        words = Words(self.evidence)
        for copy in self.evidence.environment.files_named(self._name):
            if copy is not self.provider and self.would_serve(copy):
                explanation = f"{words.file(copy)} would serve, but the loader does not pick it."
                fix = (
                    f"load {words.path(copy)} first, or remove the other copy from the search path"
                )
                return Cause(explanation, fix, ((copy, "would serve"),))
        return None

    def _mismatch(self) -> Cause:
        environment, words = self.evidence.environment, Words(self.evidence)
        user, provider = environment.owner(self.user), environment.owner(self.provider)
        who, whom = words.who(self.user), words.who(self.provider)
        if user and user == provider:
            return Cause("Files of different builds are probably mixed.", remedies.reinstall(user))
        if environment.is_host_file(self.provider):
            return Cause(None, f"install a newer {whom}, or a build of {who} made for this system")
        if user is None or provider is None:
            return Cause(None, f"use the {whom} that {who} was built against, or rebuild {who}")
        fix = f"install the {whom} that {user} was built against"
        if (user.manager == "conda") != (provider.manager == "conda"):
            explanation = f"{who} came from {user.manager}, and {whom} from {provider.manager}."
            return Cause(explanation, f"take both from one source, or {fix}")
        declared = environment.ownership.requirement(user, provider)
        loose = f"{user} requires only {declared.text}, which is too loose." if declared else None
        return Cause(loose, f"{fix}, or upgrade both: {remedies.upgrade(user, provider)}")
