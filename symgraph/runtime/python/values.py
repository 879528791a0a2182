"""The values of modelled code.

A string, number, path or container that is known stands for itself. The classes here stand for the
rest, and UNKNOWN for whatever cannot be told without running the code.
"""

import ast
import builtins
from dataclasses import dataclass, field
from enum import Enum
from pathlib import PurePath
from typing import Any, TypeAlias

from symgraph.runtime.loads import Load, MissedModule
from symgraph.runtime.python.reading.sources import SourceFile

Value: TypeAlias = Any
Line: TypeAlias = tuple[str, int]
"""A file and a line in it."""


class _Marker(Enum):
    UNKNOWN = "any value"
    UNBOUND = "no value"


UNKNOWN, UNBOUND = _Marker.UNKNOWN, _Marker.UNBOUND
SCALARS = (str, int, float, bytes, PurePath, type(None), slice)
SEQUENCES = (list, tuple)
_COLLECTIONS = (list, tuple, set, frozenset)
MAX_LENGTH = 100_000
_MAX_INSPECTED = 5000


@dataclass(eq=False, slots=True)
class Module:
    """One run of a module. Sessions in which it would run the same way share it."""

    name: str
    file: str | None = None
    folders: list[Value] | None = None
    """`__path__`, if it is a package."""
    standard: bool = False
    source: SourceFile | None = None
    variables: dict[str, Value] = field(default_factory=dict)
    bound_at: dict[str, int] = field(default_factory=dict)
    """The top-level statement that last bound each variable."""
    done: set[int] = field(default_factory=set)
    stars: list["Module"] = field(default_factory=list)
    """The modules from which it has imported `*`."""
    position: int = 0
    """The top-level statements before this one are past, whether run or put off."""

    @property
    def package(self) -> str:
        return self.name if self.folders is not None else self.name.rpartition(".")[0]


@dataclass(frozen=True)
class External:
    """Something in the standard library, by its dotted name."""

    name: str


@dataclass(frozen=True)
class Alias:
    """A name imported from a module, which is looked up when it is first read."""

    module: Module
    name: str


@dataclass(frozen=True, eq=False)
class Function:
    node: ast.FunctionDef | ast.Lambda
    module: Module
    enclosing: tuple[dict[str, Value], ...]
    """The variables of the functions around it, innermost first."""
    decorators: frozenset[str] = frozenset()


@dataclass(frozen=True, eq=False)
class Class:
    name: str
    bases: tuple[Value, ...]
    attributes: dict[str, Value]

    def lineage(self) -> list[Value]:
        """Itself and its ancestors, nearest first."""
        found: list[Value] = [self]
        for ancestor in found:
            if isinstance(ancestor, Class):
                found += [base for base in ancestor.bases if base not in found]
        return found

    def member(self, name: str) -> Value:
        owners = (a for a in self.lineage() if isinstance(a, Class) and name in a.attributes)
        return next((owner.attributes[name] for owner in owners), UNBOUND)


@dataclass(frozen=True, eq=False)
class Instance:
    type: Class
    attributes: dict[str, Value]


@dataclass(frozen=True, eq=False)
class Model:
    """An object of the standard library. Its methods are the externals `KIND.NAME`."""

    kind: str
    attributes: dict[str, Value] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class Bound:
    function: Value
    receiver: Value


@dataclass(frozen=True, eq=False)
class Suspended:
    """The call of a `contextmanager` function, which runs when a `with` enters it."""

    function: Function
    variables: dict[str, Value]


@dataclass(eq=False)
class ModelledError(Exception):
    """An exception in the modelled code."""

    kinds: frozenset[str]
    """The names of its class and of that class's ancestors."""
    message: Value = UNKNOWN
    load: Load | None = None
    """The failed load behind it, even if a handler has since raised another exception."""
    missed: MissedModule | None = None
    firm: bool = True
    """False if an import hook or other unmodelled code may well avert it."""

    @property
    def is_native(self) -> bool:
        """Whether a native file is surely its cause."""
        return self.firm and bool(self.load or (self.missed and self.missed.other_abi))

    @property
    def summary(self) -> object:
        """All that the code which meets it can go by."""
        return self.kinds, self.message, self.is_native


class ExhaustedError(Exception):
    """The code took more steps than it was allowed."""


def exception_kinds(name: str) -> frozenset[str]:
    """The names under which a built-in exception is caught."""
    kind = getattr(builtins, name, None)
    if not (isinstance(kind, type) and issubclass(kind, BaseException)):
        return frozenset((name, "Exception", "BaseException"))
    return frozenset(ancestor.__name__ for ancestor in kind.__mro__)


def is_known(value: Value) -> bool:
    """Whether it is plain data throughout, and small, so that Python's own operations apply."""
    if isinstance(value, str):  # the commonest by far
        return len(value) <= 10 * MAX_LENGTH
    queue = [value]
    size = 0
    for item in queue:
        if isinstance(item, _COLLECTIONS):
            queue += item
        elif isinstance(item, dict):
            queue += [*item, *item.values()]
        elif isinstance(item, (str, bytes)):
            size += len(item)
        elif not isinstance(item, SCALARS):
            return False
        if len(queue) > _MAX_INSPECTED or size > 10 * MAX_LENGTH:
            return False
    return True


def is_vague(value: Value) -> bool:
    """Whether not even its type is known."""
    return value is UNKNOWN or isinstance(value, External)


def truth(value: Value) -> bool | None:
    if is_vague(value):
        return None
    if isinstance(value, Instance):
        custom = any(value.type.member(name) is not UNBOUND for name in ("__bool__", "__len__"))
        return None if custom else True
    if isinstance(value, SEQUENCES) and value and all(item is UNKNOWN for item in value):
        return None
    return bool(value)


def items_of(value: Value) -> list[Value]:
    """What iteration gives. An UNKNOWN item stands for any number of them."""
    if isinstance(value, set | frozenset):
        return sorted(value, key=repr)
    return list(value) if isinstance(value, list | tuple | dict | str) else [UNKNOWN]


def text_of(value: Value) -> str | None:
    """A string or a path as text."""
    return str(value) if isinstance(value, str | PurePath) else None


def either(first: Value, second: Value) -> Value:
    """What is known of a value that is one of the two."""
    if first is second or first is UNBOUND:
        return second
    if isinstance(first, Alias | External):
        return first if first == second else UNKNOWN
    return first if is_known((first, second)) and first == second else UNKNOWN
