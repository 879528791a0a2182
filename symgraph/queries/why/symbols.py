"""Who has a symbol, who wants it, and who wins in each process."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from symgraph.analysis.evidence import Evidence
from symgraph.analysis.world import Run
from symgraph.binary.demangle import demangle
from symgraph.binary.record import Binary
from symgraph.binary.symbols import Entry, Rows, SymbolTable, Trait
from symgraph.environment.files import NativeFile
from symgraph.loader.failures import SymbolsNotFound
from symgraph.loader.image import Image
from symgraph.loader.process import Outcome
from symgraph.model.usage import Consumer, Party, SymbolUse, Winner
from symgraph.queries.processes import all_runs, process_name

_FAILS_EARLIER = "the load fails for another reason"

Winners = dict[tuple[NativeFile, int], dict[tuple[str | None, str | None], Winner]]
"""For a file's row of imports: each provider or remark, with the first process that gives it."""


def symbol_uses(
    names: Sequence[str], binaries: Mapping[NativeFile, Binary], evidence: Evidence
) -> list[SymbolUse]:
    wanted, owner = SymbolTable.of(map(Entry, names)).sorted(), evidence.environment.owner
    providers: dict[str, dict[Party, None]] = defaultdict(dict)
    holders: set[NativeFile] = set()
    imported: dict[NativeFile, Rows] = {}
    for file, binary in binaries.items():
        exports = binary.exports
        for row in exports.join(wanted.keys)[1].tolist():
            if not exports.traits[row] & Trait.STUB:
                version = exports.version(row) or None
                party = Party(path=file.path, package=owner(file), version=version)
                providers[exports.name(row)][party] = None
                holders.add(file)
        if len(rows := wanted.join(binary.imports.keys)[0]):
            imported[file] = rows

    winners = _winners(imported, holders, evidence)
    consumers: dict[str, dict[NativeFile, Consumer]] = defaultdict(dict)
    for file, rows in imported.items():
        imports = binaries[file].imports
        for row in rows.tolist():
            found = tuple(winners.get((file, row), {}).values())
            found = tuple(each for each in found if each.remark != _FAILS_EARLIER) or found
            is_taken = any(winner.provider not in (None, file.path) for winner in found)
            if is_taken or not imports.traits[row] & Trait.OWN:
                version = imports.version(row) or None
                use = Consumer(path=file.path, package=owner(file), version=version, winners=found)
                consumers[imports.name(row)].setdefault(file, use)
    return [
        SymbolUse(
            name=name,
            demangled=demangle(name),
            providers=tuple(providers[name]),
            consumers=tuple(consumers[name].values()),
        )
        for name in names
    ]


def _winners(
    imported: Mapping[NativeFile, Rows], holders: set[NativeFile], evidence: Evidence
) -> Winners:
    """Processes that hold the same providers in the same order agree, so only one is asked."""
    winners: Winners = defaultdict(dict)
    asked: set[object] = set()
    for run in all_runs(evidence):
        present = tuple(image.file for image in run.process.links if image.file in holders)
        scope = tuple(i.file for i in run.process.global_images() if i.file in holders)
        for load in run.result.loads:
            for image in load.outcome.links:
                question = (image.file, present, scope, image in run.process.links)
                if image.file in imported and question not in asked:
                    asked.add(question)
                    for row, winner in _answers(image, imported[image.file], load.outcome, run):
                        winners[image.file, row].setdefault(
                            (winner.provider, winner.remark), winner
                        )
    return winners


def _answers(image: Image, rows: Rows, outcome: Outcome, run: Run) -> Iterator[tuple[int, Winner]]:
    process, imports = process_name(run), image.binary.imports
    is_loaded = image in run.process.links
    bound: dict[int, str] = {}
    for binding in run.process.bindings(image) if is_loaded else ():
        ours = np.intersect1d(binding.imports, rows).tolist()
        bound |= dict.fromkeys(ours, binding.provider.file.path)
    lacking = {
        row
        for failure in (*outcome.failures, *outcome.warnings)
        if isinstance(failure, SymbolsNotFound) and failure.requester is image
        for row in failure.rows.tolist()
    }
    for row in rows.tolist():
        if row in bound:
            remark = None
        elif row in lacking:
            remark = "not found"
        elif not is_loaded:
            remark = _FAILS_EARLIER
        elif imports.traits[row] & Trait.WEAK:
            remark = "weak, so it may stay unbound"
        else:
            remark = f"expected in {imports.library(row) or 'a library'}, which is not checked"
        yield row, Winner(process, bound.get(row), remark)
