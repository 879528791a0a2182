"""Reads the idioms from which packages are made.

An idiom in `idioms/*.txt` opens with `## KIND [WEIGHT]: NAME`. With the name `each`, every line is
an idiom. Its first lines stand where it is used, and these sections may follow:

    --- top              definitions, put at the top level of this module or of a helper module
    --- file PATH        another source, in the package or, after a slash, in the site folder
    --- library PATH     a compiled library

`$KIND` is another idiom, and `$BODY` a few statements. generator.py has the other blanks. Within an
idiom a blank has one value, and a digit after its name makes it another blank.
"""

import re
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Idiom:
    name: str
    weight: float
    text: str
    sections: tuple[tuple[str, str, str], ...] = ()
    """The kind, path and text of each."""


def _read():
    idioms = defaultdict(list)
    for file in sorted(Path(__file__).with_name("idioms").glob("*.txt")):
        for entry in re.sub(r"(?m)^# .*\n", "", file.read_text()).split("\n## ")[1:]:
            kind, weight, name, text = re.match(r"(?s)(\w+) ?([\d.]*): (.*?)\n(.*)", entry).groups()
            if name == "each":
                idioms[kind] += [Idiom(kind, 1, line) for line in text.strip().splitlines()]
                continue
            first, *rest = re.split(r"(?m)^--- (\w+) ?(.*)\n?", text)
            sections = tuple(zip(rest[::3], rest[1::3], rest[2::3], strict=True))
            idioms[kind].append(Idiom(name, float(weight or 1), first.strip(), sections))
    return dict(idioms)


IDIOMS = _read()
