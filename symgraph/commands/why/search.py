"""Finds symbols by name, as mangled, as written in C++, or by a glob.

Demangling every symbol of an environment takes too long. But mangling keeps identifiers as they
are, so the identifiers in a query must occur in the mangled name too. The longest is looked for in
each file's raw string block, and only the few names that hold it are demangled and compared. Words
that the demangler makes up, such as `const` and `basic_string`, are no use for this.
"""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from fnmatch import translate

import numpy as np

from symgraph.binary.demangle import demangle
from symgraph.binary.symbols import Rows, SymbolTable, encode

_DEMANGLER_WORDS = (
    "std allocator basic_string char_traits basic_istream basic_ostream basic_iostream operator "
    "string istream ostream iostream "
    "new delete const volatile restrict noexcept void bool char wchar_t char8_t char16_t char32_t "
    "short int long unsigned signed float double __int128 __float128 __int64 nullptr_t decltype "
    "auto true false sizeof abi vtable vftable VTT typeinfo name for guard variable reference "
    "temporary construction non virtual covariant return thunk to TLS thread local initialization "
    "routine wrapper function transaction clone anonymous namespace lambda unnamed public private "
    "protected static class struct enum union __cdecl __stdcall __thiscall __vectorcall __ptr64"
)
_BRACKETS = re.compile(r"<[^<>]*>|\[abi:\w+\]")
_DEEPEST_TEMPLATE = 32


def is_glob(query: str) -> bool:
    return any(mark in query for mark in "*?[")


def glob(query: str) -> Callable[[str], object]:
    return re.compile(translate(query)).match


def symbols_named(query: str, tables: Sequence[SymbolTable]) -> list[str]:
    """The matching names. An exact match is tried first, then ever looser ones."""
    # Mach-O puts an underscore before every name.
    for spelling in (query, f"_{query}"):
        if any(len(table.find(spelling)) for table in tables):
            return [spelling]
    names = _candidates(query, tables)
    if not re.search(r"^\*|\*$", query):
        wanted = _without_spaces(query)
        texts = {name: demangle(name) for name in names}
        if exact := [name for name, text in texts.items() if _without_spaces(text) == wanted]:
            return exact
        if not is_glob(query):
            return _functions_named(query, texts)
    fits = glob(query)
    return [name for name in names if any(map(fits, _spellings(name, query)))]


def _spellings(name: str, query: str) -> Iterator[str]:
    yield name
    if name.startswith("_"):
        yield name[1:]
    if (text := demangle(name)) != name:
        yield text
        if not query.startswith("*") or not query.endswith("*"):
            yield _qualified_name(text)


def _functions_named(query: str, texts: dict[str, str]) -> list[str]:
    """`a::f` stands for all its overloads, and `f` for an `f` in any namespace."""
    names = {name: _qualified_name(text) for name, text in texts.items()}
    whole = [name for name, text in names.items() if text == query]
    return whole or [name for name, text in names.items() if text.endswith(f"::{query}")]


def _qualified_name(text: str) -> str:
    """`void a::f<int>(int) const` gives `a::f`."""
    for _ in range(_DEEPEST_TEMPLATE if "<" in text or "[" in text else 0):
        text, removed = _BRACKETS.subn("", text)
        if not removed:
            break
    head = text.replace("(anonymous namespace)", "anonymous").partition("(")[0]
    before, word, after = head.partition("operator")
    return head if " for " in head else before.rpartition(" ")[2].lstrip("*&") + word + after


def _candidates(query: str, tables: Iterable[SymbolTable]) -> list[str]:
    needles = sorted(_identifiers(query), key=len, reverse=True)
    names: set[str] = set()
    for table in tables:
        names.update(table.names(_rows_holding(encode(needles[0]), table) if needles else None))
    for needle in needles[1:]:
        names = {name for name in names if needle in name}
    return sorted(names)


def _identifiers(query: str) -> Iterator[str]:
    """The words of `query` that cannot be the demangler's own, or a part of one."""
    text = re.sub(r"\[[^\]]*\]", "*", query).replace("?", "*")
    for found in re.finditer(r"[A-Za-z_]\w*", text, re.ASCII):
        before = "" if text.endswith("*", 0, found.start()) else " "
        after = "" if text.startswith("*", found.end()) else " "
        if f"{before}{found[0]}{after}" not in f" {_DEMANGLER_WORDS} ":
            yield found[0]


def _rows_holding(needle: bytes, table: SymbolTable) -> Rows:
    """A name may be the tail of another, so a hit counts for each row that starts before it."""
    strings = table.strings
    hits, hit = [], -1
    while (hit := strings.find(needle, hit + 1)) >= 0:
        hits.append(hit)
    if not hits:
        return np.empty(0, np.intp)
    starts = np.array([*(strings.rfind(0, 0, hit) + 1 for hit in hits), len(strings) + 1])
    return np.flatnonzero(starts[np.searchsorted(hits, table.offsets)] <= table.offsets)


def _without_spaces(text: str) -> str:
    """Demanglers differ in their spaces."""
    return text.replace(" ", "")
