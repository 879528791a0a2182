"""Compiled code names a library to open later, and only another major version is installed.

Most names in a file that calls dlopen are of optional libraries, which a working machine lacks. So
a missing one counts only if the environment shows that it was meant to be there.
"""

import re
from collections import defaultdict
from collections.abc import Iterator
from fnmatch import fnmatchcase
from functools import cache

from symgraph.environment.files import NativeFile
from symgraph.faults.base.cause import either
from symgraph.faults.base.context import Context
from symgraph.faults.base.fault import Fault
from symgraph.faults.base.words import Wording, Words, sentence
from symgraph.faults.causes.host_library import supplier_of
from symgraph.faults.causes.other_version import OtherVersion
from symgraph.loader.image import Image
from symgraph.model.action import manual, upgrade
from symgraph.model.groups import grouped
from symgraph.model.known import read_table
from symgraph.model.text import listed
from symgraph.simulate.evidence import Reach
from symgraph.simulate.world import Run

_VERSIONED = re.compile(r"(lib.+)\.so\.([0-9]+)[.0-9]*")


class NamedLibrariesMissing(Fault, frozen=True):
    rule = "missing-library"
    order = 1

    names: tuple[str, ...]
    opener: NativeFile

    def fix_even_as_warning(self, context: Context) -> bool:
        """Code may name a library and never open it."""
        return False

    @property
    def missing_libraries(self) -> list[str]:
        return list(self.names)

    def describe(self, words: Words) -> Wording:
        names, run = self.names, self.run
        assert run
        return Wording(
            [
                f"{words.who(self.opener)} will not find {listed(names, 2)}",
                f"{words.file(self.opener)} opens libraries as it needs them, and names "
                f"{'these' if names[1:] else 'this one'}. {sentence(run.action)} works, but "
                f"probably not the code that needs {'them' if names[1:] else 'it'}.",
            ]
        )


def find(context: Context) -> Iterator[Fault]:
    installed: dict[str, list[str]] | None = None
    for file, (image, _, run) in context.evidence.first_loads.items():
        names = [*filter(_VERSIONED.fullmatch, image.binary.texts.libraries)]
        if not (names and _is_in_use(image, run, context)):
            continue
        installed = _by_family(context) if installed is None else installed
        for same in grouped(names, _family):
            others = installed.get(_family(same[0]), [])
            if others and not _is_probing(same) and _major(same[0]) not in map(_major, others):
                yield from _faults(file, same, others, (image, run), context)


def _is_probing(names: list[str]) -> bool:
    """Whether the code tries several versions, such as 1.0.0 and 1.1, and so expects misses."""
    versions = sorted((f"{name.partition('.so.')[2]}." for name in names), key=len)
    return not all(versions[-1].startswith(version) for version in versions)


def _is_in_use(image: Image, run: Run, context: Context) -> bool:
    is_import = bool(run.steps) and run.steps[-1].is_module and image in run.process.links
    return is_import and context.environment.contains(image.file.path)


def _faults(
    file: NativeFile,
    names: list[str],
    others: list[str],
    place: tuple[Image, Run],
    context: Context,
) -> Iterator[Fault]:
    (image, run), user = place, context.owner(file)
    copies = [copy for name in others for copy in context.environment.files_named(name)]
    owners = [*map(context.owner, copies)]
    # A package that brings or asks for that other version knows how to use it.
    if not copies or user in owners or any(context.requirements.between(user, o) for o in owners):
        return
    process, plain = run.process.fork(), f"{_family(names[0])}.so"
    tries = [*names, *(name for name in image.binary.texts.libraries if name.lower() == plain)]
    if supplier_of(names[0]) or any(process.open(name, caller=image).root for name in tries):
        return
    other, provider = copies[0], owners[0]
    yield NamedLibrariesMissing(
        tuple(names),
        file,
        subject=file,
        reach=Reach.CONDITIONAL,
        cause=OtherVersion(
            names[0],
            other,
            user,
            None,
            package=provider,
            actions=either(manual("matching-version", other.path), upgrade(user) if user else None),
            key=provider and ("version", provider.name),
        ),
        identity=(_family(names[0]),),
        run=run,
    )


def _by_family(context: Context) -> dict[str, list[str]]:
    names = defaultdict(list)
    for name in sorted(filter(_VERSIONED.fullmatch, context.environment.library_names())):
        names[_family(name)].append(name)
    return names


def _family(name: str) -> str:
    stem = name.lower().partition(".so.")[0]
    return next((each["name"] for each in _families() if fnmatchcase(stem, each["parts"])), stem)


def _major(name: str) -> str:
    return name.partition(".so.")[2].partition(".")[0]


@cache
def _families() -> list[dict[str, str]]:
    return list(read_table("symgraph.faults.causes", "library_families.toml")["family"])
