"""Reports functions that may load something, when they are passed to code that we cannot follow.

A function that goes into native code, or into a container that has no model, comes back as an
unknown value. Its call is not followed, so the line is reported as unchecked.
"""

from collections.abc import Iterable
from itertools import chain, islice

from symgraph.python.finder import absolute_name
from symgraph.python.interpreter import may_load
from symgraph.python.interpreter.evaluator import Evaluator
from symgraph.python.values import (
    SCALARS,
    UNKNOWN,
    Bound,
    Class,
    External,
    Function,
    Instance,
    Maybe,
    Module,
    Unknown,
    Value,
)

_MAX_VALUES = 300


def hand_over(evaluator: Evaluator, values: Iterable[Value]) -> None:
    if evaluator.is_skimming or evaluator.module.is_standard:
        return
    queue = [(each, False) for each in values if each is not UNKNOWN and type(each) not in SCALARS]
    for held, is_member in queue:
        value = held.value if type(held) is Maybe else held
        if type(value) is Function or type(value) is External:
            if _may_load(evaluator, value, is_member):
                reason = "a function that may load something is given to code that is not followed"
                evaluator.not_followed(reason, may_preload=False)
                return
        elif value is not UNKNOWN and (room := _MAX_VALUES - len(queue)) > 0:
            inner, is_member = _inside(value, is_member)
            queue += [(v, is_member) for v in islice(inner, room) if type(v) not in SCALARS]


def _inside(value: Value, is_member: bool) -> tuple[Iterable[Value], bool]:
    """The values inside `value`, and whether they are members of an object."""
    if type(value) is Instance or type(value) is Class:
        kinds = value.mro[1:] if isinstance(value, Class) else [value.type]
        return chain(value.slots.values(), [kind for kind in kinds if type(kind) is Class]), True
    if type(value) is Bound:
        return (value.function, *value.arguments), is_member
    if type(value) is Unknown:
        return value.options, is_member
    if type(value) is Module and not is_member and not value.is_standard:
        return value.slots.values(), True
    return may_load.held_by(value), is_member


def _may_load(evaluator: Evaluator, value: Function | External, is_member: bool) -> bool:
    """Most objects have a method with an import, so a member counts only near loader calls."""
    if isinstance(value, External):
        return not is_member and may_load.may_load(evaluator, value)
    if value.module.is_standard:
        return False
    if value.source.mentions_loader:
        has_run = is_member and value.origin in evaluator.idle_runs
        return not has_run and may_load.may_load(evaluator, value)
    if is_member or not may_load.mentions_load(value):
        return False
    tops = (absolute_name(name, value.module.package).split(".")[0] for name in value.code.imports)
    return evaluator.package in tops and may_load.may_load(evaluator, value)
