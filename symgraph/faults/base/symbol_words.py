"""A set of symbols in a few words."""

import re
from collections import Counter
from collections.abc import Sequence

from symgraph.binary.demangle import demangle
from symgraph.model.text import count, listed

_NAMESPACE = re.compile(r"_?_Z(?:T[ISVTH]|T[hv][\dn_]+|GV|Z)*N[rVKRO]*([0-9]{1,3})")
_LONGEST_NAME = 70


def short_name(symbol: str) -> str:
    """Demangled, and without its arguments."""
    name = demangle(symbol).replace("(anonymous namespace)", "")
    name = name if "operator()" in name else re.sub(r"\([^()]*\)(?: const)?$", "", name)
    return name if len(name) <= _LONGEST_NAME else f"{name[: _LONGEST_NAME - 3]}..."


def for_example(names: Sequence[str], first: str | None = None) -> str:
    """ "inflateReset2 and 3 more"."""
    shown = first if first in names else min(names, key=lambda name: (len(name), name))
    assert shown
    return short_name(shown) + (f" and {len(names) - 1:,} more" if names[1:] else "")


def by_namespace(names: Sequence[str]) -> str:
    """ "480 c10:: and 14 other symbols"."""
    if len(names) == 1:
        return f"the symbol {demangle(names[0])}"
    spaces = Counter(
        name[found.end() : found.end() + int(found[1])]
        for name in names
        if (found := _NAMESPACE.match(name))
    )
    top = spaces.most_common(2)
    rest = len(names) - sum(number for _, number in top)
    if not top:
        return count(rest, "symbol")
    parts = [f"{number:,} {space}::" for space, number in top] + [f"{rest:,} other"] * bool(rest)
    return f"{listed(parts)} symbols"
