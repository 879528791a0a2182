"""A package ships a library for each version of another package, and none for the installed one.

Its code puts the version into the file's name, so no load fails: it finds no file.
"""

import os
import re
from collections.abc import Iterator
from typing import NamedTuple

from symgraph.environment.files import NativeFile
from symgraph.faults.base.cause import either
from symgraph.faults.base.context import Context
from symgraph.faults.base.fault import Fault
from symgraph.faults.base.words import Wording, Words, sentence
from symgraph.faults.causes.stated import WrongVersion
from symgraph.model.action import install, upgrade
from symgraph.model.finding import Source
from symgraph.model.groups import grouped
from symgraph.model.package import Package
from symgraph.model.text import dotted, version_key
from symgraph.simulate.evidence import Reach
from symgraph.simulate.world import Run

_VERSIONED_NAME = re.compile(r"(.*?([A-Za-z]{3,})[-_.]?)(\d+(?:[._]\d+)+)\.(?:so|dylib|dll)")


class VersionBuild(NamedTuple):
    file: NativeFile
    stem: str
    """The file's name up to the version."""
    provider: Package
    version: tuple[int, ...]


class NoSuchBuild(WrongVersion, frozen=True):
    user: Package

    def describe(self, words: Words) -> Wording:
        pinned, _ = self.actions
        other = f"or install another release of {self.user.name}"
        return Wording(fix=f"{words.do(pinned)}, {other}")


class NoBuildForVersion(Fault, frozen=True):
    rule = "missing-library"
    order = 5

    builds: tuple[VersionBuild, ...]
    """The oldest first."""
    is_sure: bool

    @property
    def missing_libraries(self) -> list[str]:
        first = self.builds[0]
        version = version_key(first.provider.version.partition("+")[0])[: len(first.version)]
        return [f"{first.stem}{dotted(version)}{os.path.splitext(first.file.path)[1]}"]

    def fix_even_as_warning(self, context: Context) -> bool:
        return self.run is not None

    def describe(self, words: Words) -> Wording:
        first, last = self.builds[0], self.builds[-1]
        provider, effect = first.provider, "symgraph found no code that needs one."
        if self.run:
            verb = "fails" if self.is_sure or words.is_logged else "may fail"
            effect = f"{sentence(self.run.action)} {verb}."
        elif self.source:
            effect = "The package does not import that module by itself."
        return Wording(
            [
                f"{words.who(last.file)} has no {first.stem.rstrip('-_.')} for {provider}",
                f"{words.folder(os.path.dirname(last.file.path))} has one for each version of "
                f"{provider.name} from {dotted(first.version)} to {dotted(last.version)}.",
                f"{words.source(self.source)} picks one by its name." if self.source else None,
            ],
            closing=[effect],
        )


def find(context: Context) -> Iterator[Fault]:
    faults = sorted(_faults(context), key=lambda fault: fault.reach)
    yield from (each for each in faults if each.run or not context.evidence.is_sequence)


def _faults(context: Context) -> Iterator[Fault]:
    evidence = context.evidence
    files = _beside_imports(context) if evidence.is_sequence else evidence.files
    builds = filter(None, (build_for_version(file, context) for file in files))
    for family in grouped(builds, lambda each: (os.path.dirname(each.file.path), each.stem)):
        family.sort(key=lambda each: each.version)
        last = family[-1]
        installed = version_key(last.provider.version.partition("+")[0])
        owner = context.owner(last.file)
        has_it = any(installed[: len(each.version)] == each.version for each in family)
        if owner and family[1:] and not (has_it or evidence.audit):
            yield _fault(tuple(family), owner, context)


def build_for_version(file: NativeFile, context: Context) -> VersionBuild | None:
    """Set if the file's name ends in the name and a version of a package that it links."""
    named = _VERSIONED_NAME.fullmatch(os.path.basename(file.path))
    if named is None or file.binary is None:
        return None
    linked = (
        f for name in sorted(file.needed_names) for f in context.environment.files_named(name)
    )
    for provider in filter(None, map(context.owner, linked)):
        record = context.ownership.installed.get(provider)
        names = (provider.name, *(record.aliases if record else ()))
        if provider != context.owner(file) and named[2].lower().endswith(names):
            return VersionBuild(file, named[1], provider, version_key(named[3].replace("_", ".")))
    return None


def _beside_imports(context: Context) -> list[NativeFile]:
    """The files with such names, of the packages from which a process took some other file."""
    owners = filter(None, dict.fromkeys(map(context.owner, context.evidence.files)))
    paths = (path for owner in owners for path in context.ownership.files_of(owner))
    named = [path for path in paths if _VERSIONED_NAME.fullmatch(os.path.basename(path))]
    return context.environment.binaries_under(named) if named else []


def _fault(builds: tuple[VersionBuild, ...], owner: Package, context: Context) -> Fault:
    last, provider = builds[-1], builds[-1].provider
    source = _line_naming(last.stem, owner, context)
    run = _import_running(source, context) if source else None
    error = run.result.any_error if run else None
    is_sure = last.stem in (error or "")
    # If the import was followed through that file and did not fail, it does without the library.
    unchecked = run.result.unchecked if run else ()
    is_optional = run and source and all(each.path != source.file for each in unchecked)
    if is_optional and not is_sure:
        run = source = None
    reach = Reach.OPTIONAL if source else Reach.UNREACHED
    if run:
        reach = Reach.ENTRY if is_sure else Reach.CONDITIONAL
    pinned = install(provider.name, provider.manager, f"=={dotted(last.version)}")
    return NoBuildForVersion(
        builds,
        is_sure,
        subject=last.file,
        id_subject=os.path.dirname(last.file.path),
        reach=reach,
        cause=NoSuchBuild(
            owner,
            package=provider,
            actions=either(pinned, upgrade(owner)),
            key=("no-build", owner, provider),
        ),
        identity=(last.stem,),
        run=run,
        source=source,
    )


def _line_naming(stem: str, owner: Package, context: Context) -> Source | None:
    for path in sorted(context.ownership.files_of(owner)):
        text = (
            context.environment.filesystem.read_text_or_empty(path) if path.endswith(".py") else ""
        )
        if stem in text:
            return Source(path, text[: text.index(stem)].count("\n") + 1)
    return None


def _import_running(source: Source, context: Context) -> Run | None:
    """The import that runs this file. That of its own package is preferred."""
    path = context.environment.short(source.file).removesuffix(".py")
    module = path.removesuffix(f"{os.sep}__init__").replace(os.sep, ".")
    runs = (run for run in context.evidence.runs if run.steps and run.session)
    running = [run for run in runs if run.session and run.session.has_imported(module)]
    return min(running, key=lambda run: not module.startswith(run.name), default=None)
