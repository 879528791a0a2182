"""The values of modelled code.

None, bools, small ints and short strings are stored as themselves. Everything else is one of the
classes here. Scanned code can reach only their `slots`, never an attribute of the real object. They
compare and hash by identity, so nothing recurses through them.
"""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import msgspec

from symgraph.python.syntax.nodes import Code, FunctionDefinition
from symgraph.python.syntax.sources import SourceFile

Value: TypeAlias = Any
Emit: TypeAlias = Callable[[Value], None]

MAX_TEXT = 200_000
MAX_ITEMS = 20_000
MAX_INT = 1 << 64
_MAX_TEXT_IN_SEQUENCE = 4096
_MAX_BASES = 50
ITEMS = "items"
"""The one slot of a Sequence."""
UNBOUND = object()


@dataclass(eq=False, slots=True)
class Unknown:
    """A value that only running the code would give."""

    options: tuple[Value, ...] = ()
    """Objects that it may be, kept so that a load behind one of them is not lost."""


UNKNOWN = Unknown()


@dataclass(eq=False, slots=True)
class Maybe:
    """In a slot, a value that may not be there. In a Sequence, any number of such items."""

    value: Value


MORE = Maybe(UNKNOWN)


class Owner(msgspec.Struct, frozen=True):
    """Where a table was made."""

    run: "Module | None"
    """The module that was running, or None for the interpreter's own, such as `os.environ`."""
    branch: int = 0
    """The number of the innermost undecided branch of that run."""


class Table:
    """The base of all mutable values. The key UNKNOWN means that it may have more slots."""

    __slots__ = ("original", "owner", "slots")

    def __init__(self, owner: Owner, slots: dict[Value, Value] | None = None) -> None:
        self.owner = owner
        self.slots = {} if slots is None else slots
        self.original: Mapping[Value, Value] = _UNCHANGED
        """For each slot that another module has written to, the value that its owner left."""


_UNCHANGED: Mapping[Value, Value] = {}
Cell: TypeAlias = tuple[Table, Value]


class Module(Table):
    """One run of a module. Sessions in which it would run the same way share it."""

    __slots__ = ("file", "is_standard", "name", "source")

    def __init__(self, name: str, file: str | None = None, is_standard: bool = False) -> None:
        super().__init__(Owner(self), {"__name__": name, "__doc__": UNKNOWN})
        self.name, self.file, self.is_standard = name, file, is_standard
        self.source: SourceFile | None = None

    @property
    def package(self) -> str:
        return self.name if "__path__" in self.slots else self.name.rpartition(".")[0]


class Sequence(Table):
    __slots__ = ("kind",)

    def __init__(self, owner: Owner, kind: str, items: Iterable[Value]) -> None:
        """`kind` is `list`, `tuple` or `set`."""
        Table.__init__(self, owner, {ITEMS: bounded(short(items))})
        self.kind = kind


@dataclass(eq=False, slots=True)
class Dict:
    table: Table
    """The dict's own table, or the object's table for `globals()` and `__dict__`."""


class External(NamedTuple):
    """Something in the standard library, by its dotted name. A built-in has a plain name."""

    name: str


class Function(Table):
    __slots__ = ("defaults", "definition", "may_be_replaced", "module", "scopes", "source")

    def __init__(
        self,
        owner: Owner,
        definition: FunctionDefinition,
        module: Module,
        source: SourceFile,
        scopes: tuple[Table, ...],
    ) -> None:
        """`scopes` are the variables around it, innermost first, without the module's."""
        # Functions are the commonest objects, so skip the call of `Table.__init__` for speed.
        self.owner, self.slots, self.original = owner, {}, _UNCHANGED
        self.definition, self.module, self.source, self.scopes = definition, module, source, scopes
        self.defaults: Mapping[str, Value] = _UNCHANGED
        self.may_be_replaced = False
        """It has a decorator whose result is not known."""

    @property
    def code(self) -> Code:
        return self.source.code(self.definition)

    @property
    def origin(self) -> object:
        """The same for all functions that one `def` or `lambda` makes."""
        definition = self.definition
        return self.source, definition.line, definition.start, definition.name


class Class(Table):
    __slots__ = ("metaclass", "mro")

    def __init__(self, owner: Owner, bases: Iterable[Value], metaclass: "Class | None") -> None:
        super().__init__(owner)
        few = bounded(tuple(bases), _MAX_BASES)
        lines = [base.mro if isinstance(base, Class) else (base,) for base in few]
        # Keeping the last mention of a shared ancestor gives Python's order for usual diamonds.
        ancestors = dict.fromkeys(reversed([ancestor for line in lines for ancestor in line]))
        ancestors.pop(External("object"), None)
        self.mro: tuple[Value, ...] = bounded((self, *reversed(ancestors)), 100)
        inherited = (base.metaclass for base in self.mro[1:] if isinstance(base, Class))
        self.metaclass: Class | None = metaclass or next(filter(None, inherited), None)


class Instance(Table):
    __slots__ = ("type",)

    def __init__(self, owner: Owner, kind: Class | External, slots: dict[Value, Value]) -> None:
        Table.__init__(self, owner, slots)
        self.type = kind


@dataclass(eq=False, slots=True)
class Bound:
    """A method, or a `functools.partial`."""

    function: Value
    arguments: tuple[Value, ...]
    keywords: Mapping[str, Value] | None = None


SCALARS = frozenset((type(None), bool, int, str, bytes))
PATH = External("pathlib.Path")


def bounded(items: tuple[Value, ...], most: int = MAX_ITEMS) -> tuple[Value, ...]:
    return items if len(items) <= most else (*items[: most - 1], MORE)


def short(items: Iterable[Value]) -> tuple[Value, ...]:
    """Replace long strings with UNKNOWN, so that searching or sorting the items stays cheap."""
    texts, most = (str, bytes), _MAX_TEXT_IN_SEQUENCE
    return tuple([UNKNOWN if type(i) in texts and len(i) > most else i for i in items])


def plain(value: Value) -> Value:
    """`value` if it is a scalar that is small enough to keep, or else UNKNOWN."""
    if isinstance(value, str | bytes):
        return value if len(value) <= MAX_TEXT else UNKNOWN
    return value if value is None or (isinstance(value, int) and abs(value) <= MAX_INT) else UNKNOWN


def is_same(first: Value, second: Value) -> bool:
    if first is second:
        return True
    is_plain = type(first) in SCALARS or isinstance(first, tuple)  # an External is a tuple too
    return is_plain and type(first) is type(second) and bool(first == second)


def is_instance_of(value: Value, kind: str) -> bool:
    """Whether it is a modelled object of the standard library's class `kind`."""
    return isinstance(value, Instance) and value.type == (kind,)


def surely(value: Value) -> Value:
    """Unwrap a Maybe, assuming that the value is there."""
    return value.value if type(value) is Maybe else value


def one_of(values: Iterable[Value]) -> Unknown:
    options: dict[Value, None] = {}
    for held in values:
        value = held.value if type(held) is Maybe else held
        if type(value) is Unknown:
            for option in value.options:
                options[option] = None
        elif type(value) not in SCALARS and value is not UNBOUND:
            options[value] = None
    return Unknown(tuple(options)) if options else UNKNOWN


def either(first: Value, second: Value) -> Value:
    """Merge two possible values of one slot."""
    if is_same(first, second):
        return first
    if first is UNBOUND or second is UNBOUND:
        return Maybe(surely(second if first is UNBOUND else first))
    if type(first) is Maybe or type(second) is Maybe:
        return Maybe(either(surely(first), surely(second)))
    if type(first) is tuple:
        return _either_items(first, second)
    return one_of((first, second))


def _either_items(first: tuple[Value, ...], second: tuple[Value, ...]) -> tuple[Value, ...]:
    pairs = enumerate(zip(first, second, strict=False))
    shared = next((i for i, (a, b) in pairs if a is not b), min(len(first), len(second)))
    rest = dict.fromkeys(map(surely, (*first[shared:], *second[shared:])))
    return bounded((*first[:shared], *map(Maybe, rest)))
