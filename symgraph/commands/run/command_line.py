"""What a report may say of a command. Any argument could be a password."""

import os
import re
import shutil
from collections.abc import Sequence

_PYTHON = re.compile(r"(?:python|pypy)[\d.]*t?")
_INTERPRETER = re.compile(rf"{_PYTHON.pattern}|(?:ba|da|k|z)?sh|Rscript|julia|node|perl|ruby")
_TAKES_A_VALUE = ("-X", "-W", "-o")
_TAKES_CODE = re.compile(r"-[A-Za-z]*c|-c.*", re.DOTALL)
_MODULE = re.compile(r"-[bBdEiIOPqsSuvx]*m ?([\w.]+)(?: |$)")


def without_arguments(command: Sequence[str]) -> tuple[str, ...]:
    """The program, the interpreter if that is another word, and its script or module."""
    for place, word in enumerate(command):
        if _is_program(word, _INTERPRETER):
            is_python = _is_program(word, _PYTHON)
            return (*command[: min(place, 1)], word, *_script(command[place + 1 :], is_python))
    scripts = (word for word in command[1:] if word.endswith(".py") and os.path.isfile(word))
    return (command[0], *list(scripts)[:1])


def python_in(command: Sequence[str]) -> str | None:
    return next((word for word in command if _is_program(word, _PYTHON)), None)


def _is_program(word: str, names: re.Pattern[str]) -> bool:
    return bool(names.fullmatch(os.path.basename(word)) and shutil.which(word))


def _script(words: Sequence[str], is_python: bool) -> tuple[str, ...]:
    for place, word in enumerate(words):
        if is_python and (module := _MODULE.match(" ".join(words[place : place + 2]))):
            return "-m", module[1]
        if word == "-" or _TAKES_CODE.fullmatch(word):
            break
        if not word.startswith("-") and not (place and words[place - 1] in _TAKES_A_VALUE):
            return (word,) if os.path.exists(word) else ()
    return ()
