"""Phrases that the rules share, so that findings read alike."""

import os
import re
import shlex
from collections.abc import Callable, Sequence
from dataclasses import replace

from symgraph.analysis.evidence import Evidence, Fault, Reach
from symgraph.analysis.world import Run
from symgraph.binary.demangle import demangle
from symgraph.environment.files import NativeFile
from symgraph.model.finding import Source
from symgraph.model.package import Package
from symgraph.model.text import count, listed

_MOST_ITEMS = 5
_PYTHON_SUFFIX = re.compile(r"\.(cpython-|cp\d|abi3\.).*")


class Words:
    def __init__(self, evidence: Evidence) -> None:
        self._environment = evidence.environment
        self._loader = evidence.world.loader

    def path(self, file: NativeFile | str) -> str:
        environment = self._environment
        if isinstance(file, str):
            return environment.short(file)
        # A file that is linked in from an installer's cache is known by its link.
        is_inside = environment.contains(file.path)
        return environment.short(file.path if is_inside else environment.found_at(file))

    def folder(self, folder: str) -> str:
        return self.path(os.path.normpath(folder) + os.sep).rstrip(os.sep) or folder

    def file(self, file: NativeFile) -> str:
        """ "torch/lib/libc10.so (pytorch 1.11.0)"."""
        owner = self._environment.owner(file)
        if owner is None and self._environment.is_host_file(file):
            return f"{file.path} (the host's)"
        return f"{self.path(file)} ({owner})" if owner else self.path(file)

    def files(self, files: Sequence[NativeFile]) -> str:
        """The first by name, and the rest by number."""
        others = f" and {count(len(files) - 1, 'other file')}" if len(files) > 1 else ""
        return self.file(files[0]) + others

    def who(self, file: NativeFile) -> str:
        """The name that a user knows a file by: its package's, or else its own."""
        owner = self._environment.owner(file)
        name = os.path.basename(file.path)
        soname = file.binary.soname if file.binary else None
        return owner.name if owner else _PYTHON_SUFFIX.sub("", os.path.basename(soname or name))

    def whos(self, files: Sequence[NativeFile]) -> str:
        return listed([*dict.fromkeys(map(self.who, files))], 2)

    def source(self, source: Source) -> str:
        return f"{self.path(source.file)}:{source.line}"

    def effect(self, fault: Fault) -> str:
        """What a user would see of it."""
        action, source = fault.run.action, fault.load.source
        where = f" at {self.source(source)}" if source else ""
        if fault.reach is Reach.UNREACHED:
            return "Nothing is known to load it."
        if not fault.is_fatal and fault.failure.requester is None:
            return f"It is named in {self._loader.PRELOAD}, and the loader goes on without it."
        if not fault.is_fatal:
            return f"{sentence(action)} works for now, but can fail when that code is used."
        if fault.load.swallowed:
            return f"{sentence(action)} hides the error{where}, and goes on without it."
        if not fault.load.certain:
            return f"{sentence(action)} fails if it takes the path that loads this{where}."
        if fault.reach is Reach.OPTIONAL:
            return f"{sentence(action)} fails. Its package does not import it by itself."
        return f"{sentence(action)} fails{where}."

    def order(self, run: Run) -> str:
        """ "`import a, b`", or "loading liba.so, then libb.so"."""
        if all(step.is_module and not step.mode for step in run.steps):
            return f"`import {', '.join(step.name for step in run.steps)}`"
        return "loading " + ", then ".join(
            str(replace(step, name=os.path.basename(step.name))) for step in run.steps
        )

    def reorder(self, run: Run) -> str:
        """The advice to take the steps of `run`."""
        order = self.order(run)
        return f"change the order to {order}" if order.startswith("`") else "swap the order"

    def preload(self, file: NativeFile) -> str:
        """The advice to have `file` in the process before anything else."""
        if self._loader.PRELOAD is None:
            return f"first load {self.path(file)} by its path"
        return f"preload the right copy: `{self._loader.PRELOAD}={shlex.quote(file.path)}`"

    def search_path(self, user: NativeFile, library: NativeFile) -> str:
        """The advice to make `user` find `library`."""
        folder, name = os.path.split(user.path)
        if self._loader.ORIGIN is None:
            return f"add the folder of {os.path.basename(library.path)} to the search for {name}"
        relative = os.path.relpath(os.path.dirname(library.path), folder)
        return f"give {name} the search path {self._loader.ORIGIN}/{relative}".removesuffix("/.")

    def load_command(self, run: Run) -> str:
        prefix = ["-p", self._environment.prefix] if self._environment.prefix else []
        return f"`{shlex.join(['symgraph', 'load', *prefix, *map(str, run.steps)])}`"


def sentence(phrase: str) -> str:
    """`phrase` with a capital. Not for a file or package, whose name keeps its case."""
    return phrase[:1].upper() + phrase[1:]


def verb(word: str, subjects: Sequence[object]) -> str:
    """ "needs" or "need"."""
    return f"{word}s" if len(subjects) == 1 else word


def items(texts: Sequence[str], spell: Callable[[str], str] = str) -> list[str]:
    """The first few, as the lines of a list."""
    shown = [f"  {spell(text)}" for text in texts[:_MOST_ITEMS]]
    more = len(texts) - len(shown)
    return [*shown, f"  and {more:,} more"] if more else shown


def symbol_lines(names: Sequence[str]) -> list[str]:
    """The first few. A finding's `symbols` has them all."""
    return items(names, demangle)


def told_apart(package: Package, other: Package | None) -> str:
    """Its name, or "pip's pyarrow" beside conda's."""
    if other is None or other == package or other.name != package.name:
        return package.name
    return str(package) if other.manager == package.manager else f"{package.manager}'s {other.name}"
