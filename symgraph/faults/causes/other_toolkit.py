"""The file was built for another major version of a toolkit, such as CUDA."""

from functools import cache
from typing import Any

from symgraph.environment.files import NativeFile
from symgraph.faults.base.cause import Cause, MissingLibrary, either, explains
from symgraph.faults.base.context import library_name
from symgraph.faults.base.words import Wording, Words
from symgraph.faults.causes.stated import WrongVersion
from symgraph.model.action import manual, upgrade
from symgraph.model.known import any_of, read_table
from symgraph.model.text import version_key


class OtherToolkit(WrongVersion, frozen=True):
    user: NativeFile
    toolkit: str
    needed: int
    present: int
    other: NativeFile

    def describe(self, words: Words) -> Wording:
        who = words.who(self.user)
        needed, present = (f"{self.toolkit} {major}" for major in (self.needed, self.present))
        fix = f"install a build of {who} for {present}"
        if self.actions[0].package:
            fix = words.by(f"{fix}, which a newer release may be", self.actions[0])
        return Wording(
            [
                f"{self.package or who} is built for {needed}, and the environment has {present}: "
                f"{words.file(self.other)}."
            ],
            f"{fix}, or put the libraries of {needed} on the search path",
            [(self.other, "is another version")],
        )


@explains(MissingLibrary, rank=720)
def _other_toolkit(missing: MissingLibrary) -> Cause | None:
    user, context = missing.user, missing.context
    if user is None or user.binary is None:
        return None
    for toolkit in (each for each in _toolkits() if any_of(each["parts"]).match(missing.name)):
        for name in (dependency.name for dependency in user.binary.dependencies):
            stem, _, version = name.partition(".so.")
            if stem not in toolkit["numbered"] or context.environment.files_named(name):
                continue
            for other in context.other_versions(name):
                its_stem, _, its_version = library_name(other).partition(".so.")
                majors = [*version_key(version)[:1], *version_key(its_version)[:1]]
                if its_stem == stem and len(set(majors)) == 2:
                    return _cause(missing, user, toolkit["name"], majors, other)
    return None


def _cause(
    missing: MissingLibrary, user: NativeFile, name: str, majors: list[int], other: NativeFile
) -> Cause:
    (needed, present), package = majors, missing.package
    newer = upgrade(package) if package and needed < present else None
    return OtherToolkit(
        user,
        name,
        needed,
        present,
        other,
        package=package,
        actions=either(newer, manual("matching-version", other.path)),
        key=("toolkit", name, package or user),
    )


@cache
def _toolkits() -> list[dict[str, Any]]:
    return list(read_table(__package__, "library_families.toml")["toolkit"])
