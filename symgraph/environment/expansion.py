"""The values of variables in start-up files, where they can be known without a shell."""

import re
from collections.abc import Mapping

_LONGEST_VALUE = 1 << 17  # Linux refuses to start a program with a longer one
_DEEPEST = 8
_PIECE = re.compile(r"""\$\{(\w+)(\}|:?[-+=])|\$([A-Za-z_]\w*)|'([^']*)'|\\(.)|(.)""", re.S)
_SHELL_SYNTAX = frozenset("|&;<>()' \t")

ShellValues = Mapping[str, str | None]
"""None stands for a value that is not known."""


class _UnknownError(Exception):
    pass


def expand(word: str, variables: ShellValues) -> str | None:
    """One word of the shell: quotes, `$NAME`, and `${NAME:-default}` with its relatives."""
    try:
        return _expand(word, 0, variables, is_quoted=False, depth=0)[0]
    except _UnknownError:
        return None


def _expand(
    word: str, place: int, variables: ShellValues, is_quoted: bool, depth: int
) -> tuple[str, int]:
    """Up to the end, or at a `depth` up to the closing brace. Also gives the place after that."""
    text, starts_quoted = "", is_quoted
    while piece := _PIECE.match(word, place):
        braced, operator, name, literal, escaped, character = piece.groups()
        place = piece.end()
        if depth > _DEEPEST or len(text) > _LONGEST_VALUE:
            raise _UnknownError
        if name or operator == "}":
            text += _value(name or braced, variables) or ""
        elif braced:
            other, place = _expand(word, place, variables, is_quoted, depth + 1)
            text += _chosen(_value(braced, variables), operator, other)
        elif literal is not None and is_quoted:
            text, place = text + "'", piece.start() + 1
        elif character is None:
            text += escaped or literal
        elif character == '"':
            is_quoted = not is_quoted
        elif character == "}" and depth:
            return text, place
        elif character in "$`" or (character in _SHELL_SYNTAX and not (is_quoted or depth)):
            raise _UnknownError
        elif character == "~" and not (is_quoted or depth) and text[-1:] in ("", ":"):
            text += _value("HOME", variables) or "~"
        else:
            text += character
    if depth or is_quoted != starts_quoted or len(text) > _LONGEST_VALUE:
        raise _UnknownError
    return text, place


def _chosen(value: str | None, operator: str, other: str) -> str:
    is_set = bool(value) if operator[0] == ":" else value is not None
    if operator[-1] == "+":
        return other if is_set else ""
    return (value or "") if is_set else other


def _value(name: str, variables: ShellValues) -> str | None:
    if variables.get(name, "") is None:
        raise _UnknownError
    return variables.get(name)
