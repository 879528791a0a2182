"""Functions that make or consume iterators. Like the real ones, they do no more than is asked."""

from collections.abc import Callable
from functools import partial, reduce

from msgspec.structs import replace

from symgraph.runtime.python.interpreter import calls, loops, operators
from symgraph.runtime.python.interpreter.loops import Generator
from symgraph.runtime.python.interpreter.machine import Machine
from symgraph.runtime.python.interpreter.models import Call, model
from symgraph.runtime.python.values import (
    MORE,
    UNBOUND,
    UNKNOWN,
    Dict,
    Emit,
    Maybe,
    Sequence,
    Value,
    either,
    one_of,
    surely,
)

_MAX_RANGE = 300


def _applied(machine: Machine, function: Value, item: Value, *others: Value) -> Value:
    """The call of `function` on an item, which for a Maybe may not be made."""
    run = partial(calls.call, machine, function, [*others, surely(item)])
    if type(item) is not Maybe:
        return run()
    return Maybe(one_of(machine.perhaps(machine.condition("there is such an item"), run)))


def _each(call: Call, source: Value, step: Callable[[Machine, Value, Emit], None]) -> Generator:
    def produce(machine: Machine, emit: Emit) -> None:
        loops.iterate(machine, source, lambda item: step(machine, item, emit))

    return Generator(call.machine, produce)


@model("", "iter")
def _iterator(call: Call) -> Value:
    source = call.get(0) if len(call.arguments) == 1 else UNKNOWN
    return source if type(source) is Generator else _each(call, source, lambda _, i, emit: emit(i))


@model("", "map")
def _map(call: Call) -> Value:
    def step(machine: Machine, item: Value, emit: Emit) -> None:
        if len(call.arguments) > 2:
            *others, last = loops.all_items(machine, surely(item))
            emit(
                _applied(
                    machine, call.get(0), Maybe(last) if type(item) is Maybe else last, *others
                )
            )
        else:
            emit(_applied(machine, call.get(0), item))

    zipped = _zip(replace(call, arguments=call.arguments[1:])) if len(call.arguments) > 2 else None
    return _each(call, zipped or call.get(1), step)


@model("", "filter")
def _filter(call: Call) -> Value:
    def step(machine: Machine, item: Value, emit: Emit) -> None:
        test = item if call.get(0) is None else _applied(machine, call.get(0), item)
        if (holds := operators.truth(machine, test)) is not False:
            emit(item if holds else Maybe(surely(item)))

    return _each(call, call.get(1), step)


@model("itertools", "chain chain.from_iterable")
def _chain(call: Call) -> Value:
    is_one = call.name.endswith("from_iterable")
    sources = call.get(0) if is_one else call.machine.sequence("list", call.arguments)
    return _each(call, sources, loops.iterate)


@model("", "enumerate")
def _enumerate(call: Call) -> Value:
    def produce(machine: Machine, emit: Emit) -> None:
        count, depth = call.get(1, "start", 0), len(machine.branches)

        def step(item: Value) -> None:
            nonlocal count
            count = UNKNOWN if type(item) is Maybe or len(machine.branches) > depth else count
            pair = machine.sequence("tuple", (count, surely(item)))
            count = count + 1 if type(count) is int else UNKNOWN
            emit(Maybe(pair) if type(item) is Maybe else pair)

        loops.iterate(machine, call.get(0), step)

    return Generator(call.machine, produce)


@model("", "zip")
def _zip(call: Call) -> Value:
    machine = call.machine
    rows: list[Value] = []
    columns = [loops.all_items(machine, each) for each in call.arguments]
    for index, row in enumerate(zip(*columns, strict=False)):
        machine.spend(len(row))
        if Maybe in map(type, row):
            rows.append(Maybe(machine.sequence("tuple", [one_of(c[index:]) for c in columns])))
            break
        rows.append(machine.sequence("tuple", row))
    return machine.sequence("list", rows)


@model("itertools", "product")
def _product(call: Call) -> Value:
    machine = call.machine
    rows: list[tuple[Value, ...]] = [()]
    for column in (loops.all_items(machine, each) for each in call.arguments):
        if call.keywords or len(rows) * len(column) > _MAX_RANGE or Maybe in map(type, column):
            return machine.sequence("list", [MORE])
        rows = [(*row, item) for row in rows for item in column]
        machine.spend(len(rows) * len(call.arguments) >> 2)
    return machine.sequence("list", [machine.sequence("tuple", row) for row in rows])


@model("", "range")
def _range(call: Call) -> Value:
    bounds = call.arguments
    if 0 < len(bounds) <= 3 and all(type(bound) is int for bound in bounds) and 0 not in bounds[2:]:
        numbers = range(*bounds)[: _MAX_RANGE + 1]
        if len(numbers) <= _MAX_RANGE:
            return call.machine.sequence("list", numbers)
    return call.machine.sequence("list", [MORE])


@model("", "next")
def _next(call: Call) -> Value:
    machine, found = call.machine, []
    depth = len(machine.branches)

    def take(item: Value) -> bool:
        is_sure = type(item) is not Maybe and len(machine.branches) == depth
        found.append(item if is_sure else Maybe(surely(item)))
        return is_sure

    loops.iterate(machine, call.get(0), take)
    if not found or type(found[-1]) is Maybe:
        default = call.get(1, default=UNBOUND)
        if default is UNBOUND and not found:
            return machine.fail("StopIteration")
        found.append(default)
    return surely(reduce(either, found))


@model("", "any all")
def _quantified(call: Call) -> Value:
    machine, decisive, answers = call.machine, call.name == "any", set()
    depth = len(machine.branches)

    def take(item: Value) -> bool:
        holds = operators.truth(machine, surely(item))
        is_sure = type(item) is not Maybe and len(machine.branches) == depth
        answers.add(holds if is_sure or holds is not decisive else None)
        return decisive in answers

    loops.iterate(machine, call.get(0), take)
    return decisive if decisive in answers else UNKNOWN if None in answers else not decisive


def in_order(call: Call, items: list[Value]) -> list[Value]:
    """Sorted by the call's `key`. Where that cannot be done, the order is not known."""
    machine, key = call.machine, call.keywords.get("key")
    keys = items if key is None else [_applied(machine, key, item) for item in items]
    keys = [operators.key_of(each) for each in keys]
    machine.spend(len(items))
    try:
        order = sorted(range(len(items)), key=keys.__getitem__)
    except TypeError:
        return items if len(items) < 2 else [Maybe(surely(item)) for item in items]
    is_reversed = call.keywords.get("reverse") is True
    return [items[index] for index in (order[::-1] if is_reversed else order)]


@model("", "sorted min max")
def _sorted(call: Call) -> Value:
    machine, is_one = call.machine, len(call.arguments) == 1
    items = in_order(call, [*loops.all_items(machine, call.get(0))] if is_one else call.arguments)
    if call.name == "sorted":
        return machine.sequence("list", items)
    if not items or Maybe in map(type, items):
        return one_of(items) if items else call.keywords.get("default", UNKNOWN)
    return items[0] if call.name == "min" else items[-1]


@model("", "reversed")
def _reversed(call: Call) -> Value:
    return call.machine.sequence("list", loops.all_items(call.machine, call.get(0))[::-1])


@model("functools", "reduce")
@model("", "sum")
def _reduce(call: Call) -> Value:
    machine, is_sum = call.machine, call.name == "sum"
    items = loops.all_items(machine, call.get(0 if is_sum else 1))
    total = call.get(1, "start", 0) if is_sum else call.get(2, default=UNBOUND)
    for item in items:
        if total is UNBOUND or (is_sum and type(item) is Maybe):
            total = UNKNOWN if type(item) is Maybe else item
        elif is_sum:
            total = operators.operate(machine, "+", [total, item])
        else:
            total = surely(_applied(machine, call.get(0), item, total))
    return UNKNOWN if total is UNBOUND else total


@model("", "len")
def _length(call: Call) -> Value:
    machine, value = call.machine, call.get(0)
    if isinstance(value, str | bytes):
        return len(value)
    if not isinstance(value, Sequence | Dict):
        return UNKNOWN
    items = loops.all_items(machine, value)
    return UNKNOWN if Maybe in map(type, items) else len(items)


@model("asyncio", "run")
def _await(call: Call) -> Value:
    return operators.operate(call.machine, "await", [call.get(0)])
