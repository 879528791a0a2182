"""Why something goes wrong, and how the best explanation is chosen.

A fault's file asks a question, such as `MissingLibrary`. The files in `causes/` are asked in the
order of their ranks, and the first answer is used.
"""

from bisect import insort
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, replace
from functools import cache
from importlib import import_module
from pkgutil import iter_modules
from types import ModuleType
from typing import Any, ClassVar, TypeVar

from msgspec import Struct

from symgraph.environment.files import NativeFile
from symgraph.faults.base.context import Context
from symgraph.faults.base.near_misses import NearMiss
from symgraph.faults.base.words import Wording, Words
from symgraph.loader.failures import LibraryNotFound
from symgraph.loader.process import Process
from symgraph.model.action import Action, manual, reinstall
from symgraph.model.package import Package


class Cause(Struct, frozen=True, kw_only=True, eq=False):
    """A subclass names its kind, adds its facts, and describes itself."""

    kind: ClassVar[str]
    """Its name in JSON, which never changes."""

    package: Package | None = None
    """The package at fault."""
    actions: tuple[Action, ...] = ()
    key: Hashable = None
    """Faults whose causes have the same key become one problem, so one fix must fix them all."""

    @property
    def fix_even_as_warning(self) -> bool:
        """Whether `fix` also handles a warning with this cause. It always handles errors.

        True if something installed is damaged or does not fit. False if working environments have
        such warnings too, as for an optional module that lacks a library.
        """
        return False

    def describe(self, words: Words) -> Wording:
        """The lines that explain the cause. They are shown after the fault's lines."""
        return Wording()

    def fix_for_packager(self, package: Package) -> str | None:
        """What to tell the person who builds `package`, if the usual fix is only for its users."""
        return None


def either(*options: Action | Iterable[Action] | None) -> tuple[Action, ...]:
    """The actions of several ways to fix one thing, the best first."""
    ways = [[way] if isinstance(way, Action) else way for way in options if way]
    return tuple(replace(step, option=n) for n, way in enumerate(ways) for step in way)


def restore(package: Package | None, path: str) -> tuple[Action, ...]:
    return (reinstall(package, path) if package else manual("restore-file", path),)


def files_key(package: Package | None) -> Hashable:
    """The key of the causes that reinstalling `package` fixes."""
    return package and ("files", package.name)


@dataclass(frozen=True)
class MissingLibrary:
    """Why did the loader not find this library?"""

    context: Context
    failure: LibraryNotFound
    name: str
    """The library's file name, without its folder."""
    user: NativeFile | None
    """The file that needs it. None if Python code or a step asked for it."""
    package: Package | None
    """The owner of `user`."""


@dataclass(frozen=True)
class Mismatch:
    """Why does `provider` lack a symbol, or a symbol version, that `user` needs of it?"""

    context: Context
    user: NativeFile
    provider: NativeFile
    name: str
    """The name by which the loader finds the provider."""
    would_work: Callable[[NativeFile], bool]
    """Whether another file has what is missing."""
    near_misses: tuple[NearMiss, ...] = ()
    is_too_old: bool = False
    """The provider's symbol versions stop before the one that is needed."""


@dataclass(frozen=True)
class NoProvider:
    """Why is a symbol missing, when its name does not tell which library should have it?"""

    context: Context
    user: NativeFile
    symbol: str
    dependencies: tuple[NativeFile, ...]
    """All direct and indirect dependencies of `user`, the nearest first."""
    process: Process


QuestionType = TypeVar("QuestionType")
Explainer = Callable[[QuestionType], Cause | None]
_EXPLAINERS: dict[type, list[tuple[int, Explainer[Any]]]] = defaultdict(list)


def explains(
    question: type[QuestionType], rank: int
) -> Callable[[Explainer[QuestionType]], Explainer[QuestionType]]:
    """Register a function that answers `question`. The lowest rank is tried first.

    Recorded facts get lower ranks than guesses.
    Rank 1000 is each question's last answer, which is never None.
    """

    def register(explainer: Explainer[QuestionType]) -> Explainer[QuestionType]:
        assert rank not in dict(_EXPLAINERS[question]), "the order of imports would break the tie"
        insort(_EXPLAINERS[question], (rank, explainer), key=lambda entry: entry[0])
        return explainer

    return register


def cause_of(question: MissingLibrary | Mismatch | NoProvider) -> Cause:
    modules_in("symgraph.faults.causes")  # each registers its answers as it is imported
    answers = (explainer(question) for _, explainer in _EXPLAINERS[type(question)])
    return next(answer for answer in answers if answer is not None)


@cache
def modules_in(package: str) -> list[ModuleType]:
    files = (each for each in iter_modules(import_module(package).__path__) if not each.ispkg)
    return [import_module(f"{package}.{each.name}") for each in files]
