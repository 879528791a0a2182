"""Operations on plain data. Where all operands are known, Python's own give the answer."""

import ast
import operator
import re
from collections.abc import Callable
from pathlib import PurePath

from symgraph.runtime.python.context import Call
from symgraph.runtime.python.values import (
    MAX_LENGTH,
    SCALARS,
    SEQUENCES,
    UNKNOWN,
    Value,
    is_known,
    is_vague,
    items_of,
)

_OPERATORS: dict[type[ast.AST], Callable[..., Value]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.BitOr: operator.or_,
    ast.BitAnd: operator.and_,
    ast.BitXor: operator.xor,
    ast.USub: operator.neg,
    ast.Invert: operator.invert,
    ast.Eq: operator.eq,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
}
_NEGATED: dict[type[ast.AST], type[ast.cmpop]] = {
    ast.NotEq: ast.Eq,
    ast.IsNot: ast.Is,
    ast.NotIn: ast.In,
}
_TEXT_METHODS = """capitalize decode encode endswith find format index isdigit join lower lstrip
    partition removeprefix removesuffix replace rfind rpartition rsplit rstrip split splitlines
    startswith strip title upper as_posix is_absolute joinpath relative_to with_name with_suffix"""
_PURE_METHODS = frozenset([*_TEXT_METHODS.split(), "count", "union", "difference", "intersection"])
_CONTAINER_METHODS = frozenset(
    ("append", "insert", "reverse", "clear", "copy", "pop", "remove", "get", "setdefault")
)
# A width in a format, or a wide shift, would allocate as much as it says.
_WIDE_FORMAT = re.compile(r"%[^a-z%]{0,20}(?:\*|\d{4})|:[^{}]{0,20}(?:\{|\d{4})")
_MAX_BITS = 64


def computed(function: Callable[..., Value], *arguments: Value, **keywords: Value) -> Value:
    """What a pure function gives, if all its arguments are known and it takes them."""
    if not is_known((arguments, keywords)):
        return UNKNOWN
    return _attempt(function, *arguments, **keywords)


def operate(kind: ast.AST, *operands: Value) -> Value:
    """A unary or binary operator."""
    left, right = operands[0], operands[-1]
    if isinstance(kind, ast.Add) and any(isinstance(operand, SEQUENCES) for operand in operands):
        joined = _bounded(items_of(left) + items_of(right))
        return tuple(joined) if isinstance(left, tuple) and joined is not UNKNOWN else joined
    if isinstance(kind, ast.Mult) and {type(left), type(right)} == {bool, list}:
        return left * right
    if isinstance(kind, ast.Pow | ast.LShift | ast.Mult):
        if not all(type(operand) is int and 0 <= operand <= _MAX_BITS for operand in operands):
            return UNKNOWN
        return {ast.Pow: left**right, ast.LShift: left << right}.get(type(kind), left * right)
    if isinstance(kind, ast.Mod) and _is_wide_format(left):
        return UNKNOWN
    function = _OPERATORS.get(type(kind))
    return computed(function, *operands) if function else UNKNOWN


def compare(kind: ast.AST, left: Value, right: Value) -> Value:
    if positive := _NEGATED.get(type(kind)):
        answer = compare(positive(), left, right)
        return answer if answer is UNKNOWN else not answer
    if is_vague(left) or is_vague(right):
        return UNKNOWN
    if isinstance(kind, ast.In):
        return _contains(right, left)
    if isinstance(kind, ast.Is) or (isinstance(kind, ast.Eq) and (left is None or right is None)):
        return left is right
    if isinstance(left, tuple) and isinstance(right, tuple):
        # The first difference decides, so `sys.version_info` needs no more than its known part.
        for mine, theirs in zip(left, right, strict=False):
            if computed(operator.eq, mine, theirs) is not True:
                return operate(kind, mine, theirs)
        return operate(kind, len(left), len(right))
    return operate(kind, left, right)


def call_method(name: str, call: Call) -> Value:
    """A method of a string, path or container."""
    receiver, *arguments = call.arguments
    if name in _PURE_METHODS:
        if (name == "format" and _is_wide_format(receiver)) or _may_swell(name, call.arguments):
            return UNKNOWN
        return computed(getattr(type(receiver), name), *call.arguments, **call.keywords)
    if isinstance(receiver, dict) and name in ("items", "keys", "values"):
        return list(getattr(receiver, name)())
    if name == "extend" and len(receiver) < MAX_LENGTH:
        receiver += items_of(call.get(1))
    elif name == "update" and isinstance(receiver, dict):
        given = call.get(1, default={})
        receiver.update(given if isinstance(given, dict) else {UNKNOWN: UNKNOWN}, **call.keywords)
    elif name in ("add", "update"):
        _attempt(receiver.update, arguments if name == "add" else items_of(call.get(1)))
    elif name == "insert" and call.get(1) is UNKNOWN:
        receiver.insert(0, call.get(2))
    elif name == "sort":
        receiver[:] = sorted(receiver, key=str) if is_known(receiver) else receiver
    elif name in _CONTAINER_METHODS:
        if isinstance(receiver, dict) and arguments and _contains(receiver, call.get(1)) is UNKNOWN:
            return UNKNOWN
        return _attempt(getattr(receiver, name), *arguments)
    return UNKNOWN


def _contains(container: Value, item: Value) -> Value:
    if not isinstance(container, list | tuple | set | frozenset | dict):
        return computed(operator.contains, container, item)
    if not is_known(item):
        return UNKNOWN
    if _attempt(operator.contains, container, item) is True:
        return True
    return UNKNOWN if any(map(is_vague, container)) else False


def _attempt(function: Callable[..., Value], *arguments: Value, **keywords: Value) -> Value:
    try:
        return _bounded(function(*arguments, **keywords))
    except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError):
        return UNKNOWN


def _bounded(value: Value) -> Value:
    sized = str(value) if isinstance(value, PurePath) else value
    return UNKNOWN if isinstance(sized, str | bytes | list) and len(sized) > MAX_LENGTH else value


def _is_wide_format(template: Value) -> bool:
    if isinstance(template, bytes):
        return True
    return isinstance(template, str) and (
        len(template) > 2000 or bool(_WIDE_FORMAT.search(template))
    )


def _may_swell(name: str, arguments: list[Value]) -> bool:
    """Whether the result could be as long as the product of two long arguments."""
    if name not in ("join", "replace"):
        return False
    sizes = [len(a) for a in arguments if isinstance(a, str | bytes) or type(a) in SEQUENCES]
    return len(sizes) > 1 and sizes[0] * sizes[-1] > 10 * MAX_LENGTH


def is_data(value: Value) -> bool:
    return isinstance(value, (*SCALARS, list, tuple, set, frozenset, dict))
