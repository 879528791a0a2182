"""Copies of other projects' code that a library exports for anyone to bind to."""

import os
import re
from collections.abc import Iterable, Iterator

import numpy as np

from symgraph.binary.record import Format, Kind
from symgraph.binary.symbols import Trait
from symgraph.environment.files import NativeFile
from symgraph.model.known import any_of, read_table
from symgraph.simulate.audit_facts import Leak
from symgraph.simulate.conflicts.interposition import MANY_SYMBOLS

_PROJECTS = read_table(__package__, "leaks.toml")


def leaks(files: Iterable[NativeFile]) -> Iterator[Leak]:
    """Only ELF files can leak: in other formats an import names the library that it binds to."""
    for file in files:
        binary = file.binary
        if not binary or binary.target.format is not Format.ELF or binary.kind is Kind.PROGRAM:
            continue
        # Whatever includes a project's headers has weak copies of its inline functions.
        exports = binary.exports
        strong = set(exports.names(np.flatnonzero(~exports.has(Trait.WEAK | Trait.UNIQUE))))
        name = os.path.basename(binary.soname or file.path)
        for project, known in _PROJECTS.items():
            is_whole = "witness" not in known or known["witness"] in strong
            if is_whole and not any_of(known["homes"]).match(name):
                symbols = sorted(filter(re.compile(known["symbols"]).match, strong))
                if len(symbols) >= MANY_SYMBOLS:
                    yield Leak(file, project, tuple(symbols))
