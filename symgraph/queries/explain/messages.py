"""Finds the messages of `messages.toml` in a log.

A log may hold megabytes on one line, so no pattern is ever searched for as a whole. Each form has
an anchor, its first fixed words, which is found in one pass. The name before an anchor is cut out
by hand, and the rest of the form is matched in place, with every field of bounded length.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum
from functools import cache
from itertools import islice

from symgraph.binary.demangle import demangle
from symgraph.model.explanation import LogMessage
from symgraph.model.finding import Symbol
from symgraph.model.known import read_table

MOST_PER_FORM = 10_000
_LONGEST_PATH = 1024
_LONGEST_QUOTE = 300
_QUOTES = "'\"`\u2018\u2019\u201c\u201d"
_WORD = rf"[^\s(){_QUOTES}]{{1,{_LONGEST_PATH}}}"
# A space belongs to a path if more folders follow it.
_PATH = rf"{_WORD}(?: (?:\(x86\)|[\w.-]{{1,64}}+)[/\\]{_WORD}){{0,3}}"
_FIELDS = {
    "file": f"(?P<file>{_PATH})",
    "library": f"(?P<library>{_PATH})",
    "symbol": r"(?P<symbol>[\w$?@]{1,4096}+(?:\.[\w$]{1,256}+){0,8}+)",
    "signature": r"(?P<symbol>(?:[^\n:]|::|(?<=abi):){1,4096}?)",
    "version": r"(?P<version>[\w.]{1,128}+)",
    "module": r"(?P<module>[\w.]{1,256}+)",
    "uuid": r"(?:<[\w -]{1,40}+>\s?)?",
    "*": r"(?s:.{0,200}?)",
    "end": r"(?=\n|\Z|undefined symbol)",
}


class Role(StrEnum):
    FAILURE = "failure"
    COMPLAINT = "complaint"
    LDD = "ldd"
    CRASH = "crash"
    HINT = "hint"


@dataclass(frozen=True, eq=False, kw_only=True)
class MessageKind:
    """An entry of `messages.toml`."""

    name: str
    role: Role
    forms: Sequence[str]
    meaning: str
    check: str
    rules: Sequence[str] = ()
    cases: Sequence[Mapping[str, str]] = ()


@dataclass(frozen=True)
class _Form:
    kind: MessageKind
    lead: str | None
    """The field that stands before the anchor."""
    anchor: re.Pattern[str]
    whole: re.Pattern[str]


def recognise(log: str) -> list[LogMessage]:
    """Each distinct message in a cleaned log, in order."""
    taken = bytearray(len(log))
    found: dict[int, LogMessage] = {}
    for form in _forms():
        for fields, start, match in _matches(form, log):
            if taken.find(1, match.start(), match.end()) < 0:
                taken[match.start() : match.end()] = b"\1" * len(match[0])
                found[match.start()] = _message(form.kind, fields, log, start, match.end())
    distinct: dict[object, LogMessage] = {}
    for _, each in sorted(found.items()):
        names = (each.symbol, each.library, each.version, each.file, each.module)
        # A process crashes once, however many tell of it.
        distinct.setdefault(Role.CRASH if each.is_crash else (each.kind, names), each)
    return list(distinct.values())


def role_of(message: LogMessage) -> Role:
    return kind_of(message).role


def kind_of(message: LogMessage) -> MessageKind:
    return _kinds()[message.kind]


def _matches(form: _Form, log: str) -> Iterator[tuple[dict[str, str], int, re.Match[str]]]:
    for anchor in islice(form.anchor.finditer(log), MOST_PER_FORM):
        if match := form.whole.match(log, start := anchor.start()):
            fields = match.groupdict()
            if form.lead:
                before = log[max(0, start - _LONGEST_PATH) : start].rstrip()
                word = before.rsplit(maxsplit=1)[-1] if before else ""
                if not word or (form.lead == "number" and not word.isdigit()):
                    continue
                start = max(0, start - _LONGEST_PATH) + len(before) - len(word)
                fields[form.lead] = re.split(f"[({_QUOTES}]", word.rstrip(_QUOTES))[-1]
            yield fields, start, match


def _message(
    kind: MessageKind, fields: dict[str, str], log: str, start: int, end: int
) -> LogMessage:
    rest = log[end : end + _LONGEST_QUOTE].partition("\n")[0]
    text = " ".join(f"{log[start:end]}{rest}".split())
    # "ImportError: undefined symbol" names no file.
    names = {k: v.rstrip(":,") for k, v in fields.items() if not v.endswith(("Error", "error"))}
    known = {**names, "line": text}
    cases = (c for c in kind.cases if re.search(c["matches"], known.get(c["field"], "")))
    wording = next(cases, {"meaning": kind.meaning, "check": kind.check})
    symbol, module = fields.get("symbol"), fields.get("module")
    return LogMessage(
        kind=kind.name,
        text=text,
        meaning=wording["meaning"],
        check=wording["check"],
        symbol=Symbol(symbol, demangle(symbol)) if symbol else None,
        library=names.get("library"),
        version=names.get("version"),
        file=names.get("file"),
        module=module,
        from_ldd=kind.role is Role.LDD,
        is_crash=kind.role is Role.CRASH,
    )


@cache
def _kinds() -> dict[str, MessageKind]:
    table = read_table(__package__, "messages.toml")
    return {
        name: MessageKind(name=name, role=Role(entry.pop("role", Role.FAILURE)), **entry)
        for name, entry in table.items()
    }


@cache
def _forms() -> list[_Form]:
    return [_compiled(kind, form) for kind in _kinds().values() for form in kind.forms]


def _compiled(kind: MessageKind, form: str) -> _Form:
    parts = re.split(r"\{([\w*]+)\}", form)  # fixed words and fields by turns
    lead = None
    if not parts[0]:
        lead, parts = parts[1], parts[2:]
        parts[0] = parts[0].lstrip("' ")
    pieces = [_FIELDS[part] if index % 2 else _fixed(part) for index, part in enumerate(parts)]
    return _Form(kind, lead, re.compile(pieces[0]), re.compile("".join(pieces)))


def _fixed(words: str) -> str:
    """Where a line was wrapped, a space may have become a line break, or have been lost."""
    return re.escape(words).replace(r"\ ", r"\s?").replace("'", f"[{_QUOTES}]?")
