"""Python code imports an extension module that was never compiled."""

import os
import re
from collections.abc import Iterator
from itertools import islice

from symgraph.faults.base.cause import Cause
from symgraph.faults.base.context import Context
from symgraph.faults.base.fault import Fault
from symgraph.faults.base.words import Wording, Words, sentence
from symgraph.model.action import manual, rebuild
from symgraph.model.finding import Source
from symgraph.model.groups import grouped
from symgraph.python.standard import OPTIONAL
from symgraph.simulate.evidence import Reach
from symgraph.simulate.unbuilt import SOURCE_SUFFIXES
from symgraph.simulate.world import Run

# Projects name their compiled module so, and their Python modules hardly ever.
_COMPILED_NAME = re.compile(r"_C|_ext|\w*_(?:cuda|cpp|cython)")
_MOST_ENTRIES = 20_000


class BuildSkipped(Cause, frozen=True):
    kind = "never-built"

    name: str

    def describe(self, words: Words) -> Wording:
        if self.package is None:
            return Wording(
                ["This is a folder of source code, and its build has not been run."],
                f"install {self.name} with pip, and start Python outside its source folder",
            )
        rebuilt = words.by("build it where it can see your packages", self.actions[0])
        return Wording(
            [
                "Many builds skip their compiled part, and still succeed, if they cannot find a "
                "compiler, a library's headers or a package. pip builds in a new environment, "
                "which has none of your packages."
            ],
            f"{rebuilt}. Or install a prebuilt {self.name}, from its makers or from conda-forge",
        )


class HeadersWereAbsent(Cause, frozen=True):
    kind = "never-built"

    module: str

    def describe(self, words: Words) -> Wording:
        _, debian, fedora = OPTIONAL[self.module]
        return Wording(
            [
                "Python's build leaves it out if the library's headers are absent. That is common "
                "with pyenv and with a Python that was built by hand."
            ],
            f"install {debian} (on Fedora, {fedora}) and build Python again, or take Python from "
            "conda-forge or uv",
        )


class ModuleNeverBuilt(Fault, frozen=True):
    rule = "missing-library"
    order = 5

    module: str
    runs: tuple[Run, ...]

    @property
    def victims(self) -> list[str]:
        return [run.name for run in self.runs]

    def describe(self, words: Words) -> Wording:
        who = self.cause.name if isinstance(self.cause, BuildSkipped) else "Python"
        where = f" at {words.source(self.source)}" if self.source else ""
        return Wording(
            [f"{who} was built without its compiled module {self.module}"],
            closing=[f"{sentence(self.run.action)} fails{where}." if self.run else None],
        )


def find(context: Context) -> Iterator[ModuleNeverBuilt]:
    evidence, runtime = context.evidence, context.evidence.world.runtime
    if runtime is None or evidence.audit:
        return
    entry = Reach.NAMED if evidence.is_sequence else Reach.ENTRY
    top_level = runtime.top_level_modules()
    reaches = dict.fromkeys(evidence.unbuilt, Reach.OPTIONAL) | {
        run: entry if evidence.is_sequence or run.name in top_level else Reach.OPTIONAL
        for run in evidence.runs
    }
    misses = [(miss, run) for run in reaches if (miss := run.result.ending_miss)]
    lost = set(map(runtime.module_name, evidence.lost))
    for same in grouped(misses, lambda pair: pair[0].name):
        same.sort(key=lambda pair: (reaches[pair[1]], not pair[0].name.startswith(pair[1].name)))
        miss, first = same[0]
        runs = tuple(run for _, run in same)
        if not miss.other_abi and miss.name not in lost:
            yield from never_built(miss.name, miss.source, reaches[first], context, runs)


def never_built(
    module: str,
    source: Source | None,
    reach: Reach,
    context: Context,
    runs: tuple[Run, ...] = (),
    is_caught: bool = False,
) -> Iterator[ModuleNeverBuilt]:
    """The fault, if the missing `module` is a compiled one.

    `is_caught` says that its package expects it to be absent at times, as it would no Python file.
    """
    runtime, environment = context.evidence.world.runtime, context.environment
    if runtime is None or runtime.find_module(module):
        return
    cause: Cause
    if module in runtime.not_built:
        subject = runtime.python.library_folders[0]
        cause = HeadersWereAbsent(module, actions=(manual("rebuild-python"),))
    elif (folder := _package_needing(module, source, context)) and _is_compiled(
        module, folder, is_caught, context
    ):
        subject = environment.root_for(os.path.join(folder, "__init__.py"))
        owner = context.ownership.owner(subject)
        action = rebuild(owner, subject) if owner else manual("rebuild", subject)
        name = owner.name if owner else os.path.basename(folder)
        cause = BuildSkipped(name, package=owner, actions=(action,), key=("never-built", name))
    else:
        return
    yield ModuleNeverBuilt(
        module,
        runs,
        subject=subject,
        reach=reach,
        cause=cause,
        identity=(module,),
        run=runs[0] if runs else None,
        source=source,
    )


def _package_needing(module: str, source: Source | None, context: Context) -> str | None:
    """The folder of the top-level package that `module` belongs to, or else that imports it."""
    assert context.evidence.world.runtime
    places = context.evidence.world.runtime.top_level_modules()
    if "." in module:
        return next((path for name, path in places.items() if module.startswith(f"{name}.")), None)
    return next((p for p in places.values() if source and source.file.startswith(p + os.sep)), None)


def _is_compiled(module: str, folder: str, is_caught: bool, context: Context) -> bool:
    """Whether the package has the module's source, or seems to lack all its compiled code."""
    parent, _, leaf = module.rpartition(".")
    if "version" in leaf:  # a build writes this one, in Python
        return False
    runtime = context.evidence.world.runtime
    beside = os.path.dirname((runtime and parent and runtime.find_module(parent)) or "")
    sources = (os.path.join(beside, leaf + suffix) for suffix in (*SOURCE_SUFFIXES, ".pyi"))
    if beside and any(map(context.environment.exists, sources)):
        return True
    names = set(islice(_names_under(folder, context), _MOST_ENTRIES))
    if any(name.endswith((".so", ".pyd")) for name in names):
        return False
    is_native = is_caught or any(name.endswith(SOURCE_SUFFIXES) for name in names)
    is_private = bool(parent) and leaf.startswith("_")
    return bool(_COMPILED_NAME.fullmatch(leaf)) or (is_native and is_private)


def _names_under(top: str, context: Context) -> Iterator[str]:
    folders = [top]
    for folder in folders:  # the list grows in this loop
        for name, entry in context.environment.filesystem.entries(folder).items():
            if entry.is_dir(follow_symlinks=False):
                folders.append(os.path.join(folder, name))
            yield name
