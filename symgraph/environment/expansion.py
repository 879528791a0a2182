"""Expands shell variables in start-up scripts, where that is possible without a shell."""

import re
from collections.abc import Mapping

_MAX_VALUE_LENGTH = 1 << 17  # Linux refuses to start a program with a longer one
_MAX_DEPTH = 8
_PIECE = re.compile(r"""\$\{(\w+)(\}|:?[-+=])|\$([A-Za-z_]\w*)|'([^']*)'|\\(.)|(.)""", re.S)
_SHELL_SYNTAX = frozenset("|&;<>()' \t")

ShellValues = Mapping[str, str | None]
"""None stands for a value that is not known."""


class _UnknownError(Exception):
    pass


def expand(word: str, variables: ShellValues) -> str | None:
    """Expand quotes, `$NAME` and forms like `${NAME:-default}` in a word. None if unknown."""
    try:
        return _expand(word, 0, variables, is_quoted=False, depth=0)[0]
    except _UnknownError:
        return None


def _expand(
    word: str, index: int, variables: ShellValues, is_quoted: bool, depth: int
) -> tuple[str, int]:
    """Expand to the end, or to the closing brace if nested. Return the text and the next index."""
    text, starts_quoted = "", is_quoted
    while piece := _PIECE.match(word, index):
        braced, operator, name, literal, escaped, character = piece.groups()
        index = piece.end()
        if depth > _MAX_DEPTH or len(text) > _MAX_VALUE_LENGTH:
            raise _UnknownError
        if name or operator == "}":
            text += _value(name or braced, variables) or ""
        elif braced:
            other, index = _expand(word, index, variables, is_quoted, depth + 1)
            text += _apply_operator(_value(braced, variables), operator, other)
        elif literal is not None and is_quoted:
            text, index = text + "'", piece.start() + 1
        elif character is None:
            text += escaped or literal
        elif character == '"':
            is_quoted = not is_quoted
        elif character == "}" and depth:
            return text, index
        elif character in "$`" or (character in _SHELL_SYNTAX and not (is_quoted or depth)):
            raise _UnknownError
        elif character == "~" and not (is_quoted or depth) and text[-1:] in ("", ":"):
            text += _value("HOME", variables) or "~"
        else:
            text += character
    if depth or is_quoted != starts_quoted or len(text) > _MAX_VALUE_LENGTH:
        raise _UnknownError
    return text, index


def _apply_operator(value: str | None, operator: str, other: str) -> str:
    is_set = bool(value) if operator[0] == ":" else value is not None
    if operator[-1] == "+":
        return other if is_set else ""
    return (value or "") if is_set else other


def _value(name: str, variables: ShellValues) -> str | None:
    if variables.get(name, "") is None:
        raise _UnknownError
    return variables.get(name)
