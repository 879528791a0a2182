"""Making classes and their objects."""

from collections.abc import Mapping

from symgraph.runtime.python.interpreter import budget, calls, expressions, objects, statements
from symgraph.runtime.python.interpreter.handover import hand_over
from symgraph.runtime.python.interpreter.machine import Frame, Machine
from symgraph.runtime.python.syntax import nodes
from symgraph.runtime.python.values import (
    UNBOUND,
    UNKNOWN,
    Class,
    Dict,
    External,
    Function,
    Instance,
    Table,
    Unknown,
    Value,
    surely,
)

_LONG_CLASS = 12
_IMPLICIT = frozenset(
    f"__{word}__"
    for word in (
        *("getattribute", "missing", "next", "class_getitem", "prepare", "delattr", "delete"),
        *("neg", "pos", "invert", "abs", "matmul", "rmatmul", "imatmul", "ne", "lt", "le", "gt"),
        *("ge", "format", "repr", "hash", "int", "float", "index", "reversed", "del"),
    )
)
"""Python calls these methods by itself, and the model does not, or not always."""
FIELDS = "<fields>"
"""The slot of a class that has its annotated names, for a dataclass."""


def define(machine: Machine, node: nodes.ClassDefinition, frame: Frame) -> Class:
    bases = expressions.spread(machine, node.header.arguments, frame)
    keywords = expressions.keywords_of(machine, node.header, frame)
    metaclass = keywords.pop("metaclass", None)
    made = Class(machine.owner, map(surely, bases), metaclass if type(metaclass) is Class else None)
    made.slots |= {"__name__": node.name, "__module__": frame.module.name}
    if node.fields:
        made.slots[FIELDS] = machine.sequence("tuple", node.fields)
    if metaclass is not None and made.metaclass is None:
        made.slots[UNKNOWN] = UNKNOWN
    if budget.skips_definitions(machine) and len(node.body) > _LONG_CLASS:
        made.slots[UNKNOWN] = UNKNOWN
        return made
    closure = (Table(machine.owner, {"__class__": made}), *frame.closure)
    body = Frame(frame.module, frame.source, made, frame.closure, frame.line, closure)
    machine.frames.append(body)
    try:
        statements.run_block(machine, node.body, body)
    finally:
        machine.frames.pop()
    if _is_enum(made):
        hand_over(machine, [made])
        _make_members(machine, made)
    hand_over(machine, [value for name, value in made.slots.items() if name in _IMPLICIT])
    if budget.skips_definitions(machine):
        made.slots[UNKNOWN] = UNKNOWN
        return made
    if made.metaclass:
        arguments = [node.name, machine.sequence("tuple", bases), Dict(made)]
        # The metaclass sees only what the body has bound, until `type.__new__` names the class.
        hidden = {key: made.slots.pop(key) for key in ("__name__", FIELDS) if key in made.slots}
        _construct(machine, made.metaclass, arguments, keywords, made)
        made.slots |= hidden
    announce(machine, made, keywords)
    return made


def announce(machine: Machine, made: Class, keywords: Mapping[Value, Value]) -> None:
    """Tell a new class's descriptors and its base about it."""
    for name, value in list(made.slots.items()):
        if type(value) is Instance and type(value.type) is Class:
            method = objects.special(machine, value, "__set_name__")
            if method is not UNBOUND:
                calls.call(machine, method, [made, name])
    hook = objects.member(made.lineage[1:], "__init_subclass__")
    if type(hook) is Instance:
        hook = hook.slots.get("__func__")
    if type(hook) is Function:
        calls.call(machine, hook, [made], keywords)


def _is_enum(kind: Class | External) -> bool:
    return any(type(b) is External and b.name.startswith("enum.") for b in objects.lineage(kind))


def _make_members(machine: Machine, enum: Class) -> None:
    for name, value in list(enum.slots.items()):
        is_public = isinstance(name, str) and not name.startswith(("_", "<"))
        if is_public and not isinstance(value, Function | Instance):
            enum.slots[name] = Instance(machine.owner, enum, {"name": name, "value": value})


def construct(
    machine: Machine,
    kind: Class | External,
    arguments: list[Value],
    keywords: Mapping[Value, Value],
) -> Value:
    if isinstance(kind, Class) and kind.metaclass:
        method = objects.member(kind.metaclass.lineage, "__call__")
        if type(method) is Function:
            return calls.call(machine, method, [kind, *arguments], keywords)
    return new_object(machine, kind, arguments, keywords)


def new_object(
    machine: Machine,
    kind: Class | External,
    arguments: list[Value],
    keywords: Mapping[Value, Value],
) -> Value:
    """`type.__call__`."""
    if _is_enum(kind):
        return UNKNOWN
    return _construct(machine, kind, arguments, keywords, Instance(machine.owner, kind, {}))


def _construct(
    machine: Machine,
    kind: Class | External,
    arguments: list[Value],
    keywords: Mapping[Value, Value],
    usual: Value,
) -> Value:
    """Call `__new__` and `__init__`. `usual` is the object if no `__new__` is known to differ."""
    lineage = objects.lineage(kind)
    new = objects.member(lineage, "__new__")
    new = new.slots.get("__func__") if type(new) is Instance else new
    made = (
        calls.call(machine, new, [kind, *arguments], keywords) if type(new) is Function else usual
    )
    if type(usual) is Class or type(made) is not Instance:
        if type(made) is not Unknown and type(usual) is not Class:
            return made
        if made is not usual and type(made) is not Class:
            usual.slots[UNKNOWN] = UNKNOWN
        made = usual
    if (initialise := objects.member(lineage, "__init__")) is not UNBOUND:
        calls.call(machine, initialise, [made, *arguments], keywords)
    return made
