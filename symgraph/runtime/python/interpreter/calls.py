"""Calling a modelled value."""

import ast

from symgraph.runtime.python.context import Call, Context, Frame
from symgraph.runtime.python.library.data import call_method, is_data
from symgraph.runtime.python.values import (
    UNBOUND,
    UNKNOWN,
    Bound,
    Class,
    ExhaustedError,
    External,
    Function,
    Instance,
    Model,
    Suspended,
    Value,
    either,
)

_MAX_CALL_DEPTH = 24
# A function that leads to no load may still import, or give a path or a flag.
_HELPER_STEPS, _CASUAL_STEPS = 500, 40


def call(
    context: Context, function: Value, arguments: list[Value], keywords: dict[str, Value]
) -> Value:
    match function:
        case Bound():
            return call(context, function.function, [function.receiver, *arguments], keywords)
        case External():
            return _call_external(function.name, Call(context, arguments, keywords))
        case Function():
            return _call_function(context, function, arguments, keywords)
        case Class():
            return _instantiate(context, function, arguments, keywords)
        case Instance() if isinstance(method := function.type.member("__call__"), Function):
            return _call_function(context, method, [function, *arguments], keywords)
    return UNKNOWN


def _allowance(context: Context, function: Function) -> int:
    """How many of the remaining steps a call may take."""
    node, module = function.node, function.module
    if function.enclosing or not module.source or not isinstance(node, ast.FunctionDef):
        return context.steps if context.is_loading else _CASUAL_STEPS
    effects = context.installation.tracer.of_name(module.source, node.name, module.package)
    if effects.loads:
        return context.steps
    return _HELPER_STEPS if context.is_thorough() or any(effects) else _CASUAL_STEPS


def run_body(context: Context, function: Function, frame: Frame) -> Value:
    """Run a function in a frame that holds its arguments."""
    context.frames.append(frame)
    try:
        if isinstance(function.node, ast.Lambda):
            return context.evaluate(function.node.body, frame)
        if context.run_block(function.node.body, frame) is None:
            frame.result = either(frame.result, None)
        return frame.result
    finally:
        context.frames.pop()


def _call_external(name: str, given: Call) -> Value:
    if model := given.context.models.get(name):
        return model(given)
    owner, _, last = name.rpartition(".")
    if owner in ("data", "path") and is_data(given.get(0)) and hasattr(given.get(0), last):
        return call_method(last, given)
    if owner == "builtins" and last.endswith(("Error", "Exception")):
        return Model("exception", {"msg": given.get(0), "kind": last})
    return UNKNOWN


def _instantiate(
    context: Context, kind: Class, arguments: list[Value], keywords: dict[str, Value]
) -> Value:
    initialiser = kind.member("__init__")
    if initialiser is UNBOUND:
        for base in kind.lineage():
            if isinstance(base, External) and base.name.endswith("DLL"):
                return call(context, base, arguments, keywords)
    instance = Instance(kind, {})
    call(context, initialiser, [instance, *arguments], keywords)
    return instance


def _call_function(
    context: Context, function: Function, arguments: list[Value], keywords: dict[str, Value]
) -> Value:
    context.spend()
    if len(context.frames) > _MAX_CALL_DEPTH:
        return UNKNOWN
    variables = _bind_arguments(context, function, arguments, keywords)
    if "contextmanager" in function.decorators:
        return Suspended(function, variables)
    yielded: list[Value] = []
    frame = Frame(function.module, variables, function.enclosing, on_yield=yielded.append)
    held_back = max(context.steps - _allowance(context, function), 0)
    context.steps -= held_back
    try:
        result = run_body(context, function, frame)
    except ExhaustedError:
        if not held_back:
            raise
        return UNKNOWN
    finally:
        context.steps += held_back
    return yielded or result


def _bind_arguments(
    context: Context, function: Function, arguments: list[Value], keywords: dict[str, Value]
) -> dict[str, Value]:
    signature = function.node.args
    positional = [parameter.arg for parameter in (*signature.posonlyargs, *signature.args)]
    named = [parameter.arg for parameter in signature.kwonlyargs]
    variables = dict(zip(positional, arguments, strict=False))
    defaults: dict[str, ast.expr | None] = dict(zip(named, signature.kw_defaults, strict=True))
    defaults.update(zip(reversed(positional), reversed(signature.defaults), strict=False))
    for name in (*positional[len(arguments) :], *named):
        default = defaults.get(name)
        if name in keywords or default is None:
            variables[name] = keywords.get(name, UNKNOWN)
        else:
            variables[name] = context.evaluate(
                default, Frame(function.module, {}, function.enclosing)
            )
    if signature.vararg:
        variables[signature.vararg.arg] = tuple(arguments[len(positional) :])
    if signature.kwarg:
        variables[signature.kwarg.arg] = {k: v for k, v in keywords.items() if k not in variables}
    return variables
