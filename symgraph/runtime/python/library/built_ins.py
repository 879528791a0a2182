"""Built-in functions, and the small helpers of the standard library that pass values through."""

import builtins
from functools import partial

from symgraph.runtime.python.context import Call, Frame, Models
from symgraph.runtime.python.library.data import computed, is_data
from symgraph.runtime.python.reading.text import parse
from symgraph.runtime.python.values import (
    SEQUENCES,
    UNBOUND,
    UNKNOWN,
    Class,
    External,
    Instance,
    Model,
    Module,
    Value,
    is_known,
    is_vague,
    items_of,
    truth,
)

_MAX_RANGE = 200
_DATA_TYPES = ("str", "bytes", "int", "bool", "list", "tuple", "dict", "set")


def as_text(value: Value) -> Value:
    """`str(value)`."""
    if isinstance(value, Model) and value.kind == "exception":
        return value.attributes["msg"]
    return computed(str, value)


def _pure(name: str, call: Call) -> Value:
    return computed(getattr(builtins, name), *call.arguments, **call.keywords)


def _items(call: Call, index: int = 0) -> list[Value]:
    return items_of(call.get(index, default=[]))


def _length(call: Call) -> Value:
    value = call.get(0)
    if isinstance(value, SEQUENCES) and UNKNOWN in value:
        return UNKNOWN
    return len(value) if isinstance(value, str | list | tuple | dict | set) else UNKNOWN


def _sorted(call: Call) -> Value:
    ordered = computed(sorted, _items(call), **call.keywords)
    return _items(call) if ordered is UNKNOWN else ordered


def _dictionary(call: Call) -> Value:
    given = call.get(0, default={})
    given = given if isinstance(given, dict) else computed(dict, given)
    return UNKNOWN if given is UNKNOWN else given | call.keywords


def _range(call: Call) -> Value:
    numbers = computed(lambda *bounds: list(range(*bounds)[: _MAX_RANGE + 1]), *call.arguments)
    return UNKNOWN if numbers is UNKNOWN or len(numbers) > _MAX_RANGE else numbers


def _quantified(decisive: bool, call: Call) -> Value:
    answers = [truth(item) for item in _items(call)]
    if decisive in answers:
        return decisive
    return UNKNOWN if None in answers else not decisive


def _map(call: Call) -> Value:
    return [call.context.call(call.get(0), [item], {}) for item in _items(call, 1)]


def _filter(call: Call) -> Value:
    items = _items(call, 1)
    answers = map(truth, items if call.get(0) is None else _map(call))
    return [i if a else UNKNOWN for i, a in zip(items, answers, strict=False) if a is not False]


def _next(call: Call) -> Value:
    if items := _items(call):
        return items[0]
    return call.get(1) if len(call.arguments) > 1 else call.context.fail("StopIteration")


def _is_instance(call: Call) -> Value:
    value, wanted = call.get(0), call.get(1)
    kinds = wanted if isinstance(wanted, tuple) else (wanted,)
    names = [k.name.removeprefix("builtins.") if isinstance(k, External) else "" for k in kinds]
    if not is_data(value):
        return UNKNOWN
    if any(name in _DATA_TYPES and isinstance(value, getattr(builtins, name)) for name in names):
        return True
    return False if all(name in _DATA_TYPES for name in names) else UNKNOWN


def _get_attribute(call: Call) -> Value:
    name = call.get(1)
    value = call.context.attribute(call.get(0), name) if isinstance(name, str) else UNKNOWN
    if value is not UNBOUND:
        return value
    return call.get(2) if len(call.arguments) > 2 else call.context.fail("AttributeError")


def _has_attribute(call: Call) -> Value:
    name = call.get(1)
    value = call.context.attribute(call.get(0), name) if isinstance(name, str) else UNKNOWN
    if isinstance(value, External):
        # These modules are modelled with an eye to what each platform lacks.
        return True if value.name.startswith(("sys.", "os.add_dll", "ctypes.")) else UNKNOWN
    return UNKNOWN if value is UNKNOWN else value is not UNBOUND


def _set_attribute(call: Call) -> Value:
    target, name = call.get(0), call.get(1)
    if isinstance(target, Instance | Class) and isinstance(name, str):
        call.context.overwrite(target.attributes, name, call.get(2))
    return None


def _super(call: Call) -> Value:
    """Taken to be called in a method of the object's own class."""
    receiver = next(iter(call.context.frames[-1].variables.values()), None)
    if not isinstance(receiver, Instance):
        return UNKNOWN
    return Instance(Class("super", receiver.type.bases, {}), receiver.attributes)


def _execute(call: Call) -> Value:
    """`exec` of known text, as of a configuration file."""
    caller, source = call.context.frames[-1], call.get(0)
    body = parse(source) if isinstance(source, str) else None
    variables = call.get(2, default=call.get(1, default=caller.variables))
    if body and isinstance(variables, dict):
        call.context.run_block(body, Frame(caller.module, variables, caller.enclosing))
    return None


def _enter(call: Call) -> Value:
    """A path enters as itself."""
    return call.get(1) if is_data(call.get(1)) else UNKNOWN


def _copy(call: Call) -> Value:
    value = call.get(0)
    return value.copy() if isinstance(value, list | dict | set) else value


def _variables(call: Call) -> Value:
    frame = call.context.frames[-1]
    return frame.variables if frame.position is None else UNKNOWN


def _truth(call: Call) -> Value:
    answer = truth(call.get(0, default=False))
    return UNKNOWN if answer is None else answer


def _as_set(call: Call) -> Value:
    return computed(set, _items(call)) if is_known(_items(call)) else UNKNOWN


def _is_callable(call: Call) -> Value:
    value = call.get(0)
    return UNKNOWN if is_vague(value) else not (is_data(value) or isinstance(value, Module))


_BUILT_IN: Models = {
    **{name: partial(_pure, name) for name in ("int", "min", "max", "repr")},
    "all": partial(_quantified, False),
    "any": partial(_quantified, True),
    "bool": _truth,
    "callable": _is_callable,
    "compile": lambda call: call.get(0),
    "dict": _dictionary,
    "enumerate": lambda call: list(enumerate(_items(call))),
    "exec": _execute,
    "filter": _filter,
    "frozenset": _as_set,
    "getattr": _get_attribute,
    "hasattr": _has_attribute,
    "isinstance": _is_instance,
    "iter": _items,
    "len": _length,
    "list": _items,
    "locals": _variables,
    "map": _map,
    "next": _next,
    "range": _range,
    "reversed": lambda call: _items(call)[::-1],
    "set": _as_set,
    "setattr": _set_attribute,
    "sorted": _sorted,
    "str": lambda call: as_text(call.get(0, default="")),
    "super": _super,
    "tuple": lambda call: tuple(_items(call)),
    "zip": lambda call: list(zip(*map(items_of, call.arguments), strict=False)),
}
MODELS: Models = {
    **{f"builtins.{name}": model for name, model in _BUILT_IN.items()},
    "contextlib.suppress": lambda call: Model("suppress", {"kinds": tuple(call.arguments)}),
    "contextlib.ExitStack": lambda _: Model("stack"),
    "stack.enter_context": _enter,
    "copy.copy": _copy,
    "copy.deepcopy": _copy,
    "itertools.chain": lambda call: [item for part in call.arguments for item in items_of(part)],
    "typing.cast": lambda call: call.get(1),
}
