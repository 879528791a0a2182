"""Descriptors, and the helpers of `functools`, `contextlib` and `dataclasses` that wrap code."""

from symgraph.python.interpreter import calls, exceptions, loops, objects, operators
from symgraph.python.interpreter.classes import FIELDS
from symgraph.python.interpreter.exceptions import GENERATOR_MANAGER
from symgraph.python.interpreter.models import ModelCall, model
from symgraph.python.values import (
    ITEMS,
    UNBOUND,
    UNKNOWN,
    Bound,
    Class,
    Dict,
    External,
    Function,
    Instance,
    Sequence,
    Value,
    is_instance_of,
    one_of,
    surely,
)

_STACK = "contextlib.ExitStack"


def slot(call: ModelCall, name: str) -> Value:
    """A slot of the object whose method is called."""
    receiver = call.get(0)
    return surely(receiver.slots.get(name, UNKNOWN)) if isinstance(receiver, Instance) else UNKNOWN


@model("staticmethod", "__init__")
@model("classmethod", "__init__")
@model("functools.cached_property", "__init__")
@model("property", "__init__")
def _wrap(call: ModelCall) -> None:
    if isinstance(made := call.get(0), Instance):
        function = call.get(1, "fget")
        made.slots |= {"__func__": function, "fget": function, "fset": call.get(2, "fset")}


@model("staticmethod", "__get__")
@model("classmethod", "__get__")
@model("functools.cached_property", "__get__")
@model("property", "__get__")
def _unwrap(call: ModelCall) -> Value:
    function, receiver = slot(call, "__func__"), call.get(1)
    if call.name.startswith("staticmethod"):
        return function
    if call.name.startswith("classmethod"):
        return Bound(function, (call.get(2),))
    return call.get(0) if receiver is None else calls.call(call.evaluator, function, [receiver])


@model("staticmethod", "__call__")
def _call_static(call: ModelCall) -> Value:
    return calls.call(call.evaluator, slot(call, "__func__"), call.arguments[1:], call.keywords)


@model("property", "__set__")
def _set_property(call: ModelCall) -> Value:
    return calls.call(call.evaluator, slot(call, "fset"), call.arguments[1:])


@model("property", "setter")
def _with_setter(call: ModelCall) -> Value:
    return calls.call(call.evaluator, External("property"), [slot(call, "fget"), call.get(1)])


@model("functools", "partial")
@model("types", "MethodType")
def _partial(call: ModelCall) -> Value:
    return Bound(call.get(0), tuple(call.arguments[1:]), call.keywords)


@model("functools", "cache update_wrapper total_ordering")
@model("abc", "abstractmethod")
@model("typing", "final overload override no_type_check runtime_checkable")
@model("atexit", "register")
@model("types", "MappingProxyType")
@model("property", "deleter __enter__")
def _unchanged(call: ModelCall) -> Value:
    return call.get(0)


@model("functools", "wraps lru_cache")
def _decorator(call: ModelCall) -> Value:
    is_direct = call.name.endswith("lru_cache") and isinstance(call.get(0), Function)
    return call.get(0) if is_direct else External("functools.cache")


@model("functools.singledispatch", "__init__")
def _new_dispatcher(call: ModelCall) -> None:
    if isinstance(made := call.get(0), Instance):
        made.slots |= {"__func__": call.get(1), "cases": call.evaluator.sequence("list", [])}


@model("functools.singledispatch", "register")
def _register(call: ModelCall) -> Value:
    if len(call.arguments) == 2 and type(call.get(1)) is not Function:
        return Bound(External(call.name), tuple(call.arguments))
    if isinstance(cases := slot(call, "cases"), Sequence):
        case = call.evaluator.sequence("tuple", (call.get(1), call.arguments[-1]))
        call.evaluator.extend(cases, (case,))
    return call.get(len(call.arguments) - 1)


@model("functools.singledispatch", "__call__")
def _dispatch(call: ModelCall) -> Value:
    evaluator, fitting, possible = call.evaluator, [], []
    for case in loops.all_items(evaluator, slot(call, "cases")):
        kind, function = (*loops.all_items(evaluator, surely(case)), UNKNOWN)[:2]
        fits = calls.call(evaluator, External("isinstance"), [call.get(1), kind])
        fitting += [function] * (fits is True)
        possible += [function] * (fits is not False)
    chosen = possible or [slot(call, "__func__")]
    is_sure = len(chosen) == 1 and possible == fitting
    function = chosen[0] if is_sure else one_of([*chosen, slot(call, "__func__")])
    return calls.call(evaluator, function, call.arguments[1:], call.keywords)


@model("typing", "cast")
def _cast(call: ModelCall) -> Value:
    return call.get(1, "val")


@model("operator", "attrgetter itemgetter methodcaller")
def _getter(call: ModelCall) -> Value:
    return Bound(
        External(f"{call.name}.__call__"), (call.evaluator.sequence("tuple", call.arguments),)
    )


@model("operator", "attrgetter.__call__ itemgetter.__call__ methodcaller.__call__")
def _get(call: ModelCall) -> Value:
    evaluator = call.evaluator
    key, *rest = loops.all_items(evaluator, call.get(0)) or [UNKNOWN]
    if "itemgetter" in call.name:
        return UNKNOWN if rest else operators.get_item(evaluator, call.get(1), key)
    value = call.get(1)
    for name in key.split(".")[:20] if isinstance(key, str) else [key]:
        value = calls.call(evaluator, External("getattr"), [value, name])
    return (
        calls.call(evaluator, value, rest)
        if "methodcaller" in call.name
        else UNKNOWN
        if rest
        else value
    )


@model("types.SimpleNamespace", "__init__")
def _namespace(call: ModelCall) -> None:
    if isinstance(made := call.get(0), Instance):
        made.slots |= call.keywords


@model("dataclasses", "dataclass")
def _dataclass(call: ModelCall) -> Value:
    if not call.arguments:
        return External(call.name)
    if type(kind := call.get(0)) is Class and "__init__" not in kind.slots:
        call.evaluator.write(kind, "__init__", External("typing.NamedTuple.__init__"))
        call.evaluator.write(kind, "__eq__", UNKNOWN)
    return kind


@model("dataclasses", "field")
def _field(call: ModelCall) -> Value:
    return call.evaluator.instance(
        "dataclasses.Field", options=Dict(call.evaluator.dictionary({**call.keywords}).table)
    )


@model("typing.NamedTuple", "__init__")
def _set_fields(call: ModelCall) -> None:
    """The constructor of a NamedTuple or a dataclass."""
    evaluator, made = call.evaluator, call.get(0)
    if not isinstance(made, Instance):
        return
    ancestors = objects.mro(made.type)
    listed = [a.slots.get(FIELDS) for a in reversed(ancestors) if type(a) is Class]
    names = dict.fromkeys(n for each in listed if type(each) is Sequence for n in each.slots[ITEMS])
    evaluator.spend(len(names))
    for index, name in enumerate(names, 1):
        value = call.get(index, name, objects.member(ancestors, name))
        if is_instance_of(value, "dataclasses.Field"):
            options = value.slots["options"].table.slots
            factory = options.get("default_factory")
            value = (
                calls.call(evaluator, factory, []) if factory else options.get("default", UNKNOWN)
            )
        evaluator.write(made, name, UNKNOWN if value is UNBOUND else value)
    if (method := objects.special(evaluator, made, "__post_init__")) is not UNBOUND:
        calls.call(evaluator, method, [])


@model("contextlib", "contextmanager")
def _context_manager(call: ModelCall) -> Value:
    """Return a descriptor, so that the decorated function can be a method."""
    return call.evaluator.instance("contextlib.helper", __func__=call.get(0))


@model("contextlib.helper", "__get__")
def _manager_method(call: ModelCall) -> Value:
    return call.get(0) if call.get(1) is None else Bound(call.get(0), (call.get(1),))


@model("contextlib.helper", "__call__")
def _new_manager(call: ModelCall) -> Value:
    return call.evaluator.instance(GENERATOR_MANAGER, generator=_call_static(call))


@model(GENERATOR_MANAGER, "__call__")
def _decorate(call: ModelCall) -> Value:
    return call.evaluator.instance(
        "contextlib.decorated", manager=call.get(0), __func__=call.get(1)
    )


model("contextlib.decorated", "__get__")(_manager_method)


@model("contextlib.decorated", "__call__")
def _call_managed(call: ModelCall) -> Value:
    results = [None]

    def body(_: Value) -> None:
        results.append(_call_static(call))

    exceptions.manage(call.evaluator, slot(call, "manager"), body)
    return results[-1]


@model("contextlib", "suppress")
def _suppress(call: ModelCall) -> Value:
    return call.evaluator.instance(
        call.name, kinds=call.evaluator.sequence("tuple", call.arguments)
    )


@model("contextlib", "nullcontext closing")
def _plain_manager(call: ModelCall) -> Value:
    return call.evaluator.instance("contextlib.plain", value=call.get(0, default=None))


@model("contextlib.plain", "__enter__")
def _plain_value(call: ModelCall) -> Value:
    return slot(call, "value")


@model(_STACK, "__init__")
def _new_stack(call: ModelCall) -> None:
    if isinstance(made := call.get(0), Instance):
        made.slots["exits"] = call.evaluator.sequence("list", [])


model(_STACK, "__enter__")(_unchanged)


@model(_STACK, "callback enter_context")
def _push(call: ModelCall) -> Value:
    evaluator, given, exits = call.evaluator, call.get(1), slot(call, "exits")
    leave, value = Bound(given, tuple(call.arguments[2:]), call.keywords), given
    if call.name.endswith("enter_context"):
        if is_instance_of(given, GENERATOR_MANAGER) or is_instance_of(given, "contextlib.suppress"):
            evaluator.not_followed("how this context ends is not followed")
            return calls.call(evaluator, External("next"), [given.slots.get("generator", UNKNOWN)])
        enter, method = (objects.special(evaluator, given, n) for n in ("__enter__", "__exit__"))
        value = UNKNOWN if enter is UNBOUND else calls.call(evaluator, enter, [])
        leave = Bound(UNKNOWN if method is UNBOUND else method, (None, None, None))
    if isinstance(exits, Sequence):
        evaluator.extend(exits, (leave,))
    return value


@model(_STACK, "__exit__ close")
def _unwind(call: ModelCall) -> None:
    for leave in reversed(loops.all_items(call.evaluator, slot(call, "exits"))):
        calls.call(call.evaluator, surely(leave), [])
