"""Operators, truth and containers. Python's own operations are applied to scalars only."""

import operator
from collections.abc import Callable, Iterable
from contextlib import suppress

from symgraph.python.interpreter import calls, loops, objects
from symgraph.python.interpreter.evaluator import Evaluator
from symgraph.python.interpreter.handover import hand_over
from symgraph.python.interpreter.models import CLASSES, MODELS
from symgraph.python.standard import BUILT_INS
from symgraph.python.values import (
    ITEMS,
    MAX_ITEMS,
    MAX_TEXT,
    PATH,
    SCALARS,
    UNBOUND,
    UNKNOWN,
    Class,
    Dict,
    External,
    Instance,
    Maybe,
    Sequence,
    Unknown,
    Value,
    bounded,
    either,
    is_instance_of,
    one_of,
    plain,
    surely,
)

_BINARY: dict[str, tuple[str, Callable[[Value, Value], Value]]] = {
    "+": ("add", operator.add),
    "-": ("sub", operator.sub),
    "*": ("mul", operator.mul),
    "/": ("truediv", operator.truediv),
    "//": ("floordiv", operator.floordiv),
    "%": ("mod", operator.mod),
    "**": ("pow", operator.pow),
    "<<": ("lshift", operator.lshift),
    ">>": ("rshift", operator.rshift),
    "|": ("or", operator.or_),
    "&": ("and", operator.and_),
    "^": ("xor", operator.xor),
}
_ORDERS = {"<": "lt", "<=": "le", ">": "gt", ">=": "ge"}
_NEGATED = {"!=": "==", "is not": "is", "not in": "in"}
_MAX_DEPTH = 4
_NO_KEY = frozenset(("KeyError", "IndexError", "LookupError"))


def is_vague(value: Value) -> bool:
    """Whether even the type of `value` is unknown."""
    if type(value) is External:
        return not (value.name in MODELS or value.name in BUILT_INS or value.name in CLASSES)
    return type(value) is Unknown or type(value) is Maybe


def truth(evaluator: Evaluator, value: Value) -> bool | None:
    if type(value) in SCALARS:
        return bool(value)
    if is_vague(value):
        return None
    if isinstance(value, Sequence | Dict):
        items = loops.all_items(evaluator, value)
        return any(type(item) is not Maybe for item in items) or (None if items else False)
    if type(value) is Instance and type(value.type) is Class:
        for name in ("__bool__", "__len__"):
            if (method := objects.special(evaluator, value, name)) is not UNBOUND:
                answer = calls.call(evaluator, method, [])
                return bool(answer) if type(answer) in SCALARS else None
        is_error = objects.member(value.type.mro, "with_traceback") is not UNBOUND
        return None if objects.is_opaque(value.type.mro) and not is_error else True
    return True


def answer(holds: bool | None) -> Value:
    return UNKNOWN if holds is None else holds


def text(evaluator: Evaluator, value: Value) -> Value:
    """`str(value)`."""
    if type(value) in SCALARS and not isinstance(value, bytes):
        return str(value)
    method = objects.special(evaluator, value, "__str__") if type(value) is Instance else UNBOUND
    made = UNKNOWN if method is UNBOUND else calls.call(evaluator, method, [])
    return made if isinstance(made, str) else UNKNOWN


def joined(evaluator: Evaluator, pieces: list[Value], separator: str = "") -> Value:
    if not all(isinstance(piece, str) for piece in pieces):
        return UNKNOWN
    size = sum(map(len, pieces)) + len(separator) * len(pieces)
    evaluator.spend(min(size, MAX_TEXT) >> 10)
    return separator.join(pieces) if size <= MAX_TEXT else UNKNOWN


def operate(evaluator: Evaluator, name: str, operands: list[Value]) -> Value:
    match name, operands:
        case "[]", [container, key]:
            return get_item(evaluator, container, key)
        case "f", _:
            return joined(evaluator, [text(evaluator, operand) for operand in operands])
        case "not", [value]:
            holds = truth(evaluator, value)
            return UNKNOWN if holds is None else not holds
        case "-" | "~", [int() as number]:
            return -number if name == "-" else -number - 1
        case "await", [loops.Generator() as coroutine]:
            return (*loops.all_items(evaluator, coroutine), UNKNOWN)[0]
        case ":", _:
            return evaluator.instance("slice", bounds=evaluator.sequence("tuple", operands))
        case _, [left, right] if name in ("==", "is", "in") or name in _ORDERS:
            return answer(compare(evaluator, name, left, right))
        case _, [left, right] if name in _NEGATED:
            holds = compare(evaluator, _NEGATED[name], left, right)
            return UNKNOWN if holds is None else not holds
        case _, [left, right] if name.removesuffix("=") in _BINARY:
            return _binary(evaluator, name, left, right)
    return UNKNOWN


def _binary(evaluator: Evaluator, name: str, left: Value, right: Value) -> Value:
    word, function = _BINARY[name.removesuffix("=")]
    if type(left) in SCALARS and type(right) in SCALARS and (word != "mod" or type(left) is int):
        numbers = [each for each in (left, right) if isinstance(each, int)]
        size = sum(len(each) for each in (left, right) if isinstance(each, str | bytes))
        evaluator.spend(size >> 10)
        if word in ("pow", "lshift") and numbers and numbers[-1] > 64:
            return UNKNOWN
        if word == "mul" and size * max(numbers, default=0) > MAX_TEXT:
            return UNKNOWN
        with suppress(ArithmeticError, TypeError, ValueError):
            return plain(function(left, right))
        return UNKNOWN
    tries = [(left, f"__i{word}__", right)] * name.endswith("=")
    for value, method, other in (
        *tries,
        (left, f"__{word}__", right),
        (right, f"__r{word}__", left),
    ):
        if (found := objects.special(evaluator, value, method)) is not UNBOUND:
            result = calls.call(evaluator, found, [other])
            return UNKNOWN if type(result) is External else result
    return UNKNOWN


def compare(
    evaluator: Evaluator, name: str, left: Value, right: Value, depth: int = 0
) -> bool | None:
    evaluator.spend(1)
    if name == "in":
        return _contains(evaluator, right, left)
    if is_vague(left) or is_vague(right) or depth > _MAX_DEPTH:
        return None
    if type(left) in SCALARS and type(right) in SCALARS and name != "is":
        evaluator.spend(len(left) >> 12 if isinstance(left, str | bytes) else 0)
        with suppress(TypeError):
            return bool(getattr(operator, _ORDERS.get(name, "eq"))(left, right))
        return None
    if name == "is" or (name == "==" and (left is right or left is None or right is None)):
        is_plain = type(left) in SCALARS or type(left) is External
        return left is right or (is_plain and type(left) is type(right) and bool(left == right))
    if isinstance(left, Sequence) and isinstance(right, Sequence) and left.kind != "set":
        return _compare_sequences(evaluator, name, left, right, depth)
    method = objects.special(evaluator, left, f"__{_ORDERS.get(name, 'eq')}__")
    if method is not UNBOUND:
        result = calls.call(evaluator, method, [right])
        return result if isinstance(result, bool) else None
    if name != "==" or not all(map(_is_equal_only_to_itself, (left, right))):
        return None
    return type(left) is type(right) and bool(left == right)


def _is_equal_only_to_itself(value: Value) -> bool:
    """Whether `value` certainly has no `__eq__` that could match a value of another type."""
    if type(value) is not Instance:
        return not isinstance(value, Dict | Sequence | Unknown)
    ancestors = [a for a in objects.mro(value.type) if a != ("enum.Enum",)]
    has_own = objects.member(tuple(ancestors), "__eq__") is not UNBOUND
    return not (has_own or objects.is_opaque(tuple(ancestors)))


def _compare_sequences(
    evaluator: Evaluator, name: str, left: Sequence, right: Sequence, depth: int
) -> bool | None:
    """The first difference decides, so the known start of `sys.version_info` is enough."""
    if left.kind != right.kind:
        return False if name == "==" else None
    mine, theirs = evaluator.items(left), evaluator.items(right)
    for first, second in zip(mine, theirs, strict=False):
        if (is_equal := compare(evaluator, "==", first, second, depth + 1)) is not True:
            return None if is_equal is None else compare(evaluator, name, first, second, depth + 1)
    is_sized = Maybe not in map(type, mine + theirs)
    return compare(evaluator, name, len(mine), len(theirs)) if is_sized else None


def _contains(evaluator: Evaluator, container: Value, item: Value) -> bool | None:
    if isinstance(container, Dict):
        value = lookup(evaluator, container, item)
        return None if type(value) is Maybe else value is not UNBOUND
    if isinstance(container, str | bytes):
        evaluator.spend(len(container) >> 8)
        return operator.contains(container, item) if type(item) is type(container) else None
    if (method := objects.special(evaluator, container, "__contains__")) is not UNBOUND:
        return truth(evaluator, calls.call(evaluator, method, [item]))
    items = loops.all_items(evaluator, container)
    if is_vague(item):
        return None if items else False
    if isinstance(item, str) and item in items:
        return True
    found: bool | None = False
    for each in (each for each in items if not (isinstance(each, str) and isinstance(item, str))):
        is_equal = compare(evaluator, "==", surely(each), item)
        if is_equal and type(each) is not Maybe:
            return True
        found = found if is_equal is False else None
    return found


def key_of(value: Value, depth: int = 0) -> Value:
    """A value as the key of a slot, or UNKNOWN."""
    if type(value) in SCALARS:
        return value
    if isinstance(value, Sequence):
        if value.kind != "tuple" or depth > 1 or len(value.slots[ITEMS]) > 8:
            return UNKNOWN
        keys = tuple(key_of(item, depth + 1) for item in value.slots[ITEMS])
        return UNKNOWN if UNKNOWN in keys else ("tuple", *keys)
    if type(value) is Instance and value.type == PATH:
        return "path", value.slots.get("<text>")
    return value if not is_vague(value) and _is_equal_only_to_itself(value) else UNKNOWN


def from_key(evaluator: Evaluator, key: Value) -> Value:
    if type(key) is not tuple:
        return key
    if key[0] == "path":
        return Instance(evaluator.owner, PATH, {"<text>": key[1]})
    return evaluator.sequence("tuple", [from_key(evaluator, each) for each in key[1:]])


def lookup(evaluator: Evaluator, mapping: Dict, key: Value) -> Value:
    """A dict's value: UNBOUND if there is none, and a Maybe if that is not known."""
    table, key, installation = mapping.table, key_of(key), evaluator.installation
    if table is installation.environ and isinstance(key, str):
        evaluator.variables_read.append(key)
    if key is UNKNOWN:
        values = [value for _, value in loops.pairs(evaluator, mapping)]
        return Maybe(one_of(values)) if values else UNBOUND
    value = evaluator.read(table, key)
    if value is UNBOUND and UNKNOWN in table.slots and table is not installation.modules:
        return Maybe(one_of([table.slots[UNKNOWN]]))
    return value


def get_item(evaluator: Evaluator, container: Value, key: Value) -> Value:
    if isinstance(container, Dict):
        value = lookup(evaluator, container, key)
        evaluator.risks.update([_NO_KEY] * (type(value) is Maybe))
        return evaluator.fail("KeyError") if value is UNBOUND else surely(value)
    if isinstance(container, Sequence | str | bytes):
        return _index(evaluator, container, key)
    if isinstance(container, Class | External):  # a generic type, as a base class
        is_generic = isinstance(container, Class) or container.name.startswith("typing.")
        return container if is_generic and not getattr(container, "metaclass", None) else UNKNOWN
    if (method := objects.special(evaluator, container, "__getitem__")) is not UNBOUND:
        return calls.call(evaluator, method, [key])
    evaluator.risks.add(_NO_KEY)
    options = container.options if type(container) is Unknown else ()
    tables = [each for each in options if isinstance(each, Dict | Sequence)]
    return one_of([get_item(evaluator, table, UNKNOWN) for table in tables])


def as_slice(key: Value) -> slice | None:
    bounds = key.slots["bounds"].slots[ITEMS] if is_instance_of(key, "slice") else [UNKNOWN]
    is_known = all(bound is None or type(bound) is int for bound in bounds) and 0 not in bounds[2:]
    return slice(*bounds[:3]) if is_known else None


def _index(evaluator: Evaluator, container: Sequence | str | bytes, key: Value) -> Value:
    items = evaluator.items(container) if isinstance(container, Sequence) else container
    evaluator.spend(len(items) >> 7)
    known = len(items)
    if isinstance(container, Sequence):
        known = next((i for i, item in enumerate(items) if type(item) is Maybe), known)
    if part := as_slice(key):
        if not isinstance(container, Sequence):
            return items[part]
        is_start = 0 <= (part.start or 0) <= known and (part.step or 1) > 0
        if known == len(items) or (is_start and 0 <= (part.stop or 0) <= known):
            return evaluator.sequence(container.kind, items[part])
        return evaluator.sequence(container.kind, [Maybe(one_of(items))])
    if isinstance(key, int) and (0 <= key < known or known == len(items)):
        return items[key] if -known <= key < known else evaluator.fail("IndexError")
    evaluator.risks.add(_NO_KEY)
    return one_of(items) if isinstance(container, Sequence) else UNKNOWN


def set_item(evaluator: Evaluator, container: Value, key: Value, value: Value) -> None:
    """`container[key] = value`. UNBOUND deletes the item."""
    if isinstance(container, Dict):
        table, key = container.table, key_of(key)
        if key is UNKNOWN or (len(table.slots) > MAX_ITEMS and key not in table.slots):
            key, value = UNKNOWN, one_of([value, table.slots.get(UNKNOWN)])
            evaluator.spend(len(value.options) >> 3)
            if value is table.slots.get(UNKNOWN):
                return
        evaluator.write(table, key, value)
    elif isinstance(container, Sequence):
        _set_in_sequence(evaluator, container, key, value)
    else:
        name = "__delitem__" if value is UNBOUND else "__setitem__"
        if (method := objects.special(evaluator, container, name)) is not UNBOUND:
            calls.call(evaluator, method, [key] if value is UNBOUND else [key, value])
        else:
            hand_over(evaluator, [value])


def _set_in_sequence(evaluator: Evaluator, sequence: Sequence, key: Value, value: Value) -> None:
    items, part = [*loops.all_items(evaluator, sequence)], as_slice(key)
    is_many = is_instance_of(key, "slice")
    new = [] if value is UNBOUND else [*loops.all_items(evaluator, value)] if is_many else [value]
    if type(key) is int and -len(items) <= key < len(items):
        part = slice(key, key + 1 or None)
    is_exact = Maybe not in map(type, items) or part in (
        slice(None, None),
        slice(None, 0),
        slice(0, 0),
    )
    if part and part.step is None and is_exact:
        items[part] = new
    else:
        items = [Maybe(surely(item)) for item in (*items, *new)]
    evaluator.write(sequence, ITEMS, bounded(tuple(items)))


def update(evaluator: Evaluator, mapping: Dict, source: Value) -> None:
    """`mapping.update(source)`."""
    if isinstance(source, Dict):
        entries = [
            (from_key(evaluator, key), value) for key, value in loops.pairs(evaluator, source)
        ]
    else:
        entries = []
        for item in loops.all_items(evaluator, source):
            pair = loops.all_items(evaluator, surely(item))
            key, value = map(surely, pair) if len(pair) == 2 else (UNKNOWN, one_of(pair))
            entries.append((key, Maybe(value) if type(item) is Maybe else value))
    for key, value in entries:
        evaluator.spend(1)
        if type(value) is Maybe:
            value = either(mapping.table.slots.get(key_of(key), UNBOUND), value)
        set_item(evaluator, mapping, key, value)


def collection(evaluator: Evaluator, kind: str, items: Iterable[Value]) -> Sequence | Dict:
    """A list, tuple or set of `items`, or a dict of those pairs."""
    if kind == "dict":
        update(evaluator, made := evaluator.dictionary({}), evaluator.sequence("list", items))
        return made
    if kind == "set":
        keys = ((key_of(item), item) for item in items)
        items = {item if key is UNKNOWN else key: item for key, item in keys}.values()
    return evaluator.sequence(kind, items)
