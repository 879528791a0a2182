"""What a module's run asked for, kept so that the next import of it need not interpret it.

A scan imports each package in a process of its own, so a popular module is imported hundreds of
times. Its first run leaves a trace: the requests that its own code made, with how each fared, and
the values that it read from other modules. A later import makes the same requests. While each fares
as before and each value is the same, the code would take the same path. At the first difference,
the module is interpreted afresh. That is safe, as a repeated import or load changes nothing.
"""

from dataclasses import dataclass, field
from typing import TypeAlias

from symgraph.python.requests import CodePlace, Request
from symgraph.python.values import SCALARS, UNBOUND, Cell, Maybe, Module, Table, Value

Event: TypeAlias = tuple[Request, CodePlace, Value]
"""A request, and what came of it: a module, the summary of an exception, or None."""

ALL_KEYS = object()
"""As a key, stands for going through a whole table."""
_AN_OBJECT = object()


@dataclass(eq=False)
class ImportTrace:
    module: Module
    events: list[Event] = field(default_factory=list)
    reads: dict[Cell, Value] = field(default_factory=dict)
    """Values read from slots that no other module had written to, and so need no event."""
    is_reusable: bool = True


def seen_in(table: Table, key: Value) -> Value:
    """As much of a slot as can decide a test. Each run makes its own objects, so all are alike."""
    if key is ALL_KEYS:
        return len(table.slots)
    value = table.slots.get(key, UNBOUND)
    if type(value) in SCALARS or value is UNBOUND or type(value) is tuple:
        return value
    return Maybe if type(value) is Maybe else _AN_OBJECT
