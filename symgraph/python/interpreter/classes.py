"""Making classes and their objects."""

from collections.abc import Mapping

from symgraph.python.interpreter import budget, calls, expressions, objects, statements
from symgraph.python.interpreter.evaluator import Evaluator, Frame
from symgraph.python.interpreter.handover import hand_over
from symgraph.python.syntax import nodes
from symgraph.python.values import (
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
"""Python calls these methods implicitly, and the model does not always do so."""
FIELDS = "<fields>"
"""The class slot that holds the annotated names, which a dataclass needs."""


def define(evaluator: Evaluator, node: nodes.ClassDefinition, frame: Frame) -> Class:
    bases = expressions.spread(evaluator, node.header.arguments, frame)
    keywords = expressions.keywords_of(evaluator, node.header, frame)
    metaclass = keywords.pop("metaclass", None)
    made = Class(
        evaluator.owner, map(surely, bases), metaclass if type(metaclass) is Class else None
    )
    made.slots |= {"__name__": node.name, "__module__": frame.module.name}
    if node.fields:
        made.slots[FIELDS] = evaluator.sequence("tuple", node.fields)
    if metaclass is not None and made.metaclass is None:
        made.slots[UNKNOWN] = UNKNOWN
    if budget.skips_definitions(evaluator) and len(node.body) > _LONG_CLASS:
        made.slots[UNKNOWN] = UNKNOWN
        return made
    closure = (Table(evaluator.owner, {"__class__": made}), *frame.closure)
    body = Frame(frame.module, frame.source, made, frame.closure, frame.line, closure)
    evaluator.frames.append(body)
    try:
        statements.run_block(evaluator, node.body, body)
    finally:
        evaluator.frames.pop()
    if _is_enum(made):
        hand_over(evaluator, [made])
        _make_members(evaluator, made)
    hand_over(evaluator, [value for name, value in made.slots.items() if name in _IMPLICIT])
    if budget.skips_definitions(evaluator):
        made.slots[UNKNOWN] = UNKNOWN
        return made
    if made.metaclass:
        arguments = [node.name, evaluator.sequence("tuple", bases), Dict(made)]
        # The metaclass sees only what the body has bound, until `type.__new__` names the class.
        hidden = {key: made.slots.pop(key) for key in ("__name__", FIELDS) if key in made.slots}
        _construct(evaluator, made.metaclass, arguments, keywords, made)
        made.slots |= hidden
    run_class_hooks(evaluator, made, keywords)
    return made


def run_class_hooks(evaluator: Evaluator, made: Class, keywords: Mapping[Value, Value]) -> None:
    """Call `__set_name__` on a new class's descriptors, and its base's `__init_subclass__`."""
    for name, value in list(made.slots.items()):
        if type(value) is Instance and type(value.type) is Class:
            method = objects.special(evaluator, value, "__set_name__")
            if method is not UNBOUND:
                calls.call(evaluator, method, [made, name])
    hook = objects.member(made.mro[1:], "__init_subclass__")
    if type(hook) is Instance:
        hook = hook.slots.get("__func__")
    if type(hook) is Function:
        calls.call(evaluator, hook, [made], keywords)


def _is_enum(kind: Class | External) -> bool:
    return any(type(b) is External and b.name.startswith("enum.") for b in objects.mro(kind))


def _make_members(evaluator: Evaluator, enum: Class) -> None:
    for name, value in list(enum.slots.items()):
        is_public = isinstance(name, str) and not name.startswith(("_", "<"))
        if is_public and not isinstance(value, Function | Instance):
            enum.slots[name] = Instance(evaluator.owner, enum, {"name": name, "value": value})


def construct(
    evaluator: Evaluator,
    kind: Class | External,
    arguments: list[Value],
    keywords: Mapping[Value, Value],
) -> Value:
    if isinstance(kind, Class) and kind.metaclass:
        method = objects.member(kind.metaclass.mro, "__call__")
        if type(method) is Function:
            return calls.call(evaluator, method, [kind, *arguments], keywords)
    return new_object(evaluator, kind, arguments, keywords)


def new_object(
    evaluator: Evaluator,
    kind: Class | External,
    arguments: list[Value],
    keywords: Mapping[Value, Value],
) -> Value:
    """`type.__call__`."""
    if _is_enum(kind):
        return UNKNOWN
    return _construct(evaluator, kind, arguments, keywords, Instance(evaluator.owner, kind, {}))


def _construct(
    evaluator: Evaluator,
    kind: Class | External,
    arguments: list[Value],
    keywords: Mapping[Value, Value],
    usual: Value,
) -> Value:
    """Call `__new__` and `__init__`. `usual` is the result unless a known `__new__` differs."""
    mro = objects.mro(kind)
    new = objects.member(mro, "__new__")
    new = new.slots.get("__func__") if type(new) is Instance else new
    made = (
        calls.call(evaluator, new, [kind, *arguments], keywords) if type(new) is Function else usual
    )
    if type(usual) is Class or type(made) is not Instance:
        if type(made) is not Unknown and type(usual) is not Class:
            return made
        if made is not usual and type(made) is not Class:
            usual.slots[UNKNOWN] = UNKNOWN
        made = usual
    if (initialise := objects.member(mro, "__init__")) is not UNBOUND:
        calls.call(evaluator, initialise, [made, *arguments], keywords)
    return made
