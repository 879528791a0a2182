"""Evaluates expressions."""

from collections.abc import Callable
from functools import partial, reduce
from typing import Any

from symgraph.runtime.python.interpreter import (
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
from symgraph.runtime.python.interpreter.machine import Frame, Machine
from symgraph.runtime.python.requests import UseFunction
from symgraph.runtime.python.standard import BUILT_INS
from symgraph.runtime.python.syntax import nodes
from symgraph.runtime.python.values import (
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


def evaluate(machine: Machine, node: nodes.Expression, frame: Frame) -> Value:
    machine.steps += 1
    if type(node) is nodes.Constant:
        return node.value
    return _EVALUATORS[type(node)](machine, node, frame)


def _name(machine: Machine, name: nodes.Name, frame: Frame) -> Value:
    is_global = frame.outer_names and frame.outer_names.get(name) is frame.module
    if frame.variables is not frame.module and not is_global:
        if (value := frame.variables.slots.get(name, UNBOUND)) is not UNBOUND:
            return value.value if type(value) is Maybe else value
        for scope in frame.scopes:
            if name in scope.slots:
                return surely(machine.read(scope, name))
    if name in _BUILT_INS and name not in frame.module.slots:
        return _BUILT_INS[name]
    if (value := machine.read(frame.module, name)) is UNBOUND:
        return _missing_name(machine, name, frame)
    value = value.value if type(value) is Maybe else value
    return lazy.used(machine, value) if type(value) is Instance else value


def _missing_name(machine: Machine, name: str, frame: Frame) -> Value:
    if (value := objects.implicit(machine, frame.module, name)) is not UNBOUND:
        return value
    if (value := machine.read(machine.installation.builtins, name)) is not UNBOUND:
        return surely(value)
    tables = (frame.variables, frame.module)
    unknown = [surely(table.slots[UNKNOWN]) for table in tables if UNKNOWN in table.slots]
    if unknown:
        return unknown[0]
    return exceptions.misuse(machine, "NameError", is_plain=name in machine.left_unbound)


def _attribute(machine: Machine, node: nodes.Attribute, frame: Frame) -> Value:
    owner = evaluate(machine, node.value, frame)
    if type(owner) is Instance and "_name" in owner.slots:
        _note_function(machine, owner, node.name)
    if (value := objects.attribute(machine, owner, node.name)) is not UNBOUND:
        return value
    return exceptions.misuse(machine, "AttributeError", is_plain=owner is None)


def _note_function(machine: Machine, owner: Instance, name: str) -> None:
    """Only on Linux are all the libraries at hand that may have it."""
    library = owner.slots["_name"]
    if owner.type != _CTYPES_LIBRARY or not isinstance(library, str) or name.startswith("_"):
        return
    is_set = UNKNOWN in owner.slots or machine.read(owner, name) is not UNBOUND
    if not is_set and machine.installation.python.platform == "linux":
        machine.request(UseFunction(library, name))


def spread(machine: Machine, items: list[nodes.Expression], frame: Frame) -> list[Value]:
    """The values of a list of expressions, in which some may be starred."""
    values: list[Value] = []
    for item in items:
        if type(item) is nodes.Constant:
            machine.steps += 1
            values.append(item.value)
        elif type(item) is nodes.Operation and item.operator == "*x":
            values += loops.all_items(machine, evaluate(machine, item.operands[0], frame))
        else:
            values.append(evaluate(machine, item, frame))
    return values


def keywords_of(machine: Machine, node: nodes.Call, frame: Frame) -> dict[Value, Value]:
    """The key UNKNOWN means that there may be more."""
    keywords: dict[Value, Value] = {}
    for name, expression in node.keywords:
        value = evaluate(machine, expression, frame)
        if name is not None:
            keywords[name] = value
        elif isinstance(value, Dict):
            for key, held in loops.pairs(machine, value):
                keywords[key] = UNKNOWN if type(held) is Maybe else held
        else:
            keywords[UNKNOWN] = UNKNOWN
    return keywords


def _call(machine: Machine, node: nodes.Call, frame: Frame) -> Value:
    function = evaluate(machine, node.function, frame)
    arguments = spread(machine, node.arguments, frame)
    keywords = keywords_of(machine, node, frame) if node.keywords else None
    frame.line = node.line or frame.line
    return calls.call(machine, function, arguments, keywords)


def _operation(machine: Machine, node: nodes.Operation, frame: Frame) -> Value:
    operands = [evaluate(machine, operand, frame) for operand in node.operands]
    if not node.operator.startswith("yield"):
        return machine.pay_for(operators.operate(machine, node.operator, operands))
    if frame.emit and node.operator == "yield":
        frame.emit(operands[0])
    elif frame.emit:
        loops.iterate(machine, operands[0], frame.emit)
    return UNKNOWN


def _display(machine: Machine, node: nodes.Display, frame: Frame) -> Value:
    is_long = len(node.items) > _LONG_TABLE and type(node.items[0]) is not nodes.Constant
    if is_long and budget.skips_definitions(machine):
        return operators.collection(machine, node.kind, [MORE])
    if node.kind != "dict":
        return operators.collection(machine, node.kind, spread(machine, node.items, frame))
    made = machine.dictionary({})
    for item in node.items:
        if isinstance(item, nodes.Display):
            key, value = spread(machine, item.items, frame)[:2]
            operators.set_item(machine, made, key, value)
        elif isinstance(item, nodes.Operation) and item.operands:
            operators.update(machine, made, evaluate(machine, item.operands[0], frame))
    return made


def _logical(machine: Machine, node: nodes.Logical, frame: Frame) -> Value:
    left = evaluate(machine, node.left.value, frame)
    holds = operators.truth(machine, left)
    if holds is not None:
        return evaluate(machine, node.right, frame) if holds == node.is_and else left
    condition = machine.condition(node.left, node.is_and)
    rights = machine.perhaps(condition, partial(evaluate, machine, node.right, frame))
    # `x and False` is false, and `x or True` is true, whatever x is.
    if rights and rights[0] is (not node.is_and):
        return rights[0]
    return reduce(either, rights, left)


def _conditional(machine: Machine, node: nodes.Conditional, frame: Frame) -> Value:
    holds = operators.truth(machine, evaluate(machine, node.test.value, frame))
    if holds is not None:
        return evaluate(machine, node.if_true if holds else node.if_false, frame)
    values = machine.branch(
        (machine.condition(node.test), partial(evaluate, machine, node.if_true, frame)),
        (machine.condition(node.test, False), partial(evaluate, machine, node.if_false, frame)),
    )
    return reduce(either, values)


def _comprehension(machine: Machine, node: nodes.Comprehension, frame: Frame) -> Value:
    scopes = frame.scopes if frame.variables is frame.module else (frame.variables, *frame.scopes)

    def produce(machine: Machine, emit: Emit) -> None:
        variables = Table(machine.owner, {"<around>": frame.variables})
        inner = Frame(frame.module, frame.source, variables, scopes, emit=emit)
        inner.closure = (variables, *scopes)
        machine.frames.append(inner)
        try:
            statements.run_block(machine, node.body, inner)
        finally:
            machine.frames.pop()

    generator = loops.Generator(machine, produce)
    if node.kind == "generator":
        return generator
    return operators.collection(machine, node.kind, loops.all_items(machine, generator))


def _bind(machine: Machine, node: nodes.Bind, frame: Frame) -> Value:
    value = evaluate(machine, node.value, frame)
    if around := frame.variables.slots.get("<around>"):
        machine.write(around, node.name, value)
    else:
        objects.bind(machine, node.name, value, frame)
    return value


def _definition(machine: Machine, node: nodes.Definition, frame: Frame) -> Function:
    function = Function(machine.owner, node, frame.module, frame.source, frame.closure)
    if node.defaults:
        function.defaults = {n: evaluate(machine, e, frame) for n, e in node.defaults}
    for annotation in node.annotations:
        evaluate(machine, annotation, frame)
    return function


def _decorated(machine: Machine, node: nodes.Decorated, frame: Frame) -> Value:
    """A decorator whose result is not known is taken to keep what the function does."""
    # Those that are plain names are mostly the library's, such as `property`, and cost little.
    is_skimmed = budget.skips_definitions(machine)
    kept = [each for each in node.decorators if not (is_skimmed and type(each) is nodes.Call)]
    decorators = spread(machine, kept, frame)
    value = evaluate(machine, node.definition, frame)
    for decorator in reversed(decorators):
        is_skipped = decorator is UNKNOWN or (is_skimmed and type(decorator) is not External)
        # What makes a decorator of a function seldom leaves it to run at once.
        is_doubtful = type(decorator) is Function and decorator.may_be_replaced
        called = one_of([decorator]) if is_doubtful else decorator
        result = UNKNOWN if is_skipped else calls.call(machine, called, [value])
        if type(result) is not Unknown:
            value = result
        elif type(value) is Function:
            value.may_be_replaced = True
    return value


_EVALUATORS: dict[type, Callable[[Machine, Any, Frame], Value]] = {
    nodes.Attribute: _attribute,
    nodes.Bind: _bind,
    nodes.Call: _call,
    nodes.ClassDefinition: lambda machine, node, frame: classes.define(machine, node, frame),
    nodes.Comprehension: _comprehension,
    nodes.Conditional: _conditional,
    nodes.Decorated: _decorated,
    nodes.Definition: _definition,
    nodes.Display: _display,
    nodes.Logical: _logical,
    nodes.Name: _name,
    nodes.Operation: _operation,
}
