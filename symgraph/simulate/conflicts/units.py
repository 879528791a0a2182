"""What a symbol's name tells: which others it belongs with, and whether its copies can differ."""

import re
from enum import Enum, auto
from functools import lru_cache

from symgraph.binary.symbols import Trait

MANY_SYMBOLS = 50
"""More than zlib or bzip2 have, whose releases stand in for each other every day."""
ALLOCATOR = "the allocator"
_STD = "std::"

# The other forms, such as `delete` with a size, pass the call on to these.
_ALLOCATORS = re.compile(r"_?(?:[mc]alloc|realloc|free|_Zn[wa][mj]|_Zd[la]Pv)$")
# These belong together, though their names do not say so.
_CALL_ONCE = re.compile(r"__once_proxy|_ZSt1[15]__once_call")
_NO_UNIT = re.compile(
    r"_?(?:_init|_fini|_e(?:nd|data|text)|__bss_start|main)$"  # the linker's markers
    r"|_?_Z(?:n[wa]|d[la]|T[IS])"  # other forms of new and delete, and names of types
    r"|__[a-z]|_Unwind_|_ITM_"  # the compiler's helpers, which every copy does alike
)
# What may come before a name: a table or guard for it, a thunk, and the qualifiers of a method.
_START = re.compile(r"_?_Z(?:T[VTHCW]|T[hv][\dn_]+|G[VR]|GTt|Z)*(?:N[rVKRO]*|L)?")
_IN_STD = re.compile(
    r"(?:St|9__gnu_cxx|10__cxxabiv1)(?:7__cxx11|3_V2|8__detail|3__1|3pmr|10filesystem)*|S(?=[absiod])"
)
_SHORT_NAMES = {"a": "allocator", "b": "basic_string", "s": "string"}
_LENGTH = re.compile(r"\d{1,4}")
_FIRST_WORD = re.compile(r"_*([A-Z]+\d*(?![a-z])|[A-Z]?[a-z]+)")
_MAKES_OBJECT = re.compile(r"C[12][EI]|\d_M_init(?:_pretr1)?E")
_ENDS_OBJECT = re.compile(r"D[012]Ev$")
_EXCEPTION = re.compile(r"error$|exception|::bad_|out_of_range|invalid_argument|throw|terminate")
_CLASS_TABLE = re.compile(r"_?_ZT[VTC]")
_MEMBER = re.compile(r"_?_Z(?:GV)?N")


class Role(Enum):
    """What it means if a reference to a symbol goes to another file's definition."""

    FUNCTION = auto()
    """A function of a compiled library. It may use that library's private variables."""
    INLINE = auto()
    """Code from a header. Compilers make it in different sizes, so its size tells little."""
    VARIABLE = auto()


@lru_cache(1 << 16)
def unit_of(symbol: str) -> str | None:
    """A namespace such as "c10::", a class such as "std::locale", or a C prefix such as "xml".

    Each class of the C++ library stands alone, as most C++ files have some pieces of it.
    """
    if _ALLOCATORS.match(symbol):
        return ALLOCATOR
    if _CALL_ONCE.match(symbol):
        return f"{_STD}call_once"
    if _NO_UNIT.match(symbol):
        return None
    if (start := _START.match(symbol)) is None:
        return _first_word(symbol)
    if std := _IN_STD.match(symbol, start.end()):
        short = _SHORT_NAMES.get(symbol[std.end() :][:1], "iostream")
        return _STD + (short if std[0] == "S" else _name_at(symbol, std.end()) or "operator")
    name = _name_at(symbol, start.end())
    return name and (f"{name}::" if "N" in start[0] or "T" in start[0] else _first_word(name))


def is_std(unit: str) -> bool:
    return unit.startswith(_STD)


def is_namespace(unit: str) -> bool:
    return unit.endswith("::")


def passes_on_errors(unit: str) -> bool:
    """Whether it is an exception or throws one, and so is on the stack of any uncaught error."""
    return is_std(unit) and _EXCEPTION.search(unit) is not None


def role_of(symbol: str, traits: int, differs: bool) -> Role | None:
    """None if any copy is as good as another. `differs` says that the two have different sizes."""
    unit = unit_of(symbol)
    if unit is None or traits & Trait.CONSTANT.value:
        return None
    is_weak, is_variable = bool(traits & Trait.WEAK.value), bool(traits & Trait.DATA.value)
    if is_std(unit):
        return _role_in_std(symbol, unit, is_weak, is_variable)
    if (is_weak and unit != ALLOCATOR) or _CLASS_TABLE.match(symbol):
        return (Role.VARIABLE if is_variable else Role.INLINE) if differs else None
    return Role.VARIABLE if is_variable else Role.FUNCTION


def _role_in_std(symbol: str, unit: str, is_weak: bool, is_variable: bool) -> Role | None:
    """A wheel for old systems carries the newer pieces of libstdc++, which are made to mix with it.

    So only two things count: a variable of a class, and the code that lays out an object.
    """
    if is_weak or passes_on_errors(unit):
        return None
    if _CALL_ONCE.match(symbol):
        return Role.VARIABLE if is_variable else Role.FUNCTION
    if is_variable:
        return Role.VARIABLE if _MEMBER.match(symbol) else None
    return Role.FUNCTION if _MAKES_OBJECT.search(symbol) else None


def uses_objects(symbol: str) -> bool:
    """Whether a member of a class works on objects that other code has made."""
    return not (_MAKES_OBJECT.search(symbol) or _ENDS_OBJECT.search(symbol))


def _name_at(symbol: str, place: int) -> str | None:
    length = _LENGTH.match(symbol, place)
    return symbol[length.end() : length.end() + int(length[0])] if length else None


def _first_word(name: str) -> str | None:
    word = _FIRST_WORD.match(name)
    return word[1] if word else None
