"""String methods. Formats are parsed here, because `str.format` could reach real objects."""

import re
from contextlib import suppress

from msgspec.structs import replace

from symgraph.python.interpreter import loops, objects, operators
from symgraph.python.interpreter.models import ModelCall, model
from symgraph.python.values import (
    MAX_TEXT,
    SCALARS,
    UNBOUND,
    UNKNOWN,
    Dict,
    Maybe,
    Sequence,
    Value,
    plain,
)

# None of these can make a string more than a few times longer, or look anything up.
_SIMPLE = """capitalize casefold count endswith find index isalnum isalpha isdigit isidentifier
    islower isnumeric isupper lower lstrip partition removeprefix removesuffix rfind rindex
    rpartition rsplit rstrip split splitlines startswith strip title upper"""
_FIELD = re.compile(r"\{\{|\}\}|\{([^{}]{0,200})\}|[{}]")
_FIELD_PARTS = re.compile(r"(\w*)((?:\.\w+|\[\w+\])*)(?:!([sr]))?(?::(0?\d{0,2}[sdx]?))?")
_PERCENT = re.compile(r"%(?:\((\w{0,200})\))?(0?\d{0,2})([\s\S]?)")


@model("str", _SIMPLE)
def _simple(call: ModelCall) -> Value:
    evaluator, given = call.evaluator, [*call.arguments, *call.keywords.values()]
    if len(given) == 2 and isinstance(given[1], Sequence) and call.name.endswith("with"):
        answers = [
            _simple(replace(call, arguments=[given[0], each]))
            for each in loops.all_items(evaluator, given[1])
        ]
        return True in answers or (UNKNOWN if UNKNOWN in answers else False)
    if not given or not isinstance(given[0], str) or not all(type(g) in SCALARS for g in given):
        return UNKNOWN
    # Searching and stripping may compare each character with each of the argument's.
    widest = max((len(each) for each in given[1:] if isinstance(each, str)), default=0)
    evaluator.spend(len(given[0]) * (4 + widest) >> 11)
    with suppress(TypeError, OverflowError):
        try:
            result = getattr(str, call.name[4:])(*call.arguments, **call.keywords)
        except ValueError:
            return evaluator.fail("ValueError")
        if not isinstance(result, list | tuple):
            return plain(result)
        evaluator.spend((len(result) >> 1) + (len(given[0]) >> 6))
        return evaluator.sequence(type(result).__name__, result)
    return UNKNOWN


@model("str", "replace")
def _replace(call: ModelCall) -> Value:
    text, old, new, count = call.get(0), call.get(1), call.get(2), call.get(3, "count", -1)
    if not (all(isinstance(each, str) for each in (text, old, new)) and type(count) is int):
        return UNKNOWN
    call.evaluator.spend(len(text) >> 8)
    is_small = len(text) + text.count(old) * len(new) <= MAX_TEXT
    return text.replace(old, new, min(max(count, -1), MAX_TEXT)) if is_small else UNKNOWN


@model("str", "join")
def _join(call: ModelCall) -> Value:
    pieces, separator = [*loops.all_items(call.evaluator, call.get(1))], call.get(0)
    return (
        operators.joined(call.evaluator, pieces, separator) if type(separator) is str else UNKNOWN
    )


@model("str", "encode")
@model("bytes", "decode")
@model("os", "fsencode fsdecode")
def _recode(call: ModelCall) -> Value:
    """Handle only ASCII, which is the same in every codec that a path could use."""
    value = call.get(0)
    value = value if isinstance(value, str | bytes) else operators.text(call.evaluator, value)
    if not isinstance(value, str | bytes) or not value.isascii():
        return UNKNOWN
    call.evaluator.spend(len(value) >> 10)
    text = value if isinstance(value, str) else value.decode()
    return text.encode() if call.name.endswith("encode") else text


def _formatted(call: ModelCall, value: Value, conversion: str | None, layout: str | None) -> Value:
    if conversion == "r":
        return plain(repr(value)) if type(value) in SCALARS else UNKNOWN
    if not layout:
        return operators.text(call.evaluator, value)
    with suppress(ValueError):
        return format(value, layout) if type(value) in (int, str) else UNKNOWN
    return UNKNOWN


@model("str", "format")
def _format(call: ModelCall) -> Value:
    template, count = call.get(0), 0
    if not isinstance(template, str):
        return UNKNOWN
    call.evaluator.spend(len(template) >> 8)
    pieces: list[Value] = []
    position = 0
    for field in _FIELD.finditer(template):
        call.evaluator.spend(1)
        value, parts = field[0][0], _FIELD_PARTS.fullmatch(field[1] or "")
        if parts is None or field[0] in ("{", "}"):
            return UNKNOWN
        if field[1] is not None:
            name, count = parts[1] or str(count), count + (not parts[1])
            value = (
                call.get(int(name) + 1) if name.isdecimal() else call.keywords.get(name, UNKNOWN)
            )
            value = _formatted(call, _apply_accessors(call, value, parts[2]), parts[3], parts[4])
        pieces += [template[position : field.start()], value]
        position = field.end()
    return operators.joined(call.evaluator, [*pieces, template[position:]])


def _apply_accessors(call: ModelCall, value: Value, path: str) -> Value:
    """Apply the `.name` and `[key]` parts of a format field."""
    for name, key in re.findall(r"\.(\w+)|\[(\w+)\]", path):
        if name:
            value = objects.attribute(call.evaluator, value, name)
        else:
            value = operators.get_item(call.evaluator, value, int(key) if key.isdecimal() else key)
        value = UNKNOWN if value is UNBOUND else value
    return value


@model("str", "__mod__")
def _percent(call: ModelCall) -> Value:
    evaluator, template, given = call.evaluator, call.get(0), call.get(1)
    is_tuple = isinstance(given, Sequence) and given.kind == "tuple"
    values = [*loops.all_items(evaluator, given)] if is_tuple else [given]
    if not isinstance(template, str) or Maybe in map(type, values):
        return UNKNOWN
    evaluator.spend(len(template) >> 8)
    pieces: list[Value] = []
    position, remaining = 0, iter(values)
    for field in _PERCENT.finditer(template):
        evaluator.spend(1)
        key, width, kind = field.groups()
        if kind not in ("s", "r", "d", "i", "x", "%") or (width and kind in "sr"):
            return UNKNOWN
        value: Value = "%"
        if kind != "%":
            is_named = key is not None and isinstance(given, Dict)
            value = (
                operators.get_item(evaluator, given, key) if is_named else next(remaining, UNKNOWN)
            )
            value = _formatted(
                call, value, kind, None if kind in "sr" else width + kind.replace("i", "d")
            )
        pieces += [template[position : field.start()], value]
        position = field.end()
    return operators.joined(evaluator, [*pieces, template[position:]])
