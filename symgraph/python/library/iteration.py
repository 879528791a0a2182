"""Functions that make or consume iterators. They are lazy, like the real ones."""

from collections.abc import Callable
from functools import partial, reduce

from msgspec.structs import replace

from symgraph.python.interpreter import calls, loops, operators
from symgraph.python.interpreter.evaluator import Evaluator
from symgraph.python.interpreter.loops import Generator
from symgraph.python.interpreter.models import ModelCall, model
from symgraph.python.values import (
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


def _applied(evaluator: Evaluator, function: Value, item: Value, *others: Value) -> Value:
    """Call `function` on an item. For a Maybe, the call is on an undecided branch."""
    run = partial(calls.call, evaluator, function, [*others, surely(item)])
    if type(item) is not Maybe:
        return run()
    return Maybe(one_of(evaluator.perhaps(evaluator.condition("there is such an item"), run)))


def _each(
    call: ModelCall, source: Value, step: Callable[[Evaluator, Value, Emit], None]
) -> Generator:
    def produce(evaluator: Evaluator, emit: Emit) -> None:
        loops.iterate(evaluator, source, lambda item: step(evaluator, item, emit))

    return Generator(call.evaluator, produce)


@model("", "iter")
def _iterator(call: ModelCall) -> Value:
    source = call.get(0) if len(call.arguments) == 1 else UNKNOWN
    return source if type(source) is Generator else _each(call, source, lambda _, i, emit: emit(i))


@model("", "map")
def _map(call: ModelCall) -> Value:
    def step(evaluator: Evaluator, item: Value, emit: Emit) -> None:
        if len(call.arguments) > 2:
            *others, last = loops.all_items(evaluator, surely(item))
            emit(
                _applied(
                    evaluator, call.get(0), Maybe(last) if type(item) is Maybe else last, *others
                )
            )
        else:
            emit(_applied(evaluator, call.get(0), item))

    zipped = _zip(replace(call, arguments=call.arguments[1:])) if len(call.arguments) > 2 else None
    return _each(call, zipped or call.get(1), step)


@model("", "filter")
def _filter(call: ModelCall) -> Value:
    def step(evaluator: Evaluator, item: Value, emit: Emit) -> None:
        test = item if call.get(0) is None else _applied(evaluator, call.get(0), item)
        if (holds := operators.truth(evaluator, test)) is not False:
            emit(item if holds else Maybe(surely(item)))

    return _each(call, call.get(1), step)


@model("itertools", "chain chain.from_iterable")
def _chain(call: ModelCall) -> Value:
    is_one = call.name.endswith("from_iterable")
    sources = call.get(0) if is_one else call.evaluator.sequence("list", call.arguments)
    return _each(call, sources, loops.iterate)


@model("", "enumerate")
def _enumerate(call: ModelCall) -> Value:
    def produce(evaluator: Evaluator, emit: Emit) -> None:
        count, depth = call.get(1, "start", 0), len(evaluator.branches)

        def step(item: Value) -> None:
            nonlocal count
            count = UNKNOWN if type(item) is Maybe or len(evaluator.branches) > depth else count
            pair = evaluator.sequence("tuple", (count, surely(item)))
            count = count + 1 if type(count) is int else UNKNOWN
            emit(Maybe(pair) if type(item) is Maybe else pair)

        loops.iterate(evaluator, call.get(0), step)

    return Generator(call.evaluator, produce)


@model("", "zip")
def _zip(call: ModelCall) -> Value:
    evaluator = call.evaluator
    rows: list[Value] = []
    columns = [loops.all_items(evaluator, each) for each in call.arguments]
    for index, row in enumerate(zip(*columns, strict=False)):
        evaluator.spend(len(row))
        if Maybe in map(type, row):
            rows.append(Maybe(evaluator.sequence("tuple", [one_of(c[index:]) for c in columns])))
            break
        rows.append(evaluator.sequence("tuple", row))
    return evaluator.sequence("list", rows)


@model("itertools", "product")
def _product(call: ModelCall) -> Value:
    evaluator = call.evaluator
    rows: list[tuple[Value, ...]] = [()]
    for column in (loops.all_items(evaluator, each) for each in call.arguments):
        if call.keywords or len(rows) * len(column) > _MAX_RANGE or Maybe in map(type, column):
            return evaluator.sequence("list", [MORE])
        rows = [(*row, item) for row in rows for item in column]
        evaluator.spend(len(rows) * len(call.arguments) >> 2)
    return evaluator.sequence("list", [evaluator.sequence("tuple", row) for row in rows])


@model("", "range")
def _range(call: ModelCall) -> Value:
    bounds = call.arguments
    if 0 < len(bounds) <= 3 and all(type(bound) is int for bound in bounds) and 0 not in bounds[2:]:
        numbers = range(*bounds)[: _MAX_RANGE + 1]
        if len(numbers) <= _MAX_RANGE:
            return call.evaluator.sequence("list", numbers)
    return call.evaluator.sequence("list", [MORE])


@model("", "next")
def _next(call: ModelCall) -> Value:
    evaluator, found = call.evaluator, []
    depth = len(evaluator.branches)

    def take(item: Value) -> bool:
        is_sure = type(item) is not Maybe and len(evaluator.branches) == depth
        found.append(item if is_sure else Maybe(surely(item)))
        return is_sure

    loops.iterate(evaluator, call.get(0), take)
    if not found or type(found[-1]) is Maybe:
        default = call.get(1, default=UNBOUND)
        if default is UNBOUND and not found:
            return evaluator.fail("StopIteration")
        found.append(default)
    return surely(reduce(either, found))


@model("", "any all")
def _quantified(call: ModelCall) -> Value:
    evaluator, decisive, answers = call.evaluator, call.name == "any", set()
    depth = len(evaluator.branches)

    def take(item: Value) -> bool:
        holds = operators.truth(evaluator, surely(item))
        is_sure = type(item) is not Maybe and len(evaluator.branches) == depth
        answers.add(holds if is_sure or holds is not decisive else None)
        return decisive in answers

    loops.iterate(evaluator, call.get(0), take)
    return decisive if decisive in answers else UNKNOWN if None in answers else not decisive


def in_order(call: ModelCall, items: list[Value]) -> list[Value]:
    """Sort by the call's `key`. If that is not possible, mark the order as unknown."""
    evaluator, key = call.evaluator, call.keywords.get("key")
    keys = items if key is None else [_applied(evaluator, key, item) for item in items]
    keys = [operators.key_of(each) for each in keys]
    evaluator.spend(len(items))
    try:
        order = sorted(range(len(items)), key=keys.__getitem__)
    except TypeError:
        return items if len(items) < 2 else [Maybe(surely(item)) for item in items]
    is_reversed = call.keywords.get("reverse") is True
    return [items[index] for index in (order[::-1] if is_reversed else order)]


@model("", "sorted min max")
def _sorted(call: ModelCall) -> Value:
    evaluator, is_one = call.evaluator, len(call.arguments) == 1
    items = in_order(call, [*loops.all_items(evaluator, call.get(0))] if is_one else call.arguments)
    if call.name == "sorted":
        return evaluator.sequence("list", items)
    if not items or Maybe in map(type, items):
        return one_of(items) if items else call.keywords.get("default", UNKNOWN)
    return items[0] if call.name == "min" else items[-1]


@model("", "reversed")
def _reversed(call: ModelCall) -> Value:
    return call.evaluator.sequence("list", loops.all_items(call.evaluator, call.get(0))[::-1])


@model("functools", "reduce")
@model("", "sum")
def _reduce(call: ModelCall) -> Value:
    evaluator, is_sum = call.evaluator, call.name == "sum"
    items = loops.all_items(evaluator, call.get(0 if is_sum else 1))
    total = call.get(1, "start", 0) if is_sum else call.get(2, default=UNBOUND)
    for item in items:
        if total is UNBOUND or (is_sum and type(item) is Maybe):
            total = UNKNOWN if type(item) is Maybe else item
        elif is_sum:
            total = operators.operate(evaluator, "+", [total, item])
        else:
            total = surely(_applied(evaluator, call.get(0), item, total))
    return UNKNOWN if total is UNBOUND else total


@model("", "len")
def _length(call: ModelCall) -> Value:
    evaluator, value = call.evaluator, call.get(0)
    if isinstance(value, str | bytes):
        return len(value)
    if not isinstance(value, Sequence | Dict):
        return UNKNOWN
    items = loops.all_items(evaluator, value)
    return UNKNOWN if Maybe in map(type, items) else len(items)


@model("asyncio", "run")
def _await(call: ModelCall) -> Value:
    return operators.operate(call.evaluator, "await", [call.get(0)])
