"""The exports that make a package a danger to others in the same process.

An audit does not have the other side of a conflict. So it asks of each export what a scan asks of
a winner: can it come first, and can it matter whose definition is used?
"""

import os
import re
from collections.abc import Iterable, Iterator

import numpy as np

from symgraph.binary.record import Binary, Format, Kind
from symgraph.binary.symbols import Trait
from symgraph.environment.files import Files, NativeFile
from symgraph.model.known import any_of, read_table
from symgraph.simulate.audit_facts import Leak
from symgraph.simulate.conflicts.splits import is_own_allocator
from symgraph.simulate.conflicts.units import ALLOCATOR, MANY_SYMBOLS, is_std, role_of, unit_of
from symgraph.simulate.evidence import Evidence

_PROJECTS = read_table(__package__, "leaks.toml")
_RUNTIME = "the C++ runtime"


def leaks(files: Iterable[NativeFile], evidence: Evidence) -> Iterator[Leak]:
    """Only ELF files can leak: in other formats an import names the library that it binds to."""
    imports = (run for run in evidence.runs if run.steps and run.steps[-1].is_module)
    made_global = {image.file for run in imports for image in run.process.global_images()}
    for file in files:
        binary = file.binary
        if binary and binary.target.format is Format.ELF and binary.kind is not Kind.PROGRAM:
            yield from _leaks_of(file, binary, file in made_global, evidence.environment.files)


def _leaks_of(file: NativeFile, binary: Binary, is_global: bool, files: Files) -> Iterator[Leak]:
    # Whatever includes a project's headers has weak copies of its inline functions.
    exports, name = binary.exports, os.path.basename(binary.soname or file.path)
    rows = np.flatnonzero(~exports.has(Trait.WEAK | Trait.UNIQUE))
    strong = dict(zip(exports.names(rows), exports.traits[rows].tolist(), strict=True))
    for project, known in _PROJECTS.items():
        homes = any_of(known["homes"])
        if homes.match(name):
            continue
        symbols = sorted(filter(re.compile(known["symbols"]).match, strong))
        captured = next(filter(homes.match, sorted(file.needed_names)), None)
        is_whole = "witness" not in known or known["witness"] in strong
        if known.get("is_stable") and not is_whole:
            continue  # such names may be the file's own helpers
        if not (is_whole and len(symbols) >= MANY_SYMBOLS and not known.get("is_stable")):
            # A part of it is a danger only where it comes before the real library.
            symbols = [each for each in symbols if role_of(each, strong[each], True)]
            if project == _RUNTIME:  # its pieces are made to mix with it, but for a few
                symbols = [each for each in symbols if is_global and is_std(unit_of(each) or "")]
            elif project == ALLOCATOR:
                symbols = [each for each in symbols if is_own_allocator([each], file, files)]
            if not (captured or (is_global and not known.get("is_stable"))):
                continue
        if symbols:
            yield Leak(file, project, tuple(symbols), is_global, captured)
