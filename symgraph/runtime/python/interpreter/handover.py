"""Values that the model loses sight of.

A function that goes into native code, or into a container that has no model, comes back as an
unknown value, whose call is not followed. So if it may load something, the line is unchecked.
"""

from collections.abc import Iterable
from itertools import islice

from symgraph.runtime.python.finder import absolute_name
from symgraph.runtime.python.interpreter import reach
from symgraph.runtime.python.interpreter.machine import Machine
from symgraph.runtime.python.values import (
    SCALARS,
    UNKNOWN,
    Bound,
    Class,
    External,
    Function,
    Instance,
    Module,
    Unknown,
    Value,
    surely,
)

_MOST_VALUES = 300


def hand_over(machine: Machine, values: Iterable[Value]) -> None:
    if machine.is_skimming or machine.module.is_standard:
        return
    queue = [(each, False) for each in values if each is not UNKNOWN and type(each) not in SCALARS]
    for held, is_member in islice(queue, _MOST_VALUES):
        value = surely(held)
        if _may_load(machine, value, is_member):
            reason = "a function that may load something is given to code that is not followed"
            machine.stop_short(reason, may_preload=False)
            return
        inner: Iterable[Value] = reach.held_by(value)
        if isinstance(value, Bound):
            inner = (value.function, *value.arguments)
        elif isinstance(value, Unknown):
            inner = value.options
        elif isinstance(value, Instance | Class):
            is_member = True
            kinds = value.lineage[1:] if isinstance(value, Class) else [value.type]
            inner = (*value.slots.values(), *(kind for kind in kinds if type(kind) is Class))
        elif isinstance(value, Module) and not is_member and not value.is_standard:
            inner, is_member = value.slots.values(), True
        room = max(_MOST_VALUES - len(queue), 0)
        queue += [(each, is_member) for each in islice(inner, room) if type(each) not in SCALARS]


def _may_load(machine: Machine, value: Value, is_member: bool) -> bool:
    """Most objects have some method with an import in it, so a member has to be near a loader."""
    if type(value) is External:
        return not is_member and reach.may_load(machine, value)
    if type(value) is not Function or value.module.is_standard:
        return False
    if value.source.mentions_loader:
        has_run = is_member and id(value.definition) in machine.installation.idle_runs
        return not has_run and reach.may_load(machine, value)
    if is_member or not reach.mentions_load(value):
        return False
    tops = (absolute_name(name, value.module.package).split(".")[0] for name in value.code.imports)
    return machine.package in tops and reach.may_load(machine, value)
