"""A package that is required, and not installed, would have had the library.

A package that is gone leaves no list of its files. But those that required it still say so, and
libraries are mostly named after their packages.
"""

import os
from collections.abc import Iterator
from difflib import SequenceMatcher

from symgraph.environment.requirements import Pin
from symgraph.faults.base.cause import Cause, Mismatch, MissingLibrary, explains
from symgraph.faults.base.context import Context
from symgraph.faults.base.words import Wording, Words
from symgraph.model.action import install
from symgraph.model.package import Package

_FEWEST_SHARED_LETTERS = 3


class NotInstalled(Cause, frozen=True):
    kind = "not-installed"

    pin: Pin
    has_similar_name: bool
    is_replaced: bool
    """The loader took the host's copy in its place."""

    def describe(self, words: Words) -> Wording:
        start = "That copy is used in place of another: " if self.is_replaced else ""
        guess = "probably" if self.has_similar_name else "perhaps"
        requires = f"{self.pin.requirer} requires {self.pin.name}"
        return Wording(
            [f"{start}{requires}, which is not installed and is {guess} what provides it."]
        )


def not_installed(
    library: str, user: Package | None, context: Context, is_replaced: bool = False
) -> NotInstalled | None:
    absent = list(_absent(user, context))
    if not absent:
        return None
    pin = max(absent, key=lambda each: _shared_letters(library, each.name))
    is_similar, manager = has_similar_name(library, pin.name), pin.requirer.manager
    # conda installs every requirement. pip skips some: with --no-deps, or for other platforms.
    if not is_similar and not (pin.requirer == user and manager == "conda" and len(absent) == 1):
        return None
    action = install(pin.name, manager, pin.specifier)
    return NotInstalled(
        pin,
        is_similar,
        is_replaced,
        package=pin.requirer,
        actions=(action,),
        key=("version", pin.name),
    )


@explains(MissingLibrary, rank=550)
def by_similar_name(missing: MissingLibrary) -> Cause | None:
    cause = not_installed(missing.name, missing.package, missing.context)
    return cause if cause and cause.has_similar_name else None


@explains(MissingLibrary, rank=900)
def _by_any_name(missing: MissingLibrary) -> Cause | None:
    return not_installed(missing.name, missing.package, missing.context)


@explains(Mismatch, rank=250)
def _replaced_by_the_host(mismatch: Mismatch) -> Cause | None:
    context = mismatch.context
    if not context.environment.is_host_file(mismatch.provider):
        return None
    cause = not_installed(mismatch.name, context.owner(mismatch.user), context, is_replaced=True)
    return cause if cause and cause.has_similar_name else None


def has_similar_name(library: str, package: str) -> bool:
    shortest = min(len(_stem(library)), len(_stem(package)))
    return _shared_letters(library, package) >= max(_FEWEST_SHARED_LETTERS, shortest / 3)


def _absent(user: Package | None, context: Context) -> Iterator[Pin]:
    """Requirements that are not installed, the nearest first.

    Those of conda dependencies count too, since a conda package may be only a wrapper for another.
    """
    pending = [user]
    for package in pending:
        yield from context.requirements.absent(package)
        for pin in context.requirements.of(package):
            provider = None if pin.is_constraint else context.ownership.named(pin.name)
            if provider and pin.requirer.manager == "conda" and provider not in pending:
                pending.append(provider)


def _stem(name: str) -> str:
    return os.path.basename(name).lower().removeprefix("lib").partition(".")[0]


def _shared_letters(library: str, package: str) -> int:
    """A few letters in the middle of a library's name are there by chance."""
    match = SequenceMatcher(None, _stem(library), _stem(package)).find_longest_match()
    return match.size if match.a == 0 or match.size > _FEWEST_SHARED_LETTERS else 0
