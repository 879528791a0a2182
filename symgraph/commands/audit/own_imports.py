"""The imports of an archive's own modules that fail, though no load does."""

import os
from collections.abc import Iterator

from symgraph.commands.audit.staging.stage import StagedArchive
from symgraph.loader.process import breadth_first
from symgraph.model.finding import Unchecked
from symgraph.simulate.audit_facts import FailedImport
from symgraph.simulate.world import Run

_ENTRY_POINTS = ("PyInit_", "PyModExport_", "HPyInit_", "_cffi_pypyinit_", "init")


def failed_imports(
    staged: StagedArchive, runs: tuple[Run, ...]
) -> Iterator[FailedImport | Unchecked]:
    for run in runs:
        if len(run.steps) == 1 and run.steps[0].is_module and "." not in run.name:
            yield from _left_out(staged, run)
            yield from _without_entry_point(staged, run)


def _left_out(staged: StagedArchive, run: Run) -> Iterator[FailedImport | Unchecked]:
    """A module that the build did not put into the archive."""
    for missed in run.result.missed:
        is_own = missed.source and missed.source.file in staged.members
        is_fatal = run.result.any_error == f"No module named '{missed.name}'"
        if missed.source and is_own and is_fatal and missed.name.startswith(f"{run.name}."):
            # Compiled code can add modules, and so can another package.
            is_open = run.result.loads or staged.suppliers.required
            if is_open and not missed.other_abi:
                yield Unchecked(missed.source.file, f"imports {missed.name}, which has no file")
            elif not missed.other_abi:
                yield FailedImport(run, missed.source.file, str(run.result.any_error))


def _without_entry_point(staged: StagedArchive, run: Run) -> Iterator[FailedImport]:
    for load in run.result.loads:
        root = load.outcome.root
        if not (load.is_import and root and root.file.path in staged.members):
            continue
        name = os.path.basename(load.name).partition(".")[0]
        if load.outcome.failures or not name.isascii() or name == "__init__":
            continue
        tables = [image.binary.exports for image in breadth_first(root, run.process.links)]
        symbols = [f"{mark}{start}{name}" for mark in ("", "_") for start in _ENTRY_POINTS]
        if not any(len(table.find(symbol)) for table in tables for symbol in symbols):
            error = f"dynamic module does not define module export function (PyInit_{name})"
            yield FailedImport(run, root.file.path, error)
