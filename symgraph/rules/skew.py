"""Why a library lacks what another was built to expect of it, and what to do about that."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from fnmatch import fnmatchcase

from symgraph.analysis.evidence import Evidence
from symgraph.analysis.search_paths import PIP_BUILD_FOLDER
from symgraph.environment.files import NativeFile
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
        return (
            self._overwritten()
            or self._stand_in()
            or self._broken_requirement()
            or self._isolated_build()
            or self._better_copy()
            or self._mismatch()
        )

    def _overwritten(self) -> Cause | None:
        environment, words = self.evidence.environment, Words(self.evidence)
        # What was overwritten may be only the link by which the loader finds the provider.
        soname = self.provider.binary.soname if self.provider.binary else None
        link = os.path.join(os.path.dirname(self.provider.path), soname or "")
        for clash in environment.ownership.clashes([self.provider.path, link, self.user.path]):
            loser = next(package for package in clash.claims if package != clash.winner)
            by = clash.winner or "something else"
            explanation = f"{words.path(clash.path)} of {loser} was overwritten by {by}."
            return Cause(explanation, remedies.keep_one(clash.winner, loser))
        return None

    def _stand_in(self) -> Cause | None:
        words, binary = Words(self.evidence), self.provider.binary
        environment = self.evidence.environment
        name = os.path.basename((binary and binary.soname) or self.provider.path)
        for path, package in environment.ownership.lost_files(name).items():
            explanation = f"That copy stands in for {words.path(path)} of {package}, which is gone."
            return Cause(explanation, remedies.reinstall(package), ((path, "is gone"),))
        absence = absent_provider(name, environment.owner(self.user), environment.ownership)
        if absence and absence.is_namesake and environment.is_host_file(self.provider):
            return Cause(f"That copy stands in for another: {absence.explanation}", absence.fix)
        return None

    def _broken_requirement(self) -> Cause | None:
        environment = self.evidence.environment
        user, provider = environment.owner(self.user), environment.owner(self.provider)
        for one, other in ((user, provider), (provider, user)):
            declared = environment.ownership.requirement(one, other)
            if other and declared and declared.rejects(other.version):
                explanation = f"{one} requires {declared.text}, and {other.version} is installed."
                return Cause(explanation, remedies.install(other, declared))
            build = environment.ownership.installed[other].build if other and declared else None
            if declared and build and not fnmatchcase(build, declared.build):
                explanation = f"{one} requires {declared.text}, and the build {build} is installed."
                return Cause(explanation, remedies.install_build(declared))
        return None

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
        words, binary = Words(self.evidence), self.provider.binary
        name = os.path.basename((binary and binary.soname) or self.provider.path)
        for copy in self.evidence.environment.files_named(name):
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
