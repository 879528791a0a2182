"""Built-in functions and classes that concern objects, and `exec`."""

from contextlib import suppress

from msgspec.structs import replace

from symgraph.python.interpreter import classes, expressions, loops, objects, operators, statements
from symgraph.python.interpreter.evaluator import Frame
from symgraph.python.interpreter.handover import hand_over
from symgraph.python.interpreter.models import ModelCall, model
from symgraph.python.standard import BUILT_INS, EXCEPTIONS, exception_kinds
from symgraph.python.syntax import nodes
from symgraph.python.syntax.statements import parse
from symgraph.python.values import (
    MORE,
    SCALARS,
    UNBOUND,
    UNKNOWN,
    Bound,
    Class,
    Dict,
    External,
    Function,
    Instance,
    Maybe,
    Module,
    Sequence,
    Value,
    one_of,
    plain,
    surely,
)

_CONCRETE = BUILT_INS | {"types.ModuleType", "types.FunctionType", "pathlib.Path"}


@model("", "str repr bool int")
def _converted(call: ModelCall) -> Value:
    evaluator, value = call.evaluator, call.get(0, default="" if call.name == "str" else 0)
    if call.name == "bool":
        return operators.answer(operators.truth(evaluator, value))
    if call.name == "str":
        return operators.text(evaluator, value)
    if type(value) not in SCALARS or len(call.arguments) > 1 or len(str(value)) > 1000:
        return UNKNOWN
    with suppress(TypeError, ValueError):
        return plain(repr(value) if call.name == "repr" else int(value))
    return evaluator.fail("TypeError" if value is None else "ValueError")


@model("", "isinstance issubclass")
def _is_instance(call: ModelCall) -> Value:
    value, wanted = call.get(0), call.get(1)
    kinds = loops.all_items(call.evaluator, wanted) if isinstance(wanted, Sequence) else [wanted]
    ancestors = objects.mro(objects.kind_of(value) if call.name == "isinstance" else value)
    names = {each.name for each in ancestors if type(each) is External} | {"object"}
    names |= {"int"} if "bool" in names else set()
    names = names.union(*map(exception_kinds, names & EXCEPTIONS))
    if any(
        k.name in names if type(k) is External else type(k) is Class and k in ancestors
        for k in kinds
    ):
        return True
    is_known = all(
        type(each) is Class or (type(each) is External and each.name in _CONCRETE | {"NoneType"})
        for each in ancestors
    )
    is_concrete = all(
        kind.name in _CONCRETE
        if type(kind) is External
        else type(kind) is Class and not (kind.metaclass or objects.is_opaque(kind.mro))
        for kind in kinds
    )
    return False if is_known and is_concrete else UNKNOWN


@model("", "callable")
def _is_callable(call: ModelCall) -> Value:
    value = call.get(0)
    if isinstance(value, Function | Class | Bound):
        return True
    return (
        False if type(value) in SCALARS or isinstance(value, Sequence | Dict | Module) else UNKNOWN
    )


@model("", "getattr hasattr")
def _get_attribute(call: ModelCall) -> Value:
    evaluator, owner, name = call.evaluator, call.get(0), call.get(1)
    default = call.get(2, default=UNBOUND)
    if not isinstance(name, str):
        members = owner.slots.values() if isinstance(owner, Instance | Class) else ()
        evaluator.spend(len(members) >> 3)
        hand_over(evaluator, [owner] * (type(owner) is Module and call.name == "getattr"))
        return UNKNOWN if call.name == "hasattr" else one_of([*members, default])
    value = objects.attribute(evaluator, owner, name)
    held = owner.slots.get(name) if isinstance(owner, Module | Instance | Class) else None
    is_sure = type(held) is not Maybe and (held is not None or not operators.is_vague(value))
    if call.name == "hasattr":
        return value is not UNBOUND if is_sure else UNKNOWN
    if value is UNBOUND:
        return evaluator.fail("AttributeError") if default is UNBOUND else default
    return value if is_sure or default is UNBOUND else one_of([value, default])


@model("", "setattr delattr")
def _set_attribute(call: ModelCall) -> None:
    objects.set_attribute(call.evaluator, call.get(0), call.get(1), call.get(2, default=UNBOUND))


@model("object", "__setattr__")
def _store_attribute(call: ModelCall) -> None:
    if isinstance(target := call.get(0), Instance | Class | Module):
        operators.set_item(call.evaluator, Dict(target), call.get(1), call.get(2))


@model("", "globals locals vars")
def _variables(call: ModelCall) -> Value:
    frame = call.evaluator.frames[-1]
    if call.arguments:
        value = objects.attribute(call.evaluator, call.get(0), "__dict__")
        return UNKNOWN if value is UNBOUND else value
    return Dict(frame.module if call.name == "globals" else frame.variables)


@model("", "dir")
def _names(call: ModelCall) -> Value:
    evaluator = call.evaluator
    table = call.get(0, default=evaluator.frames[-1].variables)
    if not isinstance(table, Module) or table.is_standard:
        return evaluator.sequence("list", [MORE])
    return evaluator.sequence("list", loops.all_items(evaluator, Dict(table)))


@model("", "super")
def _super(call: ModelCall) -> Value:
    frame = call.evaluator.frames[-1]
    start = next((s.slots["__class__"] for s in frame.scopes if "__class__" in s.slots), UNKNOWN)
    start = call.get(0, default=start)
    receiver = call.get(1, default=surely(next(iter(frame.variables.slots.values()), UNKNOWN)))
    return (
        call.evaluator.instance("super", start=start, receiver=receiver)
        if type(start) is Class
        else UNKNOWN
    )


@model("", "type")
def _type(call: ModelCall) -> Value:
    if len(call.arguments) == 1:
        return objects.kind_of(call.get(0))
    return _new_class(replace(call, arguments=[None, *call.arguments]))


@model("type", "__new__")
@model("abc.ABCMeta", "__new__")
def _new_class(call: ModelCall) -> Value:
    evaluator, metaclass, namespace = call.evaluator, call.get(0), call.get(3)
    if isinstance(namespace, Dict) and type(namespace.table) is Class:
        namespace.table.slots["__name__"] = call.get(1)
        return namespace.table  # the class statement has made it already
    bases = map(surely, loops.all_items(evaluator, call.get(2)))
    made = Class(evaluator.owner, bases, metaclass if type(metaclass) is Class else None)
    made.slots["__name__"] = call.get(1)
    operators.update(evaluator, Dict(made), namespace)
    classes.run_class_hooks(evaluator, made, call.keywords)
    return made


@model("type", "__call__")
@model("abc.ABCMeta", "__call__")
def _new_object(call: ModelCall) -> Value:
    if type(kind := call.get(0)) is not Class:
        return UNKNOWN
    return classes.new_object(call.evaluator, kind, call.arguments[1:], call.keywords)


@model("object", "__new__")
def _blank_object(call: ModelCall) -> Value:
    kind = call.get(0)
    return Instance(call.evaluator.owner, kind, {}) if type(kind) is Class else UNKNOWN


@model("", "object")
def _sentinel(call: ModelCall) -> Value:
    return Instance(call.evaluator.owner, Class(call.evaluator.owner, (), None), {})


@model("object", "__init__ __init_subclass__")
@model("type", "__init__")
def _nothing(_: ModelCall) -> None:
    return None


@model("BaseException", "__init__")
def _exception(call: ModelCall) -> None:
    if type(error := call.get(0)) is Instance:
        error.slots["args"] = call.evaluator.sequence("tuple", call.arguments[1:])


@model("BaseException", "__str__")
def _message(call: ModelCall) -> Value:
    arguments = call.get(0).slots.get("args") if type(call.get(0)) is Instance else None
    items = call.evaluator.items(arguments) if isinstance(arguments, Sequence) else ()
    return items[0] if len(items) == 1 and isinstance(items[0], str) else UNKNOWN


@model("BaseException", "with_traceback")
@model("", "compile")
def _first(call: ModelCall) -> Value:
    return call.get(0, "source")


@model("", "exec eval")
def _execute(call: ModelCall) -> Value:
    evaluator, source, caller = call.evaluator, call.get(0), call.evaluator.frames[-1]
    outer = call.get(1, "globals", None)
    inner = call.get(2, "locals", outer)
    tables = [each.table if isinstance(each, Dict) else None for each in (inner, outer)]
    variables = tables[0] or caller.variables
    if not isinstance(source, str | bytes):
        evaluator.write(variables, UNKNOWN, UNKNOWN)
        return evaluator.not_followed(f"{call.name} runs code that is not known", may_preload=False)
    data = source if isinstance(source, bytes) else source.encode(errors="replace")
    evaluator.spend(20 + len(data) // 2)
    body = parse(data.strip() if call.name == "eval" else data, caller.line)
    module = tables[1] if type(tables[1]) is Module else caller.module
    own = [table for table in tables if table and table is not module]
    scopes = tuple(own) if outer is not None else (caller.variables, *caller.scopes)
    frame = Frame(module, caller.source, variables, scopes, caller.line, scopes)
    evaluator.frames.append(frame)
    try:
        if call.name == "eval" and len(body) == 1 and isinstance(body[0], nodes.Assign):
            return expressions.evaluate(evaluator, body[0].value, frame)
        statements.run_block(evaluator, body, frame)
    finally:
        evaluator.frames.pop()
    return UNKNOWN if call.name == "eval" else None
