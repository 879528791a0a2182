"""Tells from a command's files whether tracing it could do harm, or would show nothing."""

import os
import re
import shutil
import stat
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cache
from typing import NamedTuple

from symgraph.model.known import any_of, read_table

_MOST_SCRIPT_BYTES = 1 << 16
_SHELL = re.compile(r"(?:.*[/ ])?(?:ba|da|a|k|z|c|tc|fi)?sh(?: .*)?")
_COMMENT = re.compile(r"(?<!\S)#.*")
_STARTED_BY_CODE = re.compile(
    r"""(?:system2?|run|call|[Pp]open|output|spawn\w*)\(\s*[\[(]?\s*f?["']([\w./+-]+)"""
)
_WORD = re.compile(r"(?<![\w./+$-])[\w./+][\w./+-]*")


class Launcher(NamedTuple):
    name: str
    reason: str


def why_not_to_trace(command: Sequence[str], keeps_privileges: bool) -> str | None:
    """Completes "It was not traced, because ..."."""
    program = shutil.which(command[0]) or command[0]
    if launcher := launcher_among([program, os.path.realpath(program)]):
        return f"{launcher.name} {launcher.reason}"
    named = () if keeps_privileges else map(shutil.which, dict.fromkeys(_words_in(command)))
    if privileged := next(filter(needs_privileges, filter(None, named)), None):
        return f"{privileged} would lose its privileges"
    return None


def why_no_trace(name: str) -> str:
    """Why a command that ran under the tracer wrote no trace."""
    # These import numpy, which must not delay the start of the command.
    from symgraph.binary.elf.layout import open_elf
    from symgraph.binary.record import UnreadableError

    path = shutil.which(name) or name
    with suppress(OSError, ValueError, UnreadableError), open(path, "rb") as file:
        if elf := open_elf(file):
            elf.read_segments()
            if (loader := elf.interpreter()) is None:
                return f"{name} is static"
            if "musl" in loader:
                return f"{name} uses musl's loader, and only glibc's writes a trace"
    if has_privileges(path):
        return f"the loader writes no trace for a privileged program such as {name}"
    return "glibc's loader wrote no trace that symgraph could read"


def launcher_among(paths: Iterable[str]) -> Launcher | None:
    names = map(os.path.basename, paths)
    found = (Launcher(n, why) for n in names for pattern, why in _launchers() if pattern.match(n))
    return next(found, None)


def needs_privileges(path: str) -> bool:
    """Whether the program is privileged, or starts a helper that is. Root needs no helper."""
    names = map(os.path.basename, (path, os.path.realpath(path)))
    return has_privileges(path) or (os.getuid() != 0 and not _with_helpers().isdisjoint(names))


def has_privileges(path: str) -> bool:
    """Whether it runs as another user or group, or with capabilities of its own."""
    with suppress(OSError):
        status = os.stat(path)
        return bool(
            (status.st_mode & stat.S_ISUID and status.st_uid != os.getuid())
            or (status.st_mode & stat.S_ISGID and status.st_gid != os.getgid())
            or (os.getuid() and os.getxattr(path, "security.capability"))
        )
    return False


def _words_in(command: Sequence[str]) -> Iterator[str]:
    """The words of the command and of the scripts that it names. Any may be a program."""
    yield command[0]
    has_shell = False
    for word in command:
        has_shell = has_shell or bool(_SHELL.fullmatch(word))
        text, path = "", shutil.which(word) or word
        if os.path.isfile(path):
            with suppress(OSError), open(path, "rb") as file:
                text = os.fsdecode(file.read(_MOST_SCRIPT_BYTES))
        is_script = _SHELL.fullmatch(text.partition("\n")[0]) if text[:2] == "#!" else has_shell
        text = "" if "\0" in text else _COMMENT.sub("", text)
        yield from _WORD.findall(f"{word} {text}" if is_script else word)
        yield from _STARTED_BY_CODE.findall(f"{word} {text}")


@cache
def _launchers() -> list[tuple[re.Pattern[str], str]]:
    entries = read_table(__package__, "launchers.toml")["launcher"]
    return [(any_of(each["names"]), each["reason"]) for each in entries]


@cache
def _with_helpers() -> frozenset[str]:
    return frozenset(read_table(__package__, "launchers.toml")["with_helper"]["names"])
