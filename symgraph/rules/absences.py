"""Which package that is not installed would have had a library.

A package that is gone leaves no list of its files. But those that required it still say so, and
libraries are mostly named after their packages.
"""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from difflib import SequenceMatcher

from symgraph.environment.ownership import Ownership
from symgraph.environment.records import Requirement
from symgraph.model.package import Package
from symgraph.rules import remedies

_LEAST_LIKENESS = 3


@dataclass(frozen=True)
class Absence:
    requirer: Package
    requirement: Requirement
    is_namesake: bool
    """Its name is like the library's."""

    @property
    def explanation(self) -> str:
        guess = "probably" if self.is_namesake else "perhaps"
        return (
            f"{self.requirer} requires {self.requirement.name}, which is not installed and is "
            f"{guess} what provides it."
        )

    @property
    def fix(self) -> str:
        absent = Package(self.requirement.name, "", self.requirer.manager)
        return remedies.install(absent, self.requirement)


def absent_provider(library: str, user: Package | None, ownership: Ownership) -> Absence | None:
    """The unmet requirement of `user` that best accounts for the lack of `library`."""
    unmet = list(_unmet(user, ownership))
    if not unmet:
        return None
    requirer, requirement = max(unmet, key=lambda each: _likeness(library, each[1].name))
    is_alike = is_namesake(library, requirement.name)
    # A solver leaves nothing unmet. pip does, with --no-deps and for other platforms.
    is_only_suspect = requirer == user and requirer.manager == "conda" and len(unmet) == 1
    return Absence(requirer, requirement, is_alike) if is_alike or is_only_suspect else None


def is_namesake(library: str, package: str) -> bool:
    shortest = min(len(_stem(library)), len(_stem(package)))
    return _likeness(library, package) >= max(_LEAST_LIKENESS, shortest / 3)


def _unmet(user: Package | None, ownership: Ownership) -> Iterator[tuple[Package, Requirement]]:
    """The nearest first. A conda package may stand for another, so those are followed."""
    pending = [user] if user in ownership.installed else []
    for package in pending:
        for requirement in ownership.installed[package].requirements():
            provider = ownership.named(requirement.name)
            if provider is None and not requirement.name.startswith("__"):  # `__glibc` is the host
                yield package, requirement
            elif provider and package.manager == "conda" and provider not in pending:
                pending.append(provider)


def _stem(name: str) -> str:
    return os.path.basename(name).lower().removeprefix("lib").partition(".")[0]


def _likeness(library: str, package: str) -> int:
    """The length of what they share. A few letters amid a library's name are there by chance."""
    match = SequenceMatcher(None, _stem(library), _stem(package)).find_longest_match()
    return match.size if match.a == 0 or match.size > _LEAST_LIKENESS else 0
