"""Records as bytes, for the cache and for workers.

Decoding a cache entry runs no code and can only give a record: msgspec checks the type hints.
"""

import json
from base64 import b64decode
from dataclasses import replace
from typing import Any

import msgspec
import numpy as np

from symgraph.binary.record import Binary, Content, Unreadable

# msgspec cannot tell the members of a union of dataclasses apart, so each has its own slot.
_Slots = tuple[Binary | None, Unreadable | None]


def encode(content: Content) -> bytes:
    if isinstance(content, Binary) and content.imports.strings is content.exports.strings:
        content = replace(content, imports=replace(content.imports, strings=b""))
    slots = (content, None) if isinstance(content, Binary) else (None, content)
    try:
        return msgspec.msgpack.encode(slots, enc_hook=_from_array)
    except UnicodeEncodeError:  # MessagePack cannot hold a name that is not UTF-8
        return json.dumps(msgspec.to_builtins(slots, enc_hook=_from_array)).encode()


def decode(payload: bytes) -> Content:
    binary: Binary | None
    unreadable: Unreadable | None
    if payload.startswith(b"["):
        binary, unreadable = msgspec.convert(json.loads(payload), _Slots, dec_hook=_to_array)
    else:
        binary, unreadable = _DECODER.decode(payload)
    if binary is None:
        assert unreadable
        return unreadable
    if binary.imports.strings:
        return binary
    # An ELF file's two tables share one block of names, which is stored once.
    return replace(binary, imports=replace(binary.imports, strings=binary.exports.strings))


def _from_array(array: Any) -> tuple[str, bytes]:
    return array.dtype.str, array.tobytes()


def _to_array(_: type, value: Any) -> Any:
    dtype, data = value
    return np.frombuffer(b64decode(data) if isinstance(data, str) else data, dtype)


_DECODER = msgspec.msgpack.Decoder(_Slots, dec_hook=_to_array)
