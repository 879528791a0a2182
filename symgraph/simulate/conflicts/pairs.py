"""Packages that each work, and can harm each other in one process.

Trying all pairs would take quadratic time. But one package can affect another in only a few ways: a
library name that both ask for, global symbols, unique symbols, a runtime that must be loaded only
once, and static TLS space. For each way, the symbol tables give a few candidate pairs. Only those
are simulated, in both orders.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import combinations, islice, permutations
from typing import TypeVar

from symgraph.binary.record import Binary, Kind
from symgraph.binary.symbols import Trait
from symgraph.environment.files import NativeFile
from symgraph.loader.failures import StaticTlsExhausted
from symgraph.loader.image import Image
from symgraph.simulate.conflicts.interposition import (
    MANY_SYMBOLS,
    compare,
    in_different_packages,
    interpositions,
    is_harmful,
)
from symgraph.simulate.conflicts.layouts import layout_clashes, scanner_abi
from symgraph.simulate.conflicts.overlap import similar_files
from symgraph.simulate.conflicts.runtimes import (
    are_interchangeable,
    duplicate_runtimes,
    runtime_kinds,
)
from symgraph.simulate.conflicts.split_libraries import (
    split_libraries,
    with_other_order,
)
from symgraph.simulate.evidence import (
    FailedLoad,
    Interposition,
    Overlap,
    Reach,
    Runtimes,
    SplitLibrary,
)
from symgraph.simulate.retries import FailureCollector
from symgraph.simulate.world import Run, World

_MAX_CANDIDATES = 4
"""How many packages are tried on each side of one clash. More would add nothing."""
_NOTABLE_TLS_BYTES = 256
_Harm = TypeVar("_Harm", FailedLoad, Interposition, SplitLibrary)


@dataclass
class Conflicts:
    failed_loads: list[FailedLoad] = field(default_factory=list)
    interpositions: list[Interposition] = field(default_factory=list)
    overlaps: list[Overlap] = field(default_factory=list)
    splits: list[SplitLibrary] = field(default_factory=list)
    runtimes: list[Runtimes] = field(default_factory=list)


def find_conflicts(
    world: World, files: Sequence[NativeFile], collector: FailureCollector
) -> Conflicts:
    """Find conflicts between the imports that `collector` has examined."""
    search = _ConflictSearch(world, collector)
    search.try_shared_names()
    search.try_shared_symbols(files)
    search.try_string_layouts()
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
    runs += [each.run for each in found.interpositions] + [each.run for each in found.splits]
    # Package names cannot show the order of two modules of the same package.
    harmful = {names for names in map(order, runs) if len(set(names)) > 1}
    return replace(
        found,
        failed_loads=[*map(checked, found.failed_loads)],
        interpositions=[*map(checked, found.interpositions)],
        splits=[*map(checked, found.splits)],
    )


class _ConflictSearch:
    def __init__(self, world: World, collector: FailureCollector) -> None:
        self.found = Conflicts()
        self._environment = world.environment
        self._collector = collector
        self._combined: dict[tuple[Run, Run], Run] = {}
        self._global_files: set[NativeFile] = set()
        # For each file, the working imports that load it, the simplest first.
        self._importers: dict[NativeFile, list[tuple[Run, Image]]] = defaultdict(list)
        at_start = world.start.process.links
        start = world.start.process
        own = start.closure(start.program)
        self._preloads = [image.file for image in at_start if image not in own]
        self._global_files.update(self._preloads)
        imports = [
            run
            for run in collector.runs
            if run.steps and run.steps[-1].is_module and not run.result.error and run.result.loads
        ]
        for run in sorted(imports, key=_simplest_first):
            self._global_files.update(
                i.file for i in run.process.global_images() if i not in at_start
            )
            for load in run.result.loads:
                for image in () if load.outcome.failures else load.outcome.links:
                    self._importers[image.file].append((run, image))

    def try_shared_names(self) -> None:
        """The first library loaded under a name is used for every later request for that name."""
        users: dict[str, dict[NativeFile, list[NativeFile]]] = defaultdict(
            lambda: defaultdict(list)
        )
        for file, importers in self._importers.items():
            run, image = importers[0]
            if image.binary.soname:
                users[image.binary.soname].setdefault(file, [])
            for link in run.process.links[image]:
                if link.image:
                    users[link.dependency.name][link.image.file].append(file)
        for name, copies in users.items():
            self._try_other_dependencies(copies)
            for winner in _distinct_builds(copies):
                harmed = (
                    user
                    for loser, its_users in copies.items()
                    for user in its_users
                    if loser is not winner and _would_miss(user, name, winner, loser)
                )
                victims = dict.fromkeys(self._run_for(user) for user in islice(harmed, 20))
                for first in self._runs_by_package(winner):
                    for victim in list(victims)[:_MAX_CANDIDATES]:
                        if self._fails_after(first, victim):
                            break

    def try_shared_symbols(self, scanned: Sequence[NativeFile]) -> None:
        # Two programs never share a process, and a program's own copy is meant to win.
        libraries = (f for f in scanned if f.binary and f.binary.kind is not Kind.PROGRAM)
        files = [*dict.fromkeys([*self._preloads, *self._importers, *libraries])]
        # For each file, the files that it is already known to conflict with.
        families: dict[NativeFile, set[NativeFile]] = {}
        for first, second in similar_files(files, self._global_files):
            family = families.get(first, {first})
            if second in family and len(family) > _MAX_CANDIDATES:
                continue  # an existing finding names both
            overlap = None if are_interchangeable(first, second) else self._overlap(first, second)
            if overlap is None:
                continue
            is_exposed = overlap.unique >= MANY_SYMBOLS or not self._global_files.isdisjoint(
                (first, second)
            )
            if not (is_exposed and self._try_both_orders(first, second)):
                self.found.overlaps.append(overlap)
                continue
            family.add(second)
            families[first] = family
            families.setdefault(second, family)

    def try_string_layouts(self) -> None:
        abis = {f: abi for f in self._importers if f.binary and (abi := scanner_abi(f.binary))}
        winners = [file for file in abis if file in self._global_files]
        for first, abi in {self._run_for(file): abis[file] for file in winners}.items():
            victims = dict.fromkeys(self._run_for(file) for file in abis if abis[file] != abi)
            for second in victims:
                if found := list(layout_clashes(self._after(first, second), Reach.CONDITIONAL)):
                    reverse = self._after(second, first)
                    is_bad = reverse.result.error or any(layout_clashes(reverse, Reach.CONDITIONAL))
                    working = None if is_bad else reverse
                    self.found.interpositions += [replace(i, working_run=working) for i in found]

    def try_runtimes(self) -> None:
        for kind in runtime_kinds():
            copies = [file for file in self._importers if file.binary and kind.is_copy(file.binary)]
            if len(copies) < 2 or not kind.harm:
                continue
            for run in dict.fromkeys(map(self._run_for, copies)):
                self.found.runtimes += duplicate_runtimes(run, Reach.ENTRY)
            aborting = [file for file in copies if file.binary and kind.will_abort(file.binary)]
            first, second = map(self._run_for, (aborting if len(aborting) > 1 else copies)[:2])
            reach = Reach.CONDITIONAL if len(aborting) > 1 else Reach.UNREACHED
            self.found.runtimes += duplicate_runtimes(self._after(first, second), reach)

    def try_static_tls(self) -> None:
        sizes = {file: _static_tls(file.binary) for file in self._importers if file.binary}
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

    def _overlap(self, first: NativeFile, second: NativeFile) -> Overlap | None:
        assert first.binary and second.binary
        if not in_different_packages(first, second, self._environment) or self._are_linked(
            first, second
        ):
            return None
        ours, theirs = first.binary.exports, second.binary.exports
        rows, their_rows = theirs.join(ours.keys)
        significant = (ours.sizes[rows] != theirs.sizes[their_rows]) | ours.has(Trait.UNIQUE)[rows]
        if significant.sum() < MANY_SYMBOLS:
            return None
        overlap = compare(first, second, (rows, their_rows))
        return overlap if is_harmful(overlap) else None

    def _are_linked(self, first: NativeFile, second: NativeFile) -> bool:
        return any(
            image.file is other
            for file, other in ((first, second), (second, first))
            for run, root in self._importers.get(file, [])[:1]
            for image in run.process.closure(root)
        )

    def _try_both_orders(self, first: NativeFile, second: NativeFile) -> bool:
        if second not in self._importers or first not in (*self._preloads, *self._importers):
            return False
        other = self._run_for(second)
        one = other if first in self._preloads else self._run_for(first)
        pair = frozenset((first, second))
        harm = {
            run: [
                found
                for found in interpositions(run, Reach.CONDITIONAL, pair)
                if {found.winner, found.loser} == pair and is_harmful(found)
            ]
            for run in (self._after(one, other), self._after(other, one))
        }
        working = next((run for run in harm if not harm[run] and not run.result.error), None)
        found = [replace(each, working_run=working) for some in harm.values() for each in some]
        self.found.interpositions += found
        return bool(found)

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

    def _run_for(self, file: NativeFile) -> Run:
        """The import to report for `file`: its own package's, if that loads it."""
        package = self._environment.short(file.path).partition("/")[0]
        runs = [run for run, _ in self._importers[file]]
        return next((run for run in runs if run.steps[-1].name == package), runs[0])

    def _runs_by_package(self, file: NativeFile) -> list[Run]:
        """One import that loads `file` for each package that pulls it in."""
        runs: dict[object, Run] = {}
        for run, image in self._importers.get(file, ()):
            puller = (image.parent or image).file
            runs.setdefault(self._environment.owner(puller) or puller, run)
        return list(runs.values())[:_MAX_CANDIDATES]


def _simplest_first(run: Run) -> tuple[int, int, int]:
    module = run.steps[-1].name
    return module.count("."), module.count("._") + module.startswith("_"), len(run.process.links)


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
