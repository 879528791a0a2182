"""Finds the pairs of imports that split a copy of some code.

The tables show which files define the same symbols. Such a pair counts only if one of them is
exposed: it is global, it comes before the other in a load, or they share unique variables. Then the
files that could be harmed are opened after the import that exposes it. Only if that splits
something are the two imports simulated in full.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, cached_property, lru_cache
from itertools import combinations, islice, permutations

import numpy as np

from symgraph.binary.record import Kind
from symgraph.binary.symbols import Trait
from symgraph.environment.files import NativeFile
from symgraph.model.groups import grouped
from symgraph.simulate.conflicts.importers import Importers
from symgraph.simulate.conflicts.in_process import ProcessConflicts
from symgraph.simulate.conflicts.interposition import Interposition, Overlap, Reason
from symgraph.simulate.conflicts.orders import Orders, Steps, is_private
from symgraph.simulate.conflicts.rebinding import Moved
from symgraph.simulate.conflicts.runtimes import are_interchangeable
from symgraph.simulate.conflicts.shared_code import SharedCode, shared_by, shared_code
from symgraph.simulate.conflicts.splits import MANY_SYMBOLS
from symgraph.simulate.conflicts.string_abi import scanner_abi
from symgraph.simulate.conflicts.units import Role, is_std, unit_of
from symgraph.simulate.steps import Step
from symgraph.simulate.world import Run, World

_ENOUGH = 5
"""A finding names so many packages. More of them would add nothing."""
_MOST_DEFINERS = 12
"""A name that more files have says nothing about two of them."""

Pair = tuple[NativeFile, NativeFile]


@dataclass
class SymbolConflicts:
    interpositions: list[Interposition] = field(default_factory=list)
    overlaps: list[Overlap] = field(default_factory=list)
    suspects: Counter[Steps] = field(default_factory=Counter)
    """Imports that share code with no sign of harm, and how many symbols."""


class SymbolSearch:
    def __init__(self, world: World, importers: Importers, orders: Orders) -> None:
        self.found = SymbolConflicts()
        self._world = world
        self._environment = world.environment
        self._importers = importers
        self._orders = orders
        self._opened = cache(self._open_after)
        self._places = cache(self._places_of)
        self._copies: dict[NativeFile, list[NativeFile]] = {}
        self._families: dict[NativeFile, set[NativeFile]] = {}

    def search(self, scanned: Sequence[NativeFile]) -> None:
        importers = self._importers
        # Two programs never share a process, and a program's own copy is meant to win.
        libraries = (f for f in scanned if f.binary and f.binary.kind is not Kind.PROGRAM)
        groups = list(
            shared_code([*dict.fromkeys([*importers.preloads, *importers.of, *libraries])])
        )
        for (winner, loser), (reason, first) in self._exposed(groups).items():
            self._try_pair(winner, loser, reason, first)
        self._try_scanners()
        self._try_flags_left_on(groups)
        self.found.overlaps += self._overlaps(groups)

    def try_replaced(self, pair: Pair, users: list[NativeFile]) -> None:
        """`users` ask for the second file by a name that the first has too."""
        if pair[0] in self._importers.of:
            first = self._best_known(pair[0])[0]
            if found := list(islice(self._splits(pair, first, [[f] for f in users]), _ENOUGH)):
                self._keep(found)

    def _try_imports(self, pair: Pair, first: Run, second: Run) -> Interposition | None:
        """The split between the two files, if it takes these imports in this order."""
        if first.steps[-1:] == second.steps[-1:]:
            return None
        run = self._orders.run((*first.steps[-1:], second.steps[-1]))
        found = self._orders.conflicts(run).between(*pair)
        found = self._orders.judged(found) if found and found.split else None
        return found and replace(found, other_orders=(run,))

    def _exposed(self, groups: list[SharedCode]) -> dict[Pair, tuple[Reason, Run]]:
        """Each winner and loser, with the import that lets the winner come first."""
        importers, exposed = self._importers, {}
        loaded = [
            (group, [f for f in group.files if f in importers.of or f in importers.preloads])
            for group in groups
        ]
        for group, files in loaded:
            if group.is_unique and len(files) <= _MOST_DEFINERS:
                self._suspect_all(files, group.names)
        pairs = {p: None for g, files in loaded if not g.is_unique for p in permutations(files, 2)}
        for winner, loser in pairs:
            if loser not in importers.of:
                continue
            if winner in importers.preloads:
                exposed[winner, loser] = Reason.GLOBAL, self._world.start
            elif runs := importers.global_in.get(winner):
                exposed[winner, loser] = Reason.GLOBAL, importers.own_first(winner, runs)
            elif run := self._run_with_both(winner, loser):
                exposed[winner, loser] = Reason.FIRST_LOADER, run
            elif not _unique_keys(winner).isdisjoint(_unique_keys(loser)):
                exposed[winner, loser] = Reason.UNIQUE, importers.run_for(winner)
        return exposed

    def _suspect_all(self, files: list[NativeFile], weight: int) -> None:
        by_package = grouped((f for f in files if f in self._importers.of), self._package_of)
        runs = [self._importers.run_for(same[0]) for same in by_package]
        for first, second in combinations(dict.fromkeys(run.steps[-1] for run in runs), 2):
            self.found.suspects[first, second] += weight

    def _run_with_both(self, winner: NativeFile, loser: NativeFile) -> Run | None:
        """An import that loads `loser` in the same call as `winner`, and after it."""
        theirs, ours = self._places(winner), self._places(loser)
        if theirs.keys().isdisjoint(ours):
            return None
        arrivals = (
            a for a in self._importers.of[loser] if a.place > theirs.get(id(a.load), a.place)
        )
        runs = [arrival.run for arrival in arrivals]
        return self._importers.own_first(winner, runs) if runs else None

    def _places_of(self, file: NativeFile) -> dict[int, int]:
        return {id(each.load): each.place for each in self._importers.of.get(file, ())}

    def _try_pair(self, winner: NativeFile, loser: NativeFile, reason: Reason, first: Run) -> None:
        family = self._families.get(winner, {winner})
        is_covered = loser in family and len(family) > _ENOUGH  # a finding names both already
        if is_covered or are_interchangeable(winner, loser):
            return
        is_one_package = self._package_of(winner) == self._package_of(loser)
        if is_one_package and not (reason is Reason.FIRST_LOADER and self._other_copies(loser)):
            return
        shared = [m for m in shared_by(winner, loser) if m.differs or m.role is Role.VARIABLE]
        if reason is Reason.UNIQUE:
            shared = [each for each in shared if each.is_unique]
        if not shared:
            return
        first = self._best_known(winner)[0] if reason is Reason.UNIQUE else first
        victims = [self._other_copies(loser)] if is_one_package else self._victims(loser, shared)
        found = list(islice(self._splits((winner, loser), first, victims), _ENOUGH))
        if found and reason is Reason.UNIQUE:
            found, second = found[:1], self._orders.run(found[0].run.steps[-1:])
            others = self._best_known(winner)[1:_ENOUGH]
            found += filter(None, (self._try_imports((winner, loser), r, second) for r in others))
        if found:
            self._keep(found)
            family.add(loser)
            self._families[winner] = family
            self._families.setdefault(loser, family)

    def _keep(self, found: list[Interposition]) -> None:
        others = tuple(run for each in found for run in each.other_orders)
        others = tuple(run for run in dict.fromkeys(others) if run is not found[0].run)
        self.found.interpositions.append(replace(found[0], other_orders=others))

    def _other_copies(self, library: NativeFile) -> list[NativeFile]:
        """Its users in other packages, that have its variables too."""
        if library not in self._copies:
            users = self._users_of(library)
            self._copies[library] = [
                user
                for user in users
                if self._package_of(user) != self._package_of(library)
                if any(
                    m.role is Role.VARIABLE and not m.is_unique for m in shared_by(user, library)
                )
            ]
        return self._copies[library]

    def _victims(self, loser: NativeFile, shared: list[Moved]) -> list[list[NativeFile]]:
        """`loser`, and the files that take something of those units from it.

        Files that take the very same symbols fare alike, so they are one group.
        """
        assert loser.binary
        exports, users = loser.binary.exports, self._users_of(loser)
        units = {each.unit for each in shared}
        names = exports.names() if users else []
        keys = exports.keys[[row for row, name in enumerate(names) if unit_of(name) in units]]
        taken = {
            user: np.intersect1d(user.binary.imports.keys, keys).tobytes()
            for user in users
            if user.binary
        }
        return [[loser], *grouped(filter(taken.get, users), taken.get)]

    def _splits(
        self, pair: Pair, first: Run, victims: list[list[NativeFile]]
    ) -> Iterator[Interposition]:
        harmed = [
            file for alike in victims if self._may_split(pair, first, alike[0]) for file in alike
        ]
        runs = dict.fromkeys(run for file in harmed for run in self._best_known(file))
        by_package = grouped(sorted(runs, key=self._obscurity), _top_module)
        for same in by_package[: 3 * _ENOUGH]:
            if found := self._try_imports(pair, first, same[0]):
                yield found

    def _may_split(self, pair: Pair, first: Run, victim: NativeFile) -> bool:
        """A quick try, which opens only the victim and follows no Python."""
        arrival = self._importers.of[victim][0]
        conflicts = self._opened(first, arrival.load.name)
        images = [image for image in conflicts.run.process.links if image.file is victim]
        if not images:
            return True  # it needs the rest of its import
        near = dict.fromkeys([*images, *conflicts.bindings.libraries_of(images[0])])
        for same in conflicts.pairs(near):
            if (same[0].winner.file, same[0].loser) == pair:
                found = conflicts.joined(same)
                if weight := sum(not is_std(unit_of(name) or "") for name in found.names):
                    steps = (*first.steps[-1:], self._importers.run_for(victim).steps[-1])
                    self.found.suspects[steps] += weight
                return found.split is not None
        return False

    def _open_after(self, first: Run, path: str) -> ProcessConflicts:
        return ProcessConflicts(first.then(Step(path)))

    def _best_known(self, file: NativeFile) -> list[Run]:
        """Imports that load `file`, one for each package, those that people write first."""
        step = self._orders.import_of(file)
        own = [self._orders.run((step,))] if step else []
        others = sorted((a.run for a in self._importers.of[file]), key=self._obscurity)
        return [self._public(same[0], file) for same in grouped([*own, *others], _top_module)]

    def _public(self, run: Run, file: NativeFile) -> Run:
        """`scipy.spatial` for `scipy.spatial._ckdtree`, if that loads `file` too."""
        name, runtime = run.steps[-1].name.partition("._")[0].lstrip("_"), self._world.runtime
        if name != run.steps[-1].name and runtime and runtime.find_module(name):
            shorter = self._orders.run((Step(name, is_module=True),))
            if any(image.file is file for image in shorter.process.links):
                return shorter
        return run

    def _obscurity(self, run: Run) -> tuple[bool, bool]:
        """Packages with compiled code of their own go first, and private modules last."""
        module = run.steps[-1].name
        return is_private(module), _top_module(run) not in self._compiled

    def _try_scanners(self) -> None:
        importers = self._importers
        abis = {f: abi for f in importers.of if f.binary and (abi := scanner_abi(f.binary))}
        for winner in (file for file in abis if file in importers.global_in):
            first = importers.own_first(winner, importers.global_in[winner])
            for loser in (file for file in abis if abis[file] != abis[winner]):
                if found := self._try_imports((winner, loser), first, self._best_known(loser)[0]):
                    self._keep([found])

    def _try_flags_left_on(self, groups: list[SharedCode]) -> None:
        """With RTLD_GLOBAL left on, the modules of a later package can take from each other."""
        leavers = grouped(self._importers.leaving_global_on, _flag_source)
        files = {f: None for g in groups if leavers and not g.is_unique for f in g.files}
        runs = dict.fromkeys(self._best_known(f)[0] for f in files if f in self._importers.of)
        for first, *_ in leavers:
            for package in grouped(sorted(runs, key=_depth), _top_module):
                tried = (self._splits_after_flag(first, second) for second in package)
                if found := next(filter(None, tried), None):
                    self._keep(found[:1])

    def _splits_after_flag(self, first: Run, second: Run) -> list[Interposition]:
        run = self._orders.run((first.steps[-1], second.steps[-1]))
        conflicts = self._orders.conflicts(run)
        new = [image for image in run.process.links if image not in run.history()[1].process.links]
        found = (conflicts.joined(pair) for pair in conflicts.pairs(new))
        judged = (self._orders.judged(e) for e in found if e.split and e.leaves_global_on)
        return list(filter(None, judged))

    def _overlaps(self, groups: list[SharedCode]) -> Iterator[Overlap]:
        """The files that have much of the same code, in builds that differ."""
        differing: Counter[Pair] = Counter()
        for group in groups:
            if group.differing and len(group.files) <= _MOST_DEFINERS:
                differing.update(dict.fromkeys(combinations(group.files, 2), group.differing))
        for (first, second), most in differing.items():
            if (
                most < MANY_SYMBOLS
                or self._package_of(first) == self._package_of(second)
                or are_interchangeable(first, second)
                or self._are_linked(first, second)
            ):
                continue
            if second in self._families.get(first, ()):
                continue
            shared = [each for each in shared_by(first, second) if not is_std(each.unit)]
            if (number := sum(each.differs for each in shared)) >= MANY_SYMBOLS:
                names = tuple(sorted({each.name for each in shared}))
                yield Overlap(winner=first, loser=second, names=names, differing=number)

    def _are_linked(self, first: NativeFile, second: NativeFile) -> bool:
        return any(
            image.file is other
            for file, other in ((first, second), (second, first))
            for arrival in self._importers.of.get(file, [])[:1]
            for image in arrival.run.process.closure(arrival.image)
        )

    def _users_of(self, library: NativeFile) -> list[NativeFile]:
        """The files that ask for its name, whichever copy they get alone."""
        return self._users_by_name.get(library.binary.soname, []) if library.binary else []

    def _package_of(self, file: NativeFile) -> object:
        return self._environment.owner(file) or file

    @cached_property
    def _users_by_name(self) -> dict[str | None, list[NativeFile]]:
        users: dict[str | None, list[NativeFile]] = defaultdict(list)
        for file in self._importers.of:
            for name in file.needed_names:
                users[name].append(file)
        return users

    @cached_property
    def _compiled(self) -> set[str]:
        short, is_standard = self._environment.short, self._environment.standard_module
        paths = (short(file.path) for file in self._importers.of if not is_standard(file))
        return {path.partition("/")[0].partition(".")[0] for path in paths}


def _top_module(run: Run) -> str:
    return run.steps[-1].name.partition(".")[0]


def _flag_source(run: Run) -> object:
    return run.session and run.session.global_flag_source()


def _depth(run: Run) -> tuple[bool, int]:
    return is_private(run.steps[-1].name), run.steps[-1].name.count(".")


@lru_cache(4096)
def _unique_keys(file: NativeFile) -> frozenset[int]:
    assert file.binary
    exports = file.binary.exports
    return frozenset(
        exports.keys[exports.has(Trait.UNIQUE) & ~exports.has(Trait.CONSTANT)].tolist()
    )
