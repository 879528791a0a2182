"""Follows an image's command to the programs that it starts. Scripts are read, and never run.

The command is often a shell, a script or a launcher such as tini, and the program that matters
comes later. On the way, variables are set that decide whether that program can start.
"""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import takewhile

from symgraph.environment.activation import AFFECTS_LOADING, statements
from symgraph.environment.expansion import expand
from symgraph.environment.images.image import SYSTEM_COMMANDS, ContainerImage, FailedStart
from symgraph.environment.names import is_library_name
from symgraph.model.finding import Unchecked

_SHELLS = ("sh", "bash", "dash", "ash", "ksh", "zsh")
_MAX_COMMANDS, _MAX_DEPTH, _MAX_SCRIPT_BYTES = 2000, 16, 1 << 18
_TOKEN = re.compile(
    r"""\d*[<>][<>&|]*+\s*+\S*|[|&]+|[()]"""
    r"""|(?:"(?:\\.|[^"\\])*+"|'[^']*+'|\$\([^()]*+\)|`[^`]*+`|\\.|[^\s|&()<>"'\\])++""",
    re.S,
)
_REDIRECTION = re.compile(r"\d*[<>]")
_ASSIGNMENT = re.compile(r"([A-Za-z_]\w*)=(.*)", re.S)
_ALL_ARGUMENTS = re.compile(r'"?\$(?:[@*]|\{[@*]\})"?')
_COMMAND_PREFIXES = {"if", "then", "elif", "else", "while", "until", "do", "!", "{", "exec", "time"}
_BUILTINS = {
    *("[", "[[", "]]", ":", "}", "alias", "case", "command", "done", "echo", "esac"),
    *("exit", "false", "fi", "for", "hash", "kill", "local", "printf", "read", "readonly"),
    *("return", "set", "shift", "shopt", "test", "trap", "true", "type", "ulimit", "umask", "wait"),
}

ShellWords = Sequence[str | None]
"""None stands for a word that only a shell can work out."""


@dataclass
class Shell:
    """The state of one process."""

    exported: dict[str, str]
    values: dict[str, str | None]
    folder: str
    script: str = "/"
    callers: tuple[str, ...] = ()
    """The scripts that are running this one, outermost first."""
    arguments: ShellWords = ()
    given: str | None = None
    """The script that this process was started to interpret, if any."""
    depth: int = 0
    is_folder_known: bool = True
    exports_all: bool = False

    def child(self) -> "Shell":
        return replace(self, exported=dict(self.exported), values=dict(self.values))


class CommandReader:
    def __init__(self, image: ContainerImage) -> None:
        self._image, self._disk = image, image.filesystem
        self._commands_left = _MAX_COMMANDS
        self._started: dict[str, Shell] = {}
        self._failed: dict[str, FailedStart] = {}
        self._last: Shell | None = None
        """The shell of the last program started, even if that program's name is unknown."""
        self._unchecked: dict[Unchecked, None] = {}
        self.shell = Shell(dict(image.variables), dict(image.variables), image.working_folder)

    def follow(self, command: Sequence[str]) -> ContainerImage:
        """The image with its programs, and with the variables that the main one gets."""
        self._run(command, self.shell, is_certain=True)
        own = [path for path in self._started if not _is_system_tool(path)]
        main = self._started[own[-1]] if own else self._last or self.shell
        image = self._image
        is_same = (main.exported, main.folder) == (image.variables, image.working_folder)
        return replace(
            image if is_same else self._as_seen_by(main),
            command=tuple(command),
            programs={path: self._as_seen_by(s).variables for path, s in self._started.items()},
            failed_starts=tuple(self._failed.values()),
            # If the library path is unknown, checking any program could give false errors.
            has_known_program=bool(own) or main.values.get("LD_LIBRARY_PATH", "") is None,
            unchecked=(*image.unchecked, *self._unchecked),
        )

    def source(self, path: str, shell: Shell, is_certain: bool = True) -> None:
        if path in shell.callers:  # as when a script starts itself again, for another user
            return
        inner = replace(shell, script=path, callers=(*shell.callers, path), depth=shell.depth + 1)
        try:
            with self._disk.open(path) as file:
                text = file.read(_MAX_SCRIPT_BYTES + 1)
        except OSError:
            self._note(path, "is to be read when the image starts, and is not in it", is_certain)
            return
        self._note(path, "is too long to follow to its end", len(text) > _MAX_SCRIPT_BYTES)
        self._read(os.fsdecode(text), inner, is_certain)
        shell.folder, shell.is_folder_known = inner.folder, inner.is_folder_known

    def _read(self, text: str, shell: Shell, is_certain: bool) -> None:
        for statement, always_runs in statements(text):
            for words, is_reached in _simple_commands(statement):
                if not self._is_within_limits(shell):
                    return
                self._step(words, shell, is_certain and always_runs and is_reached)

    def _step(self, words: list[str], shell: Shell, is_certain: bool) -> None:
        while words and (words[0] in _COMMAND_PREFIXES or _is_command_wrapper(words)):
            words = words[1:]
        count = next((n for n, w in enumerate(words) if not _ASSIGNMENT.match(w)), len(words))
        settings, words = words[:count], words[count:]
        if not words:
            self._assign(settings, shell, is_certain, shell.exports_all)
        elif words[0] in ("export", "declare", "typeset"):
            exports = words[0] == "export" or _has_option(words, "-x") or shell.exports_all
            self._assign(words[1:], shell, is_certain, exports)
        elif words[0] in ("set", "unset", "cd"):
            self._run_set_unset_or_cd(words, shell, is_certain)
        elif words[0] in (".", "source"):
            if script := expand(words[1], shell.values) if words[1:] else None:
                self.source(self._as_seen_by(shell).absolute(script), shell, is_certain)
            self._note(shell.script, "reads a script that only a shell can name", not script)
        elif words[0] == "eval" and None not in (text := [*_expanded(words[1:], shell)]):
            inner = replace(shell, depth=shell.depth + 1)
            self._read(" ".join(filter(None, text)), inner, is_certain)
        elif words[0] not in _BUILTINS:
            child = shell.child()
            self._assign(settings, child, is_certain=True, exports=True)
            self._run([*_expanded(words, shell)], child, is_certain)

    def _run_set_unset_or_cd(self, words: list[str], shell: Shell, is_certain: bool) -> None:
        if words[0] == "set":
            is_on = shell.exports_all or _has_option(words, "-a") or "allexport" in words
            shell.exports_all = is_on and not _has_option(words, "+a")
        elif words[0] == "cd":
            folder = expand(words[-1], shell.values) if words[1:] and is_certain else None
            shell.is_folder_known = bool(folder and (folder[0] == "/" or shell.is_folder_known))
            shell.folder = self._as_seen_by(shell).absolute(folder or ".")
        for name in words[1:] if words[0] == "unset" and is_certain else ():
            shell.values.pop(name, None)
            shell.exported.pop(name, None)

    def _assign(self, words: list[str], shell: Shell, is_certain: bool, exports: bool) -> None:
        for word in words:
            name, equals, text = word.partition("=")
            if equals:
                shell.values[name] = expand(text, shell.values) if is_certain else None
            if (value := shell.values.get(name, "")) is None:
                reason = f"may change {name} when the image starts, as only a shell can tell"
                self._note(shell.script, reason, AFFECTS_LOADING.fullmatch(name))
            elif name in shell.values and (exports or name in shell.exported):
                shell.exported[name] = value

    def _run(self, words: ShellWords, shell: Shell, is_certain: bool) -> None:
        if not words or not self._is_within_limits(shell):
            return
        self._last = shell
        if words[0] is None:
            self._note(shell.script, "starts a program that only a shell can name", is_certain)
            return
        shell = replace(shell, depth=shell.depth + 1)
        path = self._as_seen_by(shell).which(words[0])
        if is_certain and (failed := self._failed_start(words[0], path, shell)):
            self._failed[failed.path] = failed
        if path and (interpreter := self._interpreter_of(path)):
            self._run([*interpreter, path, *words[1:]], replace(shell, given=path), is_certain)
            return
        if path is None:
            # In a script, a bare name may be one of its functions.
            is_file = is_certain and ("/" in words[0] or shell.script == "/")
            self._note(_without_arguments(words[0]), "is to be started, and was not found", is_file)
        elif shell.values.get("LD_LIBRARY_PATH", "") is None:
            reason = "is started with an LD_LIBRARY_PATH that only a shell can work out"
            self._note(path, reason, not _is_system_tool(path))
        else:
            self._started.pop(path, None)  # the last start counts
            self._started[path] = shell.child()
        if os.path.basename(words[0]) in _SHELLS:
            self._read_start_up_files(words, shell)
        follow = self._run_shell if os.path.basename(words[0]) in _SHELLS else self._run_launched
        follow(words[1:], shell, is_certain)

    def _failed_start(self, name: str, path: str | None, shell: Shell) -> FailedStart | None:
        # Only the image's own command counts: a script may create a file before it runs it.
        if path is None and shell.script == "/" and shell.is_folder_known and "/" in name:
            is_read_anyway = os.path.basename(name) in ("sh", "bash", "env")
            missing = self._as_seen_by(shell).absolute(_without_arguments(name))
            return None if is_read_anyway else FailedStart(missing, "is not there", True)
        if path and shell.script == "/" and not self._disk.can_access(path, os.X_OK):
            return FailedStart(path, "is not executable")
        if path and re.match(rb"#! *\S+\r\n", self._first_bytes(path)):
            return FailedStart(path, "has Windows line ends, so its interpreter is not found")
        return None

    def _read_start_up_files(self, words: ShellWords, shell: Shell) -> None:
        options = [*takewhile(lambda word: word[:1] == "-", filter(None, words[1:]))]
        paths = [shell.exported.get("BASH_ENV", "")] if (words[0] or "").endswith("bash") else []
        if _has_option(options, "-l") or "--login" in options:
            parts = sorted(name for name in self._disk.entries("/etc/profile.d") if ".sh" in name)
            own = (f"{shell.values.get('HOME')}/{name}" for name in (".bash_profile", ".profile"))
            first = next(filter(self._disk.is_file, own), "")
            paths[:0] = ["/etc/profile", *(f"/etc/profile.d/{name}" for name in parts), first]
        for path in filter(self._disk.is_file, filter(None, paths)):
            self.source(path, shell)

    def _run_shell(self, arguments: ShellWords, shell: Shell, is_certain: bool) -> None:
        has_c_option = False
        for place, word in enumerate(arguments):
            before = arguments[place - 1] if place else None
            if word is None:
                self._note(shell.script, "runs commands that only a shell can name", is_certain)
                return
            if word.startswith(("-", "+")):
                has_c_option = has_c_option or (word[:2] != "--" and "c" in word)
            elif not (before and re.fullmatch(r"[-+]\w*[oO]", before)):  # as in `-o pipefail`
                inner = replace(shell, arguments=arguments[place + 1 + has_c_option :])
                if has_c_option:
                    self._read(word, inner, is_certain)
                else:
                    self.source(self._as_seen_by(shell).absolute(word), inner, is_certain)
                return

    def _run_launched(self, arguments: ShellWords, shell: Shell, is_certain: bool) -> None:
        """A launcher such as env, tini or gosu names the next program among its arguments."""
        launched = shell.child()
        for place, word in enumerate(arguments):
            if setting := _ASSIGNMENT.fullmatch(word or ""):
                launched.exported[setting[1]] = launched.values[setting[1]] = setting[2]
            elif word and word != shell.given and self._is_program(word, launched):
                self._run(arguments[place:], launched, is_certain)
                return

    def _is_program(self, name: str, shell: Shell) -> bool:
        path = self._as_seen_by(shell).which(name)
        if path is None or is_library_name(path):
            return False
        is_started = self._first_bytes(path).startswith((b"\x7fELF", b"#!"))
        return is_started and self._disk.can_access(path, os.X_OK)

    def _interpreter_of(self, path: str) -> list[str]:
        line = self._first_bytes(path).partition(b"\n")[0]
        return os.fsdecode(line[2:]).split() if line.startswith(b"#!") else []

    def _first_bytes(self, path: str) -> bytes:
        with suppress(OSError), self._disk.open(path) as file:
            return file.read(256)
        return b""

    def _as_seen_by(self, shell: Shell) -> ContainerImage:
        return replace(self._image, settings=shell.exported, working_folder=shell.folder)

    def _is_within_limits(self, shell: Shell) -> bool:
        self._commands_left -= 1
        is_past_limit = self._commands_left < 0 or shell.depth > _MAX_DEPTH
        self._note(shell.script, "starts more commands than can be followed", is_past_limit)
        return not is_past_limit

    def _note(self, path: str, reason: str, applies: object) -> None:
        if applies:
            subject = "its command " if path == "/" else ""
            self._unchecked[Unchecked(path, subject + reason)] = None


def _has_option(words: Sequence[str], option: str) -> bool:
    """Whether `option` is among `words`, alone or combined, as `-a` is in `-ea`."""
    return any(re.fullmatch(rf"[{option[0]}]\w*{option[1]}\w*", word) for word in words)


def _is_command_wrapper(words: list[str]) -> bool:
    return words[0] == "command" and len(words) > 1 and not words[1].startswith("-")


def _without_arguments(word: str) -> str:
    """Hide the arguments. A whole command line, with a password, may be given as one word."""
    return re.sub(r"(?s)\s.+", " ...", word)


def _simple_commands(statement: str) -> Iterator[tuple[list[str], bool]]:
    """The words of each simple command, and whether it runs when all earlier ones succeed."""
    words, is_reached = list[str](), True
    for token in (*_TOKEN.findall(statement), "&"):
        if token[0] in "|&()":
            yield words, is_reached
            is_test = words[:1] in (["["], ["[["], ["test"])
            words, is_reached = [], is_reached and token != "||" and not is_test
        elif not _REDIRECTION.match(token):
            words.append(token)


def _expanded(words: list[str], shell: Shell) -> Iterator[str | None]:
    for word in words:
        if _ALL_ARGUMENTS.fullmatch(word):
            yield from shell.arguments
        elif (text := expand(word, shell.values)) is not None and word.startswith("$"):
            yield from text.split()
        else:
            yield text


def _is_system_tool(path: str) -> bool:
    folder, name = os.path.split(path)
    return folder in SYSTEM_COMMANDS and not name.startswith(("python", "pypy"))
