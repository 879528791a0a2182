"""Records as bytes, for the cache and for workers: JSON, then the arrays that it points into.

Unlike a pickle, it can only ever give back a record.
"""

import json
import struct
from dataclasses import fields, is_dataclass
from enum import Enum
from typing import Any, cast

import numpy as np

from symgraph.binary import record
from symgraph.binary.record import Content

_LENGTH = struct.Struct("<Q")
_TYPES: dict[str, Any] = {
    name: kind
    for name, kind in vars(record).items()
    if isinstance(kind, type) and (is_dataclass(kind) or issubclass(kind, Enum))
}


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
        if isinstance(value, Enum):
            return {"enum": type(value).__name__, "value": value.value}
        if is_dataclass(value):
            values = [plain(getattr(value, field.name)) for field in fields(value)]
            return {"record": type(value).__name__, "fields": values}
        if isinstance(value, np.ndarray):
            return {"array": value.dtype.str, "span": place(value.tobytes())}
        if isinstance(value, bytes):
            return {"span": place(value)}
        return {"tuple": [plain(item) for item in value]} if isinstance(value, tuple) else value

    outline = json.dumps(plain(content), separators=(",", ":")).encode()
    return b"".join([_LENGTH.pack(len(outline)), outline, *blocks])


def decode(payload: bytes) -> Content:
    start = _LENGTH.size + _LENGTH.unpack_from(payload)[0]
    body = memoryview(payload)[start:]
    blocks: dict[tuple[int, int], bytes] = {}

    def revive(node: dict[str, Any]) -> Any:
        if "tuple" in node:
            return tuple(node["tuple"])
        if "enum" in node:
            return _TYPES[node["enum"]](node["value"])
        if "record" in node:
            kind = _TYPES[node["record"]]
            return kind(**dict(zip(kind.__dataclass_fields__, node["fields"], strict=True)))
        first, last = node["span"]
        if (first, last) not in blocks:
            blocks[first, last] = bytes(body[first:last])
        block = blocks[first, last]
        return np.frombuffer(block, node["array"]) if "array" in node else block

    return cast(Content, json.loads(payload[_LENGTH.size : start], object_hook=revive))
