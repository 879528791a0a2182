"""A file that is loaded in a process, and how the loader found it."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

from symgraph.binary.record import Binary, Dependency, Kind, Target
from symgraph.binary.symbols import SymbolTable
from symgraph.environment.files import NativeFile

EMPTY_PROGRAM = "<program>"


@dataclass(eq=False, slots=True)
class Image:
    """One loaded file. A forked process shares the images that were loaded before the fork.

    It never changes. It is not frozen, because frozen objects are slow to make.
    """

    path: str
    """The path as the loader opened it and would print it, with links and `..` kept."""
    file: NativeFile
    binary: Binary
    parent: "Image | None" = None
    """The image whose dependency first brought it in."""

    def __repr__(self) -> str:
        return f"Image({self.path!r})"


def empty_program(target: Target, *libraries: str) -> Image:
    """The program of a process for which none is named. It has no file."""
    nothing = SymbolTable.of([])
    binary = Binary(
        target=target,
        kind=Kind.PROGRAM,
        exports=nothing,
        imports=nothing,
        dependencies=tuple(map(Dependency, libraries)),
    )
    return Image(EMPTY_PROGRAM, NativeFile("", binary), binary)


@dataclass(frozen=True)
class Attempt:
    """A place where the loader found nothing usable, or a step of its search that it skipped."""

    via: str
    """The step: `RPATH`, `LD_LIBRARY_PATH`, `ld.so.cache`, ..."""
    folder: str | None = None
    owner: Image | None = None
    """The image whose search path this is."""
    remark: str | None = None
    """Why the step was left out, or why a file of that name was skipped."""
    skipped_file: NativeFile | None = None


ALREADY_LOADED = "already loaded"
NOT_FOUND = "not found"
ASSUMED = "assumed"
"""Taken to be there, though it is not on this disk: its symbols are unchecked."""


class Link(NamedTuple):
    """How one dependency of an image was resolved."""

    dependency: Dependency
    image: Image | None
    via: str
    """The step that found it, or ALREADY_LOADED, NOT_FOUND or ASSUMED."""
    owner: Image | None = None
    """The image whose search path found it."""


Links = Mapping[Image, tuple[Link, ...]]
