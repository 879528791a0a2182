"""Methods of lists, tuples, sets and dicts."""

from collections.abc import Callable

from msgspec.structs import replace

from symgraph.python.interpreter import loops, operators
from symgraph.python.interpreter.handover import hand_over
from symgraph.python.interpreter.models import ModelCall, model
from symgraph.python.library.iteration import in_order
from symgraph.python.values import (
    ITEMS,
    MAX_ITEMS,
    UNBOUND,
    UNKNOWN,
    Dict,
    Maybe,
    Sequence,
    Value,
    bounded,
    either,
    one_of,
    surely,
)

_ContainerMethod = Callable[[ModelCall, Value], Value]


def _method(kinds: str, names: str) -> Callable[[_ContainerMethod], _ContainerMethod]:
    """Register a method model. It returns UNKNOWN for subclasses, whose items are not tracked."""

    def enter(function: _ContainerMethod) -> _ContainerMethod:
        def checked(call: ModelCall) -> Value:
            wanted = Dict if call.name.startswith("dict.") else Sequence
            if isinstance(call.get(0), wanted):
                return function(call, call.get(0))
            hand_over(call.evaluator, [*call.arguments, *call.keywords.values()])
            return UNKNOWN

        for kind in kinds.split():
            model(kind, names)(checked)
        return function

    return enter


def _given(call: ModelCall) -> tuple[Value, ...]:
    return tuple(
        item for each in call.arguments[1:] for item in loops.all_items(call.evaluator, each)
    )


@_method("list", "append extend __iadd__")
@_method("set", "add update __ior__")
def _add(call: ModelCall, sequence: Sequence) -> Value:
    items = (call.get(1),) if call.name.endswith(("append", ".add")) else _given(call)
    if sequence.kind == "set":
        present = sequence.slots[ITEMS]
        call.evaluator.spend(len(present) * len(items) >> 6)
        items = tuple(item for item in items if item not in present)
    call.evaluator.extend(sequence, items)
    return sequence if call.name.endswith("__") else None


@_method("list tuple", "__add__ __radd__ copy")
@_method("set", "__or__ union copy")
def _joined(call: ModelCall, sequence: Sequence) -> Value:
    own, other = call.evaluator.items(sequence), _given(call)
    items = other + own if call.name.endswith("__radd__") else own + other
    return operators.collection(call.evaluator, sequence.kind, items)


@_method("list tuple", "__mul__ __rmul__")
def _repeated(call: ModelCall, sequence: Sequence) -> Value:
    items, count = call.evaluator.items(sequence), call.get(1)
    is_small = isinstance(count, int) and abs(count) * (len(items) + 1) <= MAX_ITEMS
    return call.evaluator.sequence(
        sequence.kind, items * count if is_small else [Maybe(one_of(items))]
    )


@_method("set", "__sub__ difference __and__ intersection")
def _filtered(call: ModelCall, sequence: Sequence) -> Value:
    evaluator, keeps = call.evaluator, "and" in call.name or "inter" in call.name
    other = evaluator.sequence("list", _given(call))
    found = [
        (i, operators.compare(evaluator, "in", surely(i), other)) for i in evaluator.items(sequence)
    ]
    kept = [i if has is keeps else Maybe(surely(i)) for i, has in found if has in (keeps, None)]
    return evaluator.sequence("set", kept)


@_method("list", "insert reverse sort clear")
@_method("set", "clear")
def _rearrange(call: ModelCall, sequence: Sequence) -> Value:
    items = [*loops.all_items(call.evaluator, sequence)]
    if call.name == "list.insert":
        index = call.get(1)
        items.insert(
            max(-MAX_ITEMS, min(index, MAX_ITEMS)) if type(index) is int else 0, call.get(2)
        )
    elif call.name == "list.sort":
        items = in_order(call, items)
    else:
        items = items[::-1] if call.name == "list.reverse" else []
    call.evaluator.write(sequence, ITEMS, bounded(tuple(items)))
    return None


@_method("list", "remove index")
@_method("tuple", "index")
@_method("set", "remove discard")
def _find(call: ModelCall, sequence: Sequence) -> Value:
    evaluator, items = call.evaluator, loops.all_items(call.evaluator, sequence)
    answers = [operators.compare(evaluator, "==", surely(item), call.get(1)) for item in items]
    if True not in answers:
        if None in answers and not call.name.endswith("index"):
            kept = (
                Maybe(surely(i)) if a is None else i for i, a in zip(items, answers, strict=True)
            )
            evaluator.write(sequence, ITEMS, tuple(kept))
        if None in answers or call.name.endswith("discard"):
            return UNKNOWN
        return evaluator.fail("KeyError" if sequence.kind == "set" else "ValueError")
    index = answers.index(True)
    if call.name.endswith("index"):
        return UNKNOWN if None in answers[:index] or Maybe in map(type, items) else index
    evaluator.write(sequence, ITEMS, items[:index] + items[index + 1 :])
    return None


@_method("list set", "pop")
def _pop(call: ModelCall, sequence: Sequence) -> Value:
    index = call.get(1, default=-1)
    value = operators.get_item(call.evaluator, sequence, index)
    if call.evaluator.items(sequence):
        operators.set_item(call.evaluator, sequence, index, UNBOUND)
    return value


@_method("dict", "get pop setdefault")
def _get(call: ModelCall, mapping: Dict) -> Value:
    evaluator, key = call.evaluator, call.get(1, "key")
    found = operators.lookup(evaluator, mapping, key)
    default = call.get(2, "default", UNBOUND if call.name == "dict.pop" else None)
    if found is UNBOUND:
        value = evaluator.fail("KeyError") if default is UNBOUND else default
    else:
        value = surely(either(found, default)) if type(found) is Maybe else found
    if call.name == "dict.pop" and found is not UNBOUND:
        operators.set_item(evaluator, mapping, key, UNBOUND)
    elif call.name == "dict.setdefault" and value is not found:
        operators.set_item(evaluator, mapping, key, value)
    return value


@_method("dict", "__getitem__ __setitem__ __contains__")
def _by_name(call: ModelCall, mapping: Dict) -> Value:
    if call.name.endswith("__setitem__"):
        return operators.set_item(call.evaluator, mapping, call.get(1), call.get(2))
    is_test = call.name.endswith("__contains__")
    operands = [call.get(1), mapping] if is_test else [mapping, call.get(1)]
    return operators.operate(call.evaluator, "in" if is_test else "[]", operands)


@_method("dict", "keys values items")
def _view(call: ModelCall, mapping: Dict) -> Value:
    evaluator, items = call.evaluator, []
    if call.name == "dict.keys" and mapping.table is evaluator.installation.modules:
        return mapping
    for stored, held in loops.pairs(evaluator, mapping):
        key, value = operators.from_key(evaluator, stored), surely(held)
        item = key if call.name == "dict.keys" else value
        item = evaluator.sequence("tuple", (key, value)) if call.name == "dict.items" else item
        items.append(Maybe(item) if type(held) is Maybe else item)
    evaluator.spend(len(items) >> 1)
    return evaluator.sequence("set" if call.name == "dict.keys" else "list", items)


@_method("dict", "update __ior__ __or__ copy")
def _update(call: ModelCall, mapping: Dict) -> Value:
    evaluator, sources = call.evaluator, call.arguments[1:]
    if call.name.endswith(("copy", "__or__")):
        sources, mapping = call.arguments, evaluator.dictionary({})
    for source in (*sources, evaluator.dictionary({**call.keywords})):
        operators.update(evaluator, mapping, source)
    return None if call.name == "dict.update" else mapping


@_method("dict", "clear")
def _clear(call: ModelCall, mapping: Dict) -> Value:
    for key, _ in loops.pairs(call.evaluator, mapping):
        call.evaluator.write(mapping.table, key, UNBOUND)


@model("dict", "fromkeys")
def _from_keys(call: ModelCall) -> Value:
    evaluator, value = call.evaluator, call.get(1, default=None)
    pairs = []
    for key in loops.all_items(evaluator, call.get(0)):
        pair = evaluator.sequence("tuple", (surely(key), value))
        pairs.append(Maybe(pair) if type(key) is Maybe else pair)
    return operators.collection(evaluator, "dict", pairs)


@model("", "dict")
def _dictionary(call: ModelCall) -> Value:
    made = call.evaluator.dictionary({})
    _update(replace(call, name="dict.update", arguments=[made, *call.arguments]), made)
    return made


@model("", "list tuple set frozenset")
@model("collections", "deque")
def _collection(call: ModelCall) -> Value:
    items = loops.all_items(call.evaluator, call.get(0)) if call.arguments else ()
    kind = {"frozenset": "set", "collections.deque": "list"}.get(call.name, call.name)
    return operators.collection(call.evaluator, kind, items)


@model("copy", "copy deepcopy")
def _copy(call: ModelCall) -> Value:
    value = call.get(0)
    if isinstance(value, Sequence):
        return call.evaluator.sequence(value.kind, call.evaluator.items(value))
    return (
        _dictionary(replace(call, arguments=[value], keywords={})) if type(value) is Dict else value
    )
