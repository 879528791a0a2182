"""The few strings of a file's read-only data that rules need.

Read-only data is much larger than the loader's tables. So it is read only in files that can open a
library or import a module, and is searched for fixed bytes before any pattern is tried.
"""

import re
from collections.abc import Iterator, Sequence
from typing import BinaryIO

from symgraph.binary.c_apis import c_apis
from symgraph.binary.record import Binary, Format, Texts

Extents = Sequence[tuple[int, int]]
"""Offsets in a file, each with a size."""

_CHUNK_BYTES = 1 << 22
_LONGEST_STRING = 256
_IMPORT_CALLS = ("PyImport_ImportModule", "PyImport_Import", "PyImport_ImportModuleLevelObject")
_CYTHON = b"cython_runtime"
_VERSION_CHECK = b"version mismatch"
_LIBRARY_END = re.compile(rb"\.so(?:\.[0-9]{1,9}){0,4}\0")
_LIBRARY_START = re.compile(rb"lib[\w+.-]+")
_DOTTED_NAME = re.compile(rb"\0([A-Za-z_]\w{0,60}(?:\.[A-Za-z_]\w{0,60}){1,8})(?=\0)")
# cmp eax, N and a conditional jump, short or near. The jump's low four bits are its condition.
# A compiler may put moves to or from variables between the two.
_MOVES = rb"(?:[\x48\x4c]\x8b[\x05\x0d\x15\x1d\x25\x2d\x35\x3d]....|\x89\x05....){0,3}"
_COMPARISON = rb".{0,24}?\x83\xf8(.)" + _MOVES + rb"(?:([\x72-\x7f])|\x0f([\x82-\x8f]))"
_OR_EQUAL = (0x6, 0x7, 0xE, 0xF)


def has_texts(binary: Binary) -> bool:
    return _imports_modules(binary) or _opens_libraries(binary)


def read_texts(file: BinaryIO, binary: Binary, data: Extents, code: Extents = ()) -> Texts:
    imports, opens = _imports_modules(binary), _opens_libraries(binary)
    wanted = {phrase for api in c_apis() for phrase in api.phrases} if imports else set()
    is_cython = imports and any(_CYTHON in chunk for chunk in _chunks(file, data))
    phrases: set[str] = set()
    libraries: set[bytes] = set()
    modules: set[bytes] = set()
    checks: set[bytes] = set()
    for chunk in _chunks(file, data):
        phrases.update(phrase for phrase in wanted - phrases if phrase.encode() in chunk)
        libraries.update(_library_names(chunk) if opens else ())
        modules.update(_DOTTED_NAME.findall(chunk) if is_cython else ())
        checks.update(_strings_with(_VERSION_CHECK, chunk) if imports else ())
    levels = (
        (api.name, _level(file, code, bytes.fromhex(api.level.x86_64_call)))
        for api in c_apis()
        if api.level.has in phrases and binary.target.machine == "x86_64"
    )
    return Texts(
        phrases=tuple(sorted(phrases)),
        libraries=_in_order(libraries),
        dotted_names=_in_order(modules),
        version_checks=_in_order(checks),
        api_levels=tuple((name, level) for name, level in levels if level),
    )


def _imports_modules(binary: Binary) -> bool:
    prefix = "_" if binary.target.format is Format.MACHO else ""
    return any(len(binary.imports.find(prefix + name)) for name in _IMPORT_CALLS)


def _opens_libraries(binary: Binary) -> bool:
    return binary.target.format is Format.ELF and len(binary.imports.find("dlopen")) > 0


def _chunks(file: BinaryIO, extents: Extents) -> Iterator[bytes]:
    """They overlap, so that each string is whole in one. An extent starts with a whole string."""
    for offset, size in extents:
        for start in range(0, size, _CHUNK_BYTES):
            file.seek(offset + start)
            chunk = file.read(min(size - start, _CHUNK_BYTES + _LONGEST_STRING))
            yield chunk if start else b"\0" + chunk


def _library_names(chunk: bytes) -> Iterator[bytes]:
    """Whole strings, and the ends of paths: a linker stores `b` as the tail of `a/b`."""
    for end in _LIBRARY_END.finditer(chunk):
        before = chunk[max(0, end.start() - _LONGEST_STRING) : end.start()]
        start = max(before.rfind(b"\0"), before.rfind(b"/")) + 1
        if start and _LIBRARY_START.fullmatch(before, start):
            yield before[start:] + end[0][:-1]


def _strings_with(phrase: bytes, chunk: bytes) -> Iterator[bytes]:
    at = chunk.find(phrase)
    while at >= 0:
        start = chunk.rfind(b"\0", max(0, at - _LONGEST_STRING), at)
        end = chunk.find(b"\0", at, at + _LONGEST_STRING)
        if start >= 0 and end >= 0:
            yield chunk[start + 1 : end]
        at = chunk.find(phrase, at + 1)


def _level(file: BinaryIO, code: Extents, call: bytes) -> int:
    """The least that the result of `call` may be, or 0 if the code does not show one number."""
    pattern = re.compile(re.escape(call) + _COMPARISON, re.DOTALL)
    levels = {
        constant[0] + ((short or near)[0] & 0xF in _OR_EQUAL)
        for chunk in _chunks(file, code)
        for constant, short, near in pattern.findall(chunk)
    }
    return levels.pop() if len(levels) == 1 else 0


def _in_order(strings: set[bytes]) -> tuple[str, ...]:
    return tuple(sorted(string.decode(errors="replace") for string in strings))
