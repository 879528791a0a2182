"""What became of a library that the loader did not find, and how to get it back."""

import os
import re
from dataclasses import dataclass, replace
from fnmatch import fnmatch
from functools import cache, cached_property

from symgraph.analysis.evidence import Evidence
from symgraph.binary.record import Kind
from symgraph.environment.files import NativeFile
from symgraph.loader.failures import LibraryNotFound
from symgraph.model.known import read_table
from symgraph.rules import remedies
from symgraph.rules.absences import Absence, absent_provider, is_namesake
from symgraph.rules.skew import Cause, broken_requirement, forced
from symgraph.rules.wording import Words

_VERSION_IN_NAME = re.compile(r"(-[0-9a-f]{8})*([-.]?\d[\d.]*)?\.(so|dylib|dll)(\.\d.*)?$", re.I)
_C_LIBRARIES = {
    "musl systems, such as Alpine": re.compile(r"(libc\.|ld-)musl-\w+\.so\.1"),
    "glibc systems": re.compile(r"ld-linux[-\w]*\.so\.\d"),
}


def whereabouts(failure: LibraryNotFound, evidence: Evidence) -> Cause:
    """The best supported explanation: what is on record comes before what is likely."""
    search = _Search(failure, evidence)
    return (
        search.deleted()
        or search.other_c_library()
        or search.dead_link()
        or search.mistyped()
        or forced(search.user, evidence.environment.ownership)
        or search.uninstalled(namesake_only=True)
        or search.off_the_path()
        or search.of_the_machine()
        or search.other_version()
        or search.wrong_version()
        or search.uninstalled(namesake_only=False)
        or Cause(None, f"install the package that provides {search.name}, here or on the host")
    )


def is_machines(failure: LibraryNotFound, evidence: Evidence) -> bool:
    """Whether it is left to the machine to have, and no package was meant to bring it."""
    search = _Search(failure, evidence)
    if not comes_with(failure.name) or search.deleted():
        return False
    is_condas = search.user is not None and search.user.manager == "conda"
    return not (is_condas and search.uninstalled(namesake_only=True))


@dataclass
class _Search:
    failure: LibraryNotFound
    evidence: Evidence

    def __post_init__(self) -> None:
        self.environment, self.words = self.evidence.environment, Words(self.evidence)
        self.name = os.path.basename(self.failure.name)
        requester = self.failure.requester
        self.user = self.environment.owner(requester.file) if requester else None

    def deleted(self, name: str | None = None) -> Cause | None:
        for path, package in self.environment.ownership.lost_files(name or self.name).items():
            explanation = f"{package} installed {self.words.path(path)}, and it is gone."
            return Cause(
                explanation, remedies.reinstall(package), ((path, "is gone"),), package.name
            )
        return None

    def other_c_library(self) -> Cause | None:
        requester = self.failure.requester
        for system, pattern in _C_LIBRARIES.items():
            if requester and pattern.fullmatch(self.name):
                who = self.words.who(requester.file)
                fix = f"install a build of {who} that is made for this system"
                return Cause(
                    f"It is the C library of {system}, so {who} was built for those.",
                    f"{fix}: {remedies.reinstall(self.user)}" if self.user else fix,
                )
        return None

    def dead_link(self) -> Cause | None:
        ownership = self.environment.ownership
        for path, target in self.environment.dead_links(self.name).items():
            owner = ownership.owner(path)
            cause = self.deleted(target) or _absent(absent_provider(target, owner, ownership))
            link = f"{self.words.path(path)} is a link to {target}, which is not there."
            related = ((path, "is a dead link"),)
            if cause is None:
                return Cause(link, remedies.reinstall(owner), related)
            return Cause(f"{link} {cause.explanation}", cause.fix, related, cause.culprit)
        return None

    def mistyped(self) -> Cause | None:
        """A file that was asked for by hand, and not as a dependency."""
        name = self.failure.name
        if self.failure.requester or self.environment.files_named(self.name):
            return None
        if name != self.name:
            return Cause("There is no file at that path.", "correct the path, or restore the file")
        if self.evidence.is_sequence and self.environment.files.binary(name):
            explanation = "The loader does not look in the working folder, where it lies."
            return Cause(explanation, f"write it as ./{name}")
        return None

    def uninstalled(self, namesake_only: bool) -> Cause | None:
        absence = self._absence
        return _absent(absence) if absence and (absence.is_namesake or not namesake_only) else None

    def off_the_path(self) -> Cause | None:
        if copies := self.environment.files_named(self.name):
            explanation = f"{self.name} lies off the search path, at {self.words.files(copies)}."
            related = tuple((copy, "lies here") for copy in copies)
            return Cause(explanation, self._way_to(copies[0]), related)
        return None

    def of_the_machine(self) -> Cause | None:
        if supplier := comes_with(self.name):
            fix = f"none, unless you need it: then install {supplier}"
            return Cause(f"It comes with {supplier}.", fix)
        return None

    def other_version(self) -> Cause | None:
        environment, words, user = self.environment, self.words, self.user
        stem = _VERSION_IN_NAME.sub("", self.name.lower())
        names = sorted(name for name in environment.library_names() if name.startswith(stem))
        others = (name for name in names if _VERSION_IN_NAME.sub("", name) == stem != name)
        relatives = [file for other in others for file in environment.files_named(other)]
        if not relatives:
            return None

        # Wheels carry private copies of common libraries, which were never meant for this user.
        def is_required(file: NativeFile) -> bool:
            return environment.ownership.requirement(user, environment.owner(file)) is not None

        relative = max(relatives, key=is_required)
        provider = environment.owner(relative)
        explanation = f"The environment has another version of it: {words.file(relative)}."
        fix = f"install the version of {words.who(relative)} that has {self.failure.name}"
        declared = environment.ownership.requirement(user, provider)
        if provider and declared and declared.rejects(provider.version):
            explanation += f" {user} requires {declared.text}."
            fix = remedies.install(provider, declared)
        elif user and user != provider:
            fix += f", or a build of {user.name} made for this one: {remedies.upgrade(user)}"
        related = ((relative, "is another version"),)
        return Cause(explanation, fix, related, provider.name if provider else None)

    def wrong_version(self) -> Cause | None:
        """Another version of a package may have no library of this name at all."""
        ownership = self.environment.ownership
        namesakes = (p for p in ownership.installed if is_namesake(self.name, p.name))
        for package in namesakes:
            if cause := broken_requirement(self.user, package, ownership):
                return replace(cause, explanation=f"{cause.explanation} That is perhaps why.")
        return None

    @cached_property
    def _absence(self) -> Absence | None:
        return absent_provider(self.name, self.user, self.environment.ownership)

    def _way_to(self, copy: NativeFile) -> str:
        if self.failure.requester is None:
            return f"load it by its full path, {copy.path}"
        way = self.words.search_path(self.failure.requester.file, copy)
        is_program = self.failure.requester.binary.kind is Kind.PROGRAM
        return way if is_program else f"load {self.words.path(copy)} first, or {way}"


def _absent(absence: Absence | None) -> Cause | None:
    return (
        Cause(absence.explanation, absence.fix, (), absence.requirement.name) if absence else None
    )


def comes_with(name: str) -> str | None:
    name = os.path.basename(name).lower()
    suppliers = _machine_libraries().items()
    return next(
        (who for who, globs in suppliers if any(fnmatch(name, g.lower()) for g in globs)), None
    )


@cache
def _machine_libraries() -> dict[str, list[str]]:
    return read_table(__package__, "machine_libraries.toml")
