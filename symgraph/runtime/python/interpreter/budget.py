"""Which calls are followed.

In a small package, all are. A large one makes millions of calls as it is imported, mostly of a few
decorators, so there a function is skipped once it has run twice and imported nothing. Undecided
branches, which multiply, are limited too. If a skipped call may load something, that is reported.
"""

from collections.abc import Iterable

from symgraph.runtime.python.interpreter import reach
from symgraph.runtime.python.interpreter.machine import ANY_ERROR, Machine
from symgraph.runtime.python.values import (
    ITEMS,
    UNKNOWN,
    Bound,
    Class,
    Dict,
    Function,
    Instance,
    Maybe,
    Sequence,
    Table,
    Value,
    one_of,
)

_SMALL_PACKAGE = 10_000
_LARGE_PACKAGE = 50_000
"""Up to this many steps, a call that may load something is still followed."""
_NEAR_A_LOADER = 20_000
_IDLE_LOOP = 500
_IDLE_RUNS = 2
_CALLS_IN_DOUBT = 10
_DEEPEST_DOUBT = 12


def is_followed(machine: Machine, function: Function, arguments: list[Value]) -> bool:
    if machine.branches and _is_repeated_in_doubt(machine, function, arguments):
        return False
    if machine.module.is_standard:
        return bool(function.code.imports)
    spent = machine.package_steps
    if len(machine.branches) > _DEEPEST_DOUBT:
        spent = _LARGE_PACKAGE
    elif spent < _SMALL_PACKAGE or machine.steps < machine.free_steps:
        return True
    if machine.steps < _NEAR_A_LOADER and machine.frames[-1].source.mentions_loader:
        return True
    is_new = machine.installation.idle_runs[id(function.code)] < _IDLE_RUNS
    if is_new and (not machine.branches or machine.explored.total() < _CALLS_IN_DOUBT):
        return True
    if reach.loads_by_name(function) and str in map(type, arguments):
        return True
    if (spent < _LARGE_PACKAGE or not machine.is_unchecked) and reach.call_may_load(
        machine, function, arguments
    ):
        if spent < _LARGE_PACKAGE:
            return True
        reason = "the package is too large for every call to be followed"
        machine.stop_short(reason, may_preload=False)
    return False


def idle_steps(machine: Machine) -> int:
    """How long a loop may run without importing or loading anything."""
    if machine.steps < _NEAR_A_LOADER and machine.frames[-1].source.mentions_loader:
        return _NEAR_A_LOADER
    return _SMALL_PACKAGE // 2 if machine.package_steps < _SMALL_PACKAGE else _IDLE_LOOP


def is_exact(machine: Machine) -> bool:
    """Whether no call in the package can have been skipped, so that a `raise` is to be believed."""
    return not machine.has_skipped and machine.package_steps < _SMALL_PACKAGE


def _is_repeated_in_doubt(machine: Machine, function: Function, arguments: list[Value]) -> bool:
    """Such a call would only go again where an earlier one has gone."""
    machine.explored[function] += 1
    if machine.explored[function] <= 2:
        return False
    if not any(isinstance(each, str | Function | Bound | Instance) for each in arguments):
        return not reach.loads_by_name(function)
    entries = [frame.branches for frame in machine.frames if frame.function is function]
    return len(entries) > 1 and entries[-1] < len(machine.branches)


def skip(machine: Machine, function: Function, arguments: list[Value]) -> Value:
    """Forget whatever the call could have changed."""
    machine.risks.add(ANY_ERROR)
    machine.has_skipped = True
    code, given = function.code, one_of(each for each in arguments if type(each) is Function)
    for name in code.assigned_globals:
        machine.write(function.module, name, UNKNOWN)
    if not {"globals", "setattr", "__dict__"}.isdisjoint(code.words):
        forget([function.module, machine.module, *(a for a in arguments if type(a) is Class)])
    forget(each for each in arguments if isinstance(each, Sequence | Dict | Instance))
    forget(reach.may_change(machine, function, arguments), given)
    return given


def forget(values: Iterable[Value], added: Value = UNKNOWN) -> None:
    """Note that code which was not followed may have added to these, in any session."""
    kept = one_of(filter(reach.mentions_load, added.options))
    for value in values:
        table = value.table if type(value) is Dict else value
        if not isinstance(table, Table) or table.owner.run is None:
            continue
        if not isinstance(table, Sequence):
            if kept.options or UNKNOWN not in table.slots:
                table.slots[UNKNOWN] = one_of([table.slots.get(UNKNOWN), kept])
        elif table.kind != "tuple" and (
            kept.options or Maybe not in map(type, table.slots[ITEMS][-1:])
        ):
            table.slots[ITEMS] += (Maybe(kept),)
