"""What the names in a message show by themselves, for when no cause is found."""

import re
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from functools import cache

from symgraph.commands.explain import answers as words
from symgraph.commands.explain.candidates import stem
from symgraph.commands.explain.parse_log import Role, kind_of, role_of
from symgraph.commands.explain.result import LogMessage, Status
from symgraph.commands.explain.traceback import LoggedProcess, top_level
from symgraph.commands.shared.file_names import file_name
from symgraph.environment.names import is_library_name
from symgraph.faults.causes.host_library import supplier_of
from symgraph.installers.host import debian_packages
from symgraph.model.known import read_table

_QUALIFIED_NAME = re.compile(r"(?:[\w ]{1,40} )?_?(\w+::.*)")
_MOST_MESSAGES = 8
_ABOUT_A_MISSING_LIBRARY = ("missing-library", "ldd-library", "dll-load-failed")


def hints(messages: Sequence[LogMessage], logged: LoggedProcess) -> list[str]:
    """Hints for the last messages. Symbol lines of `ldd -r` are skipped, as most are false."""
    chosen = [m for m in messages if m.status is Status.UNCONFIRMED and m.kind != "ldd-symbol"]
    found = (hint for message in chosen[-_MOST_MESSAGES:] for hint in _hints_for(message, logged))
    return [*dict.fromkeys(found), *kernel_hints(messages, logged)]


def kernel_hints(messages: Sequence[LogMessage], logged: LoggedProcess) -> list[str]:
    is_dead = any(message.kind == "dead-kernel" for message in messages)
    return [words.dead_kernel(logged.notebook or "NOTEBOOK.ipynb")] if is_dead else []


def _hints_for(message: LogMessage, logged: LoggedProcess) -> Iterator[str]:
    role = role_of(message)
    if message.symbol and (owner := _owner_of_symbol(message.symbol.demangled)):
        yield words.symbol_owner(owner, _package_of(message.file))
    if role is Role.API and (user := user_of(message, logged)):
        yield words.built_for_another(top_level(user), top_level(message.module or ""))
    is_missing = role in (Role.UNLOADED, Role.NOT_FOUND) or message.kind in _ABOUT_A_MISSING_LIBRARY
    if message.library and is_missing and not kind_of(message).files:
        name = re.split(r"[/\\]", message.library)[-1]
        if supplier := supplier_of(name) or _owner("libraries", file_name(name)):
            yield words.comes_with(name, supplier)
        elif libraries := debian_libraries(name):
            yield words.in_debian_package(libraries[0], debian_packages()[libraries[0]])


def user_of(message: LogMessage, logged: LoggedProcess) -> str | None:
    """The module that was being imported when another package's C interface did not suit it."""
    # Cython raises in the module that fails. NumPy's own code may have frames below that one.
    modules = logged.modules_before(message._start)
    others = (module for module in modules if top_level(module) != kind_of(message).module)
    return next(others, None)


def debian_libraries(name: str) -> list[str]:
    """The libraries of Debian's table that a file's name, or a short one such as "zbar", means."""
    if is_library_name(name):
        return [name] if name in debian_packages() else []
    return _debian_by_stem().get(stem(name), [])


def _owner_of_symbol(demangled: str) -> str | None:
    """A name such as "vtable for c10::Error" counts from its namespace."""
    qualified = _QUALIFIED_NAME.match(demangled)
    name = qualified[1] if qualified else demangled
    # Mach-O puts an underscore before every name.
    return _owner("symbols", name) or _owner("symbols", name.removeprefix("_"))


def _package_of(path: str | None) -> str | None:
    found = re.search(r"-packages[/\\]+(\w+)", path or "")
    return found[1] if found else None


def _owner(table: str, name: str) -> str | None:
    entries = _owners()[table].items()
    return next((who for who, globs in entries if any(fnmatchcase(name, g) for g in globs)), None)


@cache
def _owners() -> dict[str, dict[str, list[str]]]:
    return read_table(__package__, "owners.toml")


@cache
def _debian_by_stem() -> dict[str, list[str]]:
    names: dict[str, list[str]] = {}
    for name in debian_packages():
        names.setdefault(stem(name), []).append(name)
    return names
