"""Records as bytes, for the cache and for workers: JSON, then the arrays that it points into.

Unlike a pickle, it can only ever give back a record. The record's own type hints say what each
JSON value stands for.
"""

import json
import struct
from collections.abc import Callable
from enum import Enum
from functools import cache, lru_cache
from operator import attrgetter
from typing import Any, cast, get_args, get_origin, get_type_hints

import numpy as np

from symgraph.binary.record import Binary, Content, Unreadable

_LENGTH = struct.Struct("<Q")
_KINDS = (Binary, Unreadable)

Reviver = Callable[[Any, Any], Any]
"""Takes a JSON value, and a function from a span to its bytes."""


def encode(content: Content) -> bytes:
    blocks: list[bytes] = []
    spans: dict[int, tuple[int, int]] = {}
    end = 0

    def place(block: bytes) -> tuple[int, int]:
        nonlocal end
        if id(block) not in spans:  # exports and imports share their strings
            blocks.append(block)
            spans[id(block)] = (end, end := end + len(block))
        return spans[id(block)]

    def plain(value: Any) -> Any:
        if isinstance(value, np.ndarray):
            return value.dtype.str, *place(value.tobytes())
        return place(value) if isinstance(value, bytes) else _field_values(value.__class__)(value)

    outline = json.dumps(
        [_KINDS.index(type(content)), content], default=plain, check_circular=False
    ).encode()
    return b"".join([_LENGTH.pack(len(outline)), outline, *blocks])


def decode(payload: bytes) -> Content:
    body = _LENGTH.size + _LENGTH.unpack_from(payload)[0]
    kind, outline = json.loads(payload[_LENGTH.size : body])
    blocks: dict[tuple[int, int], bytes] = {}

    def block(start: int, end: int) -> bytes:
        if (start, end) not in blocks:
            blocks[start, end] = payload[body + start : body + end]
        return blocks[start, end]

    return cast(Content, _record(_KINDS[kind])(outline, block))


@cache
def _field_values(kind: Any) -> Callable[[object], object]:
    return attrgetter(*get_type_hints(kind))


def _reviver(hint: Any) -> Reviver | None:
    """What turns a JSON value back into a `hint`, or None if it is one already."""
    origin, arguments = get_origin(hint), get_args(hint)
    if origin is tuple:
        item = _reviver(arguments[0])
        if item is None:
            return lambda values, _: tuple(values)
        return lambda values, block: tuple([item(value, block) for value in values])
    if type(None) in arguments:
        present = _reviver(arguments[0])
        return present and (lambda value, block: value and present(value, block))
    if hint is bytes:
        return lambda span, block: block(*span)
    if hint is Binary:  # it holds its own kind
        return lambda values, block: _record(Binary)(values, block)
    if hasattr(hint, "__dataclass_fields__"):
        return _record(hint)
    if hasattr(hint, "_fields"):
        return _named_tuple(hint)
    if isinstance(hint, type) and issubclass(hint, Enum):
        return lambda value, _: hint(value)
    if origin is not None:
        return lambda array, block: np.frombuffer(block(*array[1:]), array[0])
    return None


@cache
def _record(kind: Any) -> Reviver:
    hints = get_type_hints(kind)
    revivers = [(name, found) for name, hint in hints.items() if (found := _reviver(hint))]

    def revive(values: Any, block: Any) -> Any:
        record = object.__new__(kind)  # a frozen record's own `__init__` is three times as slow
        fields = vars(record)
        fields.update(zip(hints, values, strict=True))
        for name, reviver in revivers:
            fields[name] = reviver(fields[name], block)
        return record

    return revive


def _named_tuple(kind: Any) -> Reviver:
    revivers = [_reviver(hint) for hint in get_type_hints(kind).values()]

    def revive(*values: Any) -> Any:
        pairs = zip(revivers, values, strict=True)
        return kind._make(reviver(value, None) if reviver else value for reviver, value in pairs)

    if not any(map(get_origin, get_type_hints(kind).values())):
        # Most files name the same few libraries and versions, so they can share those records.
        revive = lru_cache(4096)(revive)
    return lambda values, _: revive(*values)
