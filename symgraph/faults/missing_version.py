"""A library lacks a symbol version that another needs of it."""

import os
import re
from collections.abc import Iterator

from symgraph.environment.files import NativeFile
from symgraph.faults.base.cause import Mismatch, cause_of
from symgraph.faults.base.context import Context, Failed, best_known_first, library_name, requesters
from symgraph.faults.base.fault import Fault
from symgraph.faults.base.words import Wording, Words, roles
from symgraph.loader.failures import VersionNotFound
from symgraph.loader.image import Image
from symgraph.model.groups import grouped
from symgraph.model.text import listed, version_key


class VersionsMissing(Fault, frozen=True):
    rule = "missing-version"

    files: tuple[NativeFile, ...]
    provider: Image
    versions: tuple[str, ...]
    newest: str | None
    """The newest version of that family that the provider has."""
    is_too_old: bool

    def describe(self, words: Words) -> Wording:
        files, provider = self.files, self.provider.file
        name, who_all = os.path.basename(self.provider.path), words.who_all(files)
        headline, has = f"{name} is not the build that {who_all} expects", "has"
        if self.is_too_old:
            headline, has = f"{name} is too old for {who_all}", "goes up to"
        needs = f"{words.files(files, 'need')} {listed(self.versions)} of {words.file(provider)}"
        return Wording(
            [headline, f"{needs}, which {has} {self.newest or 'no such versions'}."],
            related=[(provider, "lacks the version"), *roles(files[1:], "also needs it")],
            closing=[words.effect(self.failed[0])],
        )


def find(context: Context) -> Iterator[Fault]:
    for group in grouped(context.failed(VersionNotFound), lambda each: each.failure.provider.file):
        yield _fault(group, context)


def _fault(group: list[Failed[VersionNotFound]], context: Context) -> Fault:
    worst = best_known_first(grouped(group, lambda each: each.effective_reach.severity)[0])
    lead = worst[0].failure
    user, provider = lead.requester.file, lead.provider.file
    versions = tuple(
        sorted({each.failure.version for each in worst}, key=version_key, reverse=True)
    )
    family = re.sub(r"[\d._]+$", "", versions[0])
    has = [v for v in lead.provider.binary.version_definitions[1:] if v.startswith(family)]
    newest = max(has, key=version_key, default=None)
    is_too_old = newest is not None and version_key(newest) < version_key(versions[0])

    def would_work(file: NativeFile) -> bool:
        return file.binary is not None and lead.version in file.binary.version_definitions

    return VersionsMissing(
        requesters(worst),
        lead.provider,
        versions,
        newest,
        is_too_old,
        subject=user,
        id_subject=group[0].failure.requester.file,
        reach=worst[0].effective_reach,
        cause=cause_of(
            Mismatch(context, user, provider, library_name(provider), would_work, (), is_too_old)
        ),
        identity=versions,
        failed=(*worst, *group[len(worst) :]),
        symbols=tuple(name for each in worst for name in each.failure.symbols()),
    )
