"""Finds in x86-64 code the level of a C API that a module needs."""

import re
from collections.abc import Iterable

from symgraph.binary.c_apis import ApiLevel

# The level is the third argument of the call that makes the message: mov edx, N, or on Windows
# mov r8d, N. That holds however the code was optimised.
_ARGUMENT = rb".{0,64}?(?:\xba|\x41\xb8)([\x06-\x3f])\0\0\0"
# cmp eax, N and a conditional jump, short or near. The jump's low four bits are its condition.
# A compiler may put moves to or from variables between the two.
_MOVES = rb"(?:[\x48\x4c]\x8b[\x05\x0d\x15\x1d\x25\x2d\x35\x3d]....|\x89\x05....){0,3}"
_COMPARISON = rb".{0,24}?\x83\xf8(.)" + _MOVES + rb"(?:([\x72-\x7f])|\x0f([\x82-\x8f]))"
_OR_EQUAL = (0x6, 0x7, 0xE, 0xF)
_CALL = rb"\xff[\x90-\x97]%s"
# Without optimisation: add the offset, load the entry, and call that.
_UNOPTIMISED_CALL = rb"%s(?:\x48\x8b.)?(?:\xb8\0\0\0\0|\xb0\0)?\xff[\xd0-\xd7]"


def level_in_code(chunks: Iterable[bytes], level: ApiLevel) -> int:
    """0 if the code shows no level, or several."""
    offset = re.escape((level.entry * 8).to_bytes(4, "little"))
    call = b"(?:%s|%s)" % (_CALL % offset, _UNOPTIMISED_CALL % offset)
    comparison, argument = (re.compile(call + end, re.DOTALL) for end in (_COMPARISON, _ARGUMENT))
    compared: set[int] = set()
    printed: set[int] = set()
    for chunk in chunks:
        for found in re.finditer(offset, chunk):  # far quicker than the whole patterns
            near = chunk[max(found.start() - 2, 0) : found.end() + 96]
            compared.update(
                constant[0] + ((short or far)[0] & 0xF in _OR_EQUAL)
                for constant, short, far in comparison.findall(near)
            )
            printed.update(constant[0] for constant in argument.findall(near))
    levels = (compared & printed) or compared or printed
    return levels.pop() if len(levels) == 1 else 0
