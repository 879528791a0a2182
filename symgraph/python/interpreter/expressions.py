"""Evaluates expressions."""

from collections.abc import Callable
from functools import partial, reduce
from typing import Any

from symgraph.python.interpreter import (
    budget,
    calls,
    classes,
    exceptions,
    lazy,
    loops,
    objects,
    operators,
    statements,
)
from symgraph.python.interpreter.evaluator import Evaluator, Frame
from symgraph.python.requests import UseFunction
from symgraph.python.standard import BUILT_INS
from symgraph.python.syntax import nodes
from symgraph.python.values import (
    MORE,
    UNBOUND,
    UNKNOWN,
    Dict,
    Emit,
    External,
    Function,
    Instance,
    Maybe,
    Table,
    Unknown,
    Value,
    either,
    one_of,
    surely,
)

_LONG_TABLE = 8
_CTYPES_LIBRARY = External("ctypes.CDLL")
_BUILT_INS = {name: External(name) for name in BUILT_INS}
_BUILT_INS |= dict.fromkeys(("IOError", "EnvironmentError"), External("OSError"))


def evaluate(evaluator: Evaluator, node: nodes.Expression, frame: Frame) -> Value:
    evaluator.steps += 1
    if type(node) is nodes.Constant:
        return node.value
    return _EVALUATORS[type(node)](evaluator, node, frame)


def _name(evaluator: Evaluator, name: nodes.Name, frame: Frame) -> Value:
    is_global = frame.outer_names and frame.outer_names.get(name) is frame.module
    if frame.variables is not frame.module and not is_global:
        if (value := frame.variables.slots.get(name, UNBOUND)) is not UNBOUND:
            return value.value if type(value) is Maybe else value
        for scope in frame.scopes:
            if name in scope.slots:
                return surely(evaluator.read(scope, name))
    if name in _BUILT_INS and name not in frame.module.slots:
        return _BUILT_INS[name]
    if (value := evaluator.read(frame.module, name)) is UNBOUND:
        return _missing_name(evaluator, name, frame)
    value = value.value if type(value) is Maybe else value
    return lazy.used(evaluator, value) if type(value) is Instance else value


def _missing_name(evaluator: Evaluator, name: str, frame: Frame) -> Value:
    if (value := objects.implicit(evaluator, frame.module, name)) is not UNBOUND:
        return value
    if (value := evaluator.read(evaluator.installation.builtins, name)) is not UNBOUND:
        return surely(value)
    tables = (frame.variables, frame.module)
    unknown = [surely(table.slots[UNKNOWN]) for table in tables if UNKNOWN in table.slots]
    if unknown:
        return unknown[0]
    return exceptions.use_missing(evaluator, "NameError", is_plain=name in evaluator.left_unbound)


def _attribute(evaluator: Evaluator, node: nodes.Attribute, frame: Frame) -> Value:
    owner = evaluate(evaluator, node.value, frame)
    if type(owner) is Instance and "_name" in owner.slots:
        _note_function(evaluator, owner, node.name)
    if (value := objects.attribute(evaluator, owner, node.name)) is not UNBOUND:
        return value
    return exceptions.use_missing(evaluator, "AttributeError", is_plain=owner is None)


def _note_function(evaluator: Evaluator, owner: Instance, name: str) -> None:
    """Check a ctypes function lookup. Only on Linux can we read every library that may have it."""
    library = owner.slots["_name"]
    if owner.type != _CTYPES_LIBRARY or not isinstance(library, str) or name.startswith("_"):
        return
    is_set = UNKNOWN in owner.slots or evaluator.read(owner, name) is not UNBOUND
    if not is_set and evaluator.installation.python.platform == "linux":
        evaluator.request(UseFunction(library, name))


def spread(evaluator: Evaluator, items: list[nodes.Expression], frame: Frame) -> list[Value]:
    """The values of a list of expressions, in which some may be starred."""
    values: list[Value] = []
    for item in items:
        if type(item) is nodes.Constant:
            evaluator.steps += 1
            values.append(item.value)
        elif type(item) is nodes.Operation and item.operator == "*x":
            values += loops.all_items(evaluator, evaluate(evaluator, item.operands[0], frame))
        else:
            values.append(evaluate(evaluator, item, frame))
    return values


def keywords_of(evaluator: Evaluator, node: nodes.Call, frame: Frame) -> dict[Value, Value]:
    """Evaluate keyword arguments. The key UNKNOWN means that there may be more."""
    keywords: dict[Value, Value] = {}
    for name, expression in node.keywords:
        value = evaluate(evaluator, expression, frame)
        if name is not None:
            keywords[name] = value
        elif isinstance(value, Dict):
            for key, held in loops.pairs(evaluator, value):
                keywords[key] = UNKNOWN if type(held) is Maybe else held
        else:
            keywords[UNKNOWN] = UNKNOWN
    return keywords


def _call(evaluator: Evaluator, node: nodes.Call, frame: Frame) -> Value:
    function = evaluate(evaluator, node.function, frame)
    arguments = spread(evaluator, node.arguments, frame)
    keywords = keywords_of(evaluator, node, frame) if node.keywords else None
    frame.line = node.line or frame.line
    return calls.call(evaluator, function, arguments, keywords)


def _operation(evaluator: Evaluator, node: nodes.Operation, frame: Frame) -> Value:
    operands = [evaluate(evaluator, operand, frame) for operand in node.operands]
    if not node.operator.startswith("yield"):
        return evaluator.pay_for(operators.operate(evaluator, node.operator, operands))
    if frame.emit and node.operator == "yield":
        frame.emit(operands[0])
    elif frame.emit:
        loops.iterate(evaluator, operands[0], frame.emit)
    return UNKNOWN


def _display(evaluator: Evaluator, node: nodes.Display, frame: Frame) -> Value:
    is_long = len(node.items) > _LONG_TABLE and type(node.items[0]) is not nodes.Constant
    if is_long and budget.skips_definitions(evaluator):
        return operators.collection(evaluator, node.kind, [MORE])
    if node.kind != "dict":
        return operators.collection(evaluator, node.kind, spread(evaluator, node.items, frame))
    made = evaluator.dictionary({})
    for item in node.items:
        if isinstance(item, nodes.Display):
            key, value = spread(evaluator, item.items, frame)[:2]
            operators.set_item(evaluator, made, key, value)
        elif isinstance(item, nodes.Operation) and item.operands:
            operators.update(evaluator, made, evaluate(evaluator, item.operands[0], frame))
    return made


def _logical(evaluator: Evaluator, node: nodes.Logical, frame: Frame) -> Value:
    left = evaluate(evaluator, node.left.value, frame)
    holds = operators.truth(evaluator, left)
    if holds is not None:
        return evaluate(evaluator, node.right, frame) if holds == node.is_and else left
    condition = evaluator.condition(node.left, node.is_and)
    rights = evaluator.perhaps(condition, partial(evaluate, evaluator, node.right, frame))
    # `x and False` is false, and `x or True` is true, whatever x is.
    if rights and rights[0] is (not node.is_and):
        return rights[0]
    return reduce(either, rights, left)


def _conditional(evaluator: Evaluator, node: nodes.Conditional, frame: Frame) -> Value:
    holds = operators.truth(evaluator, evaluate(evaluator, node.test.value, frame))
    if holds is not None:
        return evaluate(evaluator, node.if_true if holds else node.if_false, frame)
    values = evaluator.branch(
        (evaluator.condition(node.test), partial(evaluate, evaluator, node.if_true, frame)),
        (evaluator.condition(node.test, False), partial(evaluate, evaluator, node.if_false, frame)),
    )
    return reduce(either, values)


def _comprehension(evaluator: Evaluator, node: nodes.Comprehension, frame: Frame) -> Value:
    scopes = frame.scopes if frame.variables is frame.module else (frame.variables, *frame.scopes)

    def produce(evaluator: Evaluator, emit: Emit) -> None:
        variables = Table(evaluator.owner, {"<around>": frame.variables})
        inner = Frame(frame.module, frame.source, variables, scopes, emit=emit)
        inner.closure = (variables, *scopes)
        evaluator.frames.append(inner)
        try:
            statements.run_block(evaluator, node.body, inner)
        finally:
            evaluator.frames.pop()

    generator = loops.Generator(evaluator, produce)
    if node.kind == "generator":
        return generator
    return operators.collection(evaluator, node.kind, loops.all_items(evaluator, generator))


def _bind(evaluator: Evaluator, node: nodes.Bind, frame: Frame) -> Value:
    value = evaluate(evaluator, node.value, frame)
    if around := frame.variables.slots.get("<around>"):
        evaluator.write(around, node.name, value)
    else:
        objects.bind(evaluator, node.name, value, frame)
    return value


def _definition(evaluator: Evaluator, node: nodes.FunctionDefinition, frame: Frame) -> Function:
    function = Function(evaluator.owner, node, frame.module, frame.source, frame.closure)
    if node.defaults:
        function.defaults = {n: evaluate(evaluator, e, frame) for n, e in node.defaults}
    for annotation in node.annotations:
        evaluate(evaluator, annotation, frame)
    return function


def _decorated(evaluator: Evaluator, node: nodes.Decorated, frame: Frame) -> Value:
    """If a decorator's result is unknown, assume that it behaves like the function."""
    # Decorators that are plain names, such as `property`, are mostly standard and cheap.
    is_skimmed = budget.skips_definitions(evaluator)
    kept = [each for each in node.decorators if not (is_skimmed and type(each) is nodes.Call)]
    decorators = spread(evaluator, kept, frame)
    value = evaluate(evaluator, node.definition, frame)
    for decorator in reversed(decorators):
        is_skipped = decorator is UNKNOWN or (is_skimmed and type(decorator) is not External)
        # A function that was itself wrapped to make a decorator seldom runs at once.
        is_doubtful = type(decorator) is Function and decorator.may_be_replaced
        called = one_of([decorator]) if is_doubtful else decorator
        result = UNKNOWN if is_skipped else calls.call(evaluator, called, [value])
        if type(result) is not Unknown:
            value = result
        elif type(value) is Function:
            value.may_be_replaced = True
    return value


_EVALUATORS: dict[type, Callable[[Evaluator, Any, Frame], Value]] = {
    nodes.Attribute: _attribute,
    nodes.Bind: _bind,
    nodes.Call: _call,
    nodes.ClassDefinition: lambda evaluator, node, frame: classes.define(evaluator, node, frame),
    nodes.Comprehension: _comprehension,
    nodes.Conditional: _conditional,
    nodes.Decorated: _decorated,
    nodes.FunctionDefinition: _definition,
    nodes.Display: _display,
    nodes.Logical: _logical,
    nodes.Name: _name,
    nodes.Operation: _operation,
}
