"""Packages that each work, and can harm each other in one process.

Trying all pairs would take quadratic time. But one package can affect another in only a few ways: a
library name that both ask for, global symbols, unique symbols, a runtime that must be loaded only
once, and static TLS space. For each way, the symbol tables give a few candidate pairs. Only those
are simulated, in both orders. The ways through symbols are in `symbol_search.py`.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import combinations, islice, permutations
from typing import TypeVar

from symgraph.binary.record import Binary
from symgraph.binary.symbols import Trait
from symgraph.environment.files import NativeFile
from symgraph.loader.failures import StaticTlsExhausted
from symgraph.simulate.conflicts.importers import Importers
from symgraph.simulate.conflicts.interposition import Interposition
from symgraph.simulate.conflicts.orders import Orders
from symgraph.simulate.conflicts.runtimes import duplicate_runtimes, runtime_kinds
from symgraph.simulate.conflicts.split_libraries import split_libraries, with_other_order
from symgraph.simulate.conflicts.string_abi import differ
from symgraph.simulate.conflicts.symbol_search import SymbolConflicts, SymbolSearch
from symgraph.simulate.evidence import FailedLoad, Reach, Runtimes, SplitLibrary
from symgraph.simulate.imports import Imports
from symgraph.simulate.retries import FailureCollector
from symgraph.simulate.world import Run, World

_MAX_CANDIDATES = 4
"""How many packages are tried on each side of one clash. More would add nothing."""
_NOTABLE_TLS_BYTES = 256
_Harm = TypeVar("_Harm", FailedLoad, Interposition, SplitLibrary)


@dataclass
class Conflicts:
    symbols: SymbolConflicts
    failed_loads: list[FailedLoad] = field(default_factory=list)
    splits: list[SplitLibrary] = field(default_factory=list)
    runtimes: list[Runtimes] = field(default_factory=list)


def find_conflicts(
    world: World, files: Sequence[NativeFile], collector: FailureCollector, imports: Imports
) -> Conflicts:
    """Find conflicts between the imports that `collector` has examined."""
    importers = Importers(world, collector.runs, Orders(world, imports))
    symbols = SymbolSearch(importers)
    symbols.search(files)
    search = _ConflictSearch(importers, symbols, collector)
    search.try_shared_names()
    search.try_runtimes()
    search.try_static_tls()
    return _drop_harmful_orders(search.found)


def _drop_harmful_orders(found: Conflicts) -> Conflicts:
    """Do not advise an import order that avoids one conflict but causes another."""

    def order(run: Run | None) -> tuple[str, ...]:
        return tuple(step.name.partition(".")[0] for step in run.steps) if run else ()

    def checked(each: _Harm) -> _Harm:
        return replace(each, working_run=None) if order(each.working_run) in harmful else each

    runs = [each.run for each in found.failed_loads]
    interposed = found.symbols.interpositions
    runs += [each.run for each in interposed] + [each.run for each in found.splits]
    # Package names cannot show the order of two modules of the same package.
    harmful = {names for names in map(order, runs) if len(set(names)) > 1}
    return replace(
        found,
        failed_loads=[*map(checked, found.failed_loads)],
        symbols=replace(found.symbols, interpositions=[*map(checked, interposed)]),
        splits=[*map(checked, found.splits)],
    )


class _ConflictSearch:
    def __init__(
        self, importers: Importers, symbols: SymbolSearch, collector: FailureCollector
    ) -> None:
        self.found = Conflicts(symbols.found)
        self._importers = importers
        self._run_for = importers.run_for
        self._symbols = symbols
        self._collector = collector
        self._combined: dict[tuple[Run, Run], Run] = {}

    def try_shared_names(self) -> None:
        """The first library loaded under a name is used for every later request for that name."""
        users: dict[str, dict[NativeFile, list[NativeFile]]] = defaultdict(
            lambda: defaultdict(list)
        )
        for file, importers in self._importers.of.items():
            run, _, image, _ = importers[0]
            if image.binary.soname:
                users[image.binary.soname].setdefault(file, [])
            for link in run.process.links[image]:
                if link.image:
                    users[link.dependency.name][link.image.file].append(file)
        for name, copies in users.items():
            self._try_other_dependencies(copies)
            self._try_other_string_abi(copies)
            for winner in _distinct_builds(copies):
                harmed = (
                    user
                    for loser, its_users in copies.items()
                    for user in its_users
                    if loser is not winner and _would_miss(user, name, winner, loser)
                )
                victims = dict.fromkeys(self._run_for(user) for user in islice(harmed, 20))
                for first in self._importers.runs_by_package(winner)[:_MAX_CANDIDATES]:
                    for victim in list(victims)[:_MAX_CANDIDATES]:
                        if self._fails_after(first, victim):
                            break

    def try_runtimes(self) -> None:
        for kind in runtime_kinds():
            copies = [
                file for file in self._importers.of if file.binary and kind.is_copy(file.binary)
            ]
            if len(copies) < 2 or not kind.harm:
                continue
            for run in dict.fromkeys(map(self._run_for, copies)):
                self.found.runtimes += duplicate_runtimes(run, Reach.ENTRY)
            aborting = [file for file in copies if file.binary and kind.will_abort(file.binary)]
            first, second = map(self._run_for, (aborting if len(aborting) > 1 else copies)[:2])
            reach = Reach.CONDITIONAL if len(aborting) > 1 else Reach.UNREACHED
            self.found.runtimes += duplicate_runtimes(self._after(first, second), reach)

    def try_static_tls(self) -> None:
        sizes = {file: _static_tls(file.binary) for file in self._importers.of if file.binary}
        heavy = sorted(
            (f for f in sizes if sizes[f] >= _NOTABLE_TLS_BYTES), key=lambda f: -sizes[f]
        )
        for first, second in combinations(
            dict.fromkeys(map(self._run_for, heavy[:_MAX_CANDIDATES])), 2
        ):
            self._fails_after(first, second)

    def _try_other_dependencies(self, copies: dict[NativeFile, list[NativeFile]]) -> None:
        """Libraries with the same name may be linked to different copies of another library."""
        builds = {file.needed_names: file for file in copies if file.binary}
        for (theirs, winner), (ours, loser) in permutations(
            islice(builds.items(), _MAX_CANDIDATES), 2
        ):
            users = (f for f in copies[loser] if f.needed_names & ours - theirs)
            if theirs - ours and (user := next(users, None)):
                first, second = self._run_for(winner), self._run_for(user)
                if found := split_libraries(self._after(first, second), Reach.CONDITIONAL):
                    self.found.splits += with_other_order(found, self._after(second, first))

    def _try_other_string_abi(self, copies: dict[NativeFile, list[NativeFile]]) -> None:
        builds = list(_distinct_builds(copies))
        for winner, loser in permutations(builds, 2):
            if winner.binary and loser.binary and differ(winner.binary, loser.binary):
                self._symbols.try_replaced((winner, loser), copies[loser])

    def _fails_after(self, first: Run, second: Run) -> bool:
        """Whether `second`, which works alone, fails after `first`. Records the failures."""
        run = self._after(first, second)
        if not any(load.outcome.failures for load in run.result.loads):
            return False
        failures = self._collector.failed_loads(run, Reach.CONDITIONAL)
        failures = [f for f in failures if f.shadow or isinstance(f.failure, StaticTlsExhausted)]
        reverse = self._after(second, first)
        working = None if reverse.result.error else reverse
        self.found.failed_loads += [replace(failed, working_run=working) for failed in failures]
        return bool(failures)

    def _after(self, first: Run, second: Run) -> Run:
        if (first, second) not in self._combined:
            is_same = first.steps[-1] == second.steps[-1]
            self._combined[first, second] = first if is_same else first.then(second.steps[-1])
        return self._combined[first, second]


def _distinct_builds(copies: dict[NativeFile, list[NativeFile]]) -> Iterator[NativeFile]:
    """One file for each set of exports, if there is more than one set."""
    if len(copies) > 1:
        builds = {
            (file.binary.exports.keys.tobytes(), file.binary.version_definitions): file
            for file in reversed(copies)
            if file.binary
        }
        yield from islice(builds.values(), 2 * _MAX_CANDIDATES if len(builds) > 1 else 0)


def _would_miss(user: NativeFile, name: str, winner: NativeFile, loser: NativeFile) -> bool:
    """Whether `user` needs something of `loser` that `winner` does not have."""
    assert user.binary and winner.binary and loser.binary
    versions = {need.version for need in user.binary.version_needs if need.library == name}
    if winner.binary.version_definitions and not versions <= set(winner.binary.version_definitions):
        return True
    imports = user.binary.imports
    keys = imports.keys[~imports.has(Trait.WEAK | Trait.OWN)]
    used = keys[loser.binary.exports.join(keys)[0]]
    return len(set(winner.binary.exports.join(used)[0].tolist())) < len(used)


def _static_tls(binary: Binary) -> int:
    size = binary.elf.tls_size
    return (
        size
        if size and (binary.elf.own_static_tls or binary.imports.has(Trait.STATIC_TLS).any())
        else 0
    )
