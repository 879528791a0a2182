"""Evaluating an expression."""

import ast
import operator
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from symgraph.runtime.python.context import Call, Context, Frame
from symgraph.runtime.python.interpreter.variables import assign, call_special, read
from symgraph.runtime.python.library import native
from symgraph.runtime.python.library.built_ins import as_text
from symgraph.runtime.python.library.data import compare, computed, operate
from symgraph.runtime.python.values import (
    MAX_LENGTH,
    UNBOUND,
    UNKNOWN,
    ExhaustedError,
    Function,
    Instance,
    Model,
    Value,
    either,
    is_known,
    items_of,
    truth,
)


def evaluate(context: Context, node: ast.expr, frame: Frame) -> Value:
    rule = _RULES.get(type(node))
    return rule(context, node, frame) if rule else UNKNOWN


def _all(context: Context, nodes: Iterable[ast.expr], frame: Frame) -> list[Value]:
    values = []
    for node in nodes:
        if isinstance(node, ast.Starred):
            values += items_of(evaluate(context, node.value, frame))
        else:
            values.append(evaluate(context, node, frame))
    if len(values) > MAX_LENGTH:
        raise ExhaustedError
    return values


def _mapping(pairs: Iterable[tuple[Value, Value]]) -> dict[Value, Value]:
    """An UNKNOWN key stands for any that are not known."""
    return {k if isinstance(k, str | int | None) else UNKNOWN: v for k, v in pairs}


def _dictionary(context: Context, node: ast.Dict, frame: Frame) -> Value:
    pairs: list[tuple[Value, Value]] = []
    for key, value in zip(node.keys, _all(context, node.values, frame), strict=False):
        if key is not None:
            pairs.append((evaluate(context, key, frame), value))
        else:
            pairs += value.items() if isinstance(value, dict) else [(UNKNOWN, UNKNOWN)]
    return _mapping(pairs)


def _attribute(context: Context, node: ast.Attribute, frame: Frame) -> Value:
    owner = evaluate(context, node.value, frame)
    value = context.attribute(owner, node.attr)
    if value is UNKNOWN and node.attr.startswith("RTLD_"):
        return native.cffi_flag(context, node.attr)
    return context.fail("AttributeError") if value is UNBOUND else value


def _subscript(context: Context, node: ast.Subscript, frame: Frame) -> Value:
    owner = evaluate(context, node.value, frame)
    if not isinstance(owner, Model | dict | list | tuple | str):
        return UNKNOWN
    key = evaluate(context, node.slice, frame)
    if isinstance(owner, Model):
        return call_special(context, owner, "__getitem__", key)
    if not is_known(key):
        return UNKNOWN
    try:
        return operator.getitem(owner, key)
    except LookupError as error:
        is_whole = isinstance(owner, str) or UNKNOWN not in owner
        return context.fail(type(error).__name__) if is_whole else UNKNOWN
    except (TypeError, ValueError):
        return UNKNOWN


def _slice(context: Context, node: ast.Slice, frame: Frame) -> Value:
    bounds = [
        part and evaluate(context, part, frame) for part in (node.lower, node.upper, node.step)
    ]
    return slice(*bounds) if all(isinstance(b, int | None) for b in bounds) else UNKNOWN


def _call(context: Context, node: ast.Call, frame: Frame) -> Value:
    function = evaluate(context, node.func, frame)
    arguments = _all(context, node.args, frame)
    keywords: dict[str, Value] = {}
    for keyword in node.keywords:
        value = evaluate(context, keyword.value, frame)
        if keyword.arg is not None:
            keywords[keyword.arg] = value
        elif isinstance(value, dict):
            keywords.update((key, item) for key, item in value.items() if isinstance(key, str))
    frame.line = node.lineno
    if isinstance(node.func, ast.Attribute) and node.func.attr == "dlopen":
        owner = evaluate(context, node.func.value, frame)
        if owner is UNKNOWN or isinstance(owner, Instance):  # cffi's FFI, in Python or in C
            return native.cffi_dlopen(Call(context, arguments, keywords))
    return context.call(function, arguments, keywords)


def _boolean(context: Context, node: ast.BoolOp, frame: Frame) -> Value:
    decisive = isinstance(node.op, ast.Or)
    for index, operand in enumerate(node.values[:-1]):
        value = evaluate(context, operand, frame)
        if truth(value) is decisive:
            return value
        if truth(value) is None:
            with context.in_doubt():
                rest = _boolean(context, ast.BoolOp(node.op, node.values[index + 1 :]), frame)
                if rest is False and not decisive:
                    return False
                return True if rest is True and decisive else UNKNOWN
            return UNKNOWN
    return evaluate(context, node.values[-1], frame)


def _unary(context: Context, node: ast.UnaryOp, frame: Frame) -> Value:
    operand = evaluate(context, node.operand, frame)
    if isinstance(node.op, ast.Not):
        return UNKNOWN if truth(operand) is None else not truth(operand)
    return operate(node.op, operand)


def _comparison(context: Context, node: ast.Compare, frame: Frame) -> Value:
    operands = _all(context, [node.left, *node.comparators], frame)
    answers = []
    for kind, left, right in zip(node.ops, operands, operands[1:], strict=False):
        if isinstance(right, Model) and isinstance(kind, ast.In | ast.NotIn):
            found = call_special(context, right, "__contains__", left)
            answers.append(computed(operator.eq, found, isinstance(kind, ast.In)))
        else:
            answers.append(compare(kind, left, right))
    return False if False in answers else UNKNOWN if UNKNOWN in answers else True


def _conditional(context: Context, node: ast.IfExp, frame: Frame) -> Value:
    answer = truth(evaluate(context, node.test, frame))
    if answer is not None:
        return evaluate(context, node.body if answer else node.orelse, frame)
    with context.in_doubt():
        return either(*_all(context, (node.body, node.orelse), frame))
    return UNKNOWN


def _formatted(context: Context, node: ast.FormattedValue, frame: Frame) -> Value:
    value = evaluate(context, node.value, frame)
    return UNKNOWN if node.format_spec or node.conversion not in (-1, ord("s")) else as_text(value)


def _rounds(context: Context, clauses: list[ast.comprehension], frame: Frame) -> Iterator[bool]:
    """Bind a comprehension's variables for each item. Yields whether the item is surely kept."""
    if not clauses:
        yield True
        return
    for item in items_of(evaluate(context, clauses[0].iter, frame)):
        context.spend()
        assign(context, clauses[0].target, item, frame)
        answers = [truth(evaluate(context, test, frame)) for test in clauses[0].ifs]
        if False not in answers:
            for is_sure in _rounds(context, clauses[1:], frame):
                yield is_sure and None not in answers and item is not UNKNOWN


def _comprehension(context: Context, node: ast.ListComp | ast.DictComp, frame: Frame) -> Value:
    inner = Frame(frame.module, {}, frame.scopes)
    element = ast.Tuple([node.key, node.value]) if isinstance(node, ast.DictComp) else node.elt
    items: list[Value] = [
        evaluate(context, element, inner) if is_sure else UNKNOWN
        for is_sure in _rounds(context, node.generators, inner)
    ]
    if isinstance(node, ast.DictComp):
        return _mapping((UNKNOWN, UNKNOWN) if item is UNKNOWN else item for item in items)
    return items


def _named(context: Context, node: ast.NamedExpr, frame: Frame) -> Value:
    value = evaluate(context, node.value, frame)
    assign(context, node.target, value, frame)
    return value


def _yield(context: Context, node: ast.Yield | ast.YieldFrom, frame: Frame) -> Value:
    value = evaluate(context, node.value, frame) if node.value else None
    for item in items_of(value) if isinstance(node, ast.YieldFrom) else [value]:
        if frame.on_yield:
            frame.on_yield(item)
    return UNKNOWN


_RULES: dict[type[ast.expr], Callable[[Context, Any, Frame], Value]] = {
    ast.Attribute: _attribute,
    ast.BinOp: lambda c, node, f: operate(node.op, *_all(c, (node.left, node.right), f)),
    ast.BoolOp: _boolean,
    ast.Call: _call,
    ast.Compare: _comparison,
    ast.Constant: lambda _, node, __: node.value if is_known(node.value) else UNKNOWN,
    ast.Dict: _dictionary,
    ast.DictComp: _comprehension,
    ast.FormattedValue: _formatted,
    ast.GeneratorExp: _comprehension,
    ast.IfExp: _conditional,
    ast.JoinedStr: lambda c, node, f: computed("".join, _all(c, node.values, f)),
    ast.Lambda: lambda _, node, frame: Function(node, frame.module, frame.scopes),
    ast.List: lambda context, node, frame: _all(context, node.elts, frame),
    ast.ListComp: _comprehension,
    ast.Name: lambda context, node, frame: read(context, node.id, frame),
    ast.NamedExpr: _named,
    ast.Set: lambda context, node, frame: computed(set, _all(context, node.elts, frame)),
    ast.SetComp: _comprehension,
    ast.Slice: _slice,
    ast.Subscript: _subscript,
    ast.Tuple: lambda context, node, frame: tuple(_all(context, node.elts, frame)),
    ast.UnaryOp: _unary,
    ast.Yield: _yield,
    ast.YieldFrom: _yield,
}
