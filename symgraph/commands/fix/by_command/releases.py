"""The releases that are worth a real try, when no simulation can tell which one works.

Two packages that were published at the same time were mostly built and tested together. So each
suspect is moved to the date of a package that it works with.
"""

from collections.abc import Iterator, Sequence
from itertools import islice

from symgraph.commands.fix.by_command.failure import Failure
from symgraph.commands.fix.search.candidates import nearest_first, other_releases
from symgraph.commands.fix.search.harm import losses, newly_broken
from symgraph.commands.fix.search.proposals import frameworks
from symgraph.commands.fix.search.search import Tools, may_change
from symgraph.commands.fix.search.state import Change, Edit, EnvironmentState
from symgraph.commands.fix.solving.solver import Solver
from symgraph.environment.names import is_library_name
from symgraph.indexes.release import FetchError, Release, is_allowed
from symgraph.model.finding import Severity
from symgraph.model.package import Package

_MOST_SUSPECTS, _MOST_PARTNERS = 3, 3
_MOST_CHANGES = 10
_MOST_SIMULATED = 16


def states_to_try(
    failure: Failure, start: EnvironmentState, tools: Tools
) -> Iterator[EnvironmentState]:
    """Each is the start with another release. One that a scan shows to do harm is left out."""
    suspects = _suspects(failure, start)
    partners = {each: _partners(each, suspects, start) for each in suspects}
    packages = list(dict.fromkeys([*suspects, *(p for some in partners.values() for p in some)]))
    solver = Solver(start, tools.sources, packages)
    large = frameworks(packages, start.environment)
    pairs = [pair for one, some in partners.items() for p in some for pair in ((one, p), (p, one))]
    ranked = []
    for package in (each for each in packages if may_change(each, tools.commands)):
        try:
            anchors = [other for one, other in pairs if one == package]
            ranked += [(rank, package, r) for rank, r in _releases(package, anchors, solver)]
        except FetchError as error:
            tools.sources.notes.add(error)
    # A poor guess for the likeliest package is worth as much as a good one for the next.
    ranked.sort(key=lambda each: (each[1] in large, each[0] + 2 * packages.index(each[1])))
    for package, release in islice(dict.fromkeys(each[1:] for each in ranked), _MOST_SIMULATED):
        try:
            if state := _simulated(package, release, solver, tools):
                yield state
        except FetchError as error:
            tools.sources.notes.add(error)


def _suspects(failure: Failure, start: EnvironmentState) -> list[Package]:
    environment = start.environment
    owners = (environment.ownership.owner(environment.root_for(p)) for p in failure.suspect_paths())
    known = (each for each in dict.fromkeys(owners) if each in start.packages)
    return [each for each in known if each and each.name != "python"][:_MOST_SUSPECTS]


def _partners(
    package: Package, suspects: Sequence[Package], start: EnvironmentState
) -> list[Package]:
    """The packages with native code that it requires, other suspects first. Or else those."""
    inventory, installed = start.inventory, start.environment.ownership.installed
    required = filter(None, map(inventory.provider, inventory.pins_of(package)))
    native = [
        each
        for each in dict.fromkeys(required)
        if each.name != "python" and any(map(is_library_name, installed[each].files))
    ]
    native.sort(key=lambda each: each not in suspects)
    return (native or [each for each in suspects if each != package])[:_MOST_PARTNERS]


def _releases(
    package: Package, anchors: Sequence[Package], solver: Solver
) -> Iterator[tuple[int, Release]]:
    """Each with a rank, the lowest best. Moving forward goes before moving back."""
    sources, pins = solver.sources, solver.fixed_pins_on(package)
    allowed = [release for release in other_releases(package, solver) if is_allowed(release, pins)]
    builds, newer, older = nearest_first(package, allowed, sources)
    own = sources.same_release(package)
    oldest_first = [*reversed(older), *filter(None, [own]), *newer]
    for anchor in filter(None, map(sources.same_release, anchors)):
        if anchor.date is None:
            continue
        dated = [(each.date <= anchor.date, each) for each in oldest_first if each.date]
        current = [release for is_out, release in dated if is_out][-1:]
        later = [release for is_out, release in dated if not is_out and release in newer][:1]
        yield from ((0 if each in newer else 2, each) for each in current if each != own)
        yield from ((1, each) for each in later)
    yield from ((3, each) for each in (*builds, *older[:1]))
    yield from ((4, each) for each in newer[-1:])
    yield from ((5, each) for each in filter(None, [own]))  # its files may be damaged or mixed


def _simulated(
    package: Package, release: Release, solver: Solver, tools: Tools
) -> EnvironmentState | None:
    start, changes = solver.state, [Change(package, release)]
    tools.sources.catalog.listener.show(f"Trying {release.package}")
    if solver.broken_by(changes):
        changes = solver.solve(package, release) or []
    is_possible = all(may_change(each.package, tools.commands) for each in changes)
    if not (is_possible and 0 < len(changes) <= _MOST_CHANGES) or solver.broken_by(changes):
        return None
    edit = Edit(tuple(changes))
    state = tools.prover.simulate(start, edit)
    brings_error = any(each.severity is Severity.ERROR for each in state.worse_than(start))
    if brings_error or newly_broken(start, state) or any(losses(start, state)):
        tools.prover.discard(edit)
        return None
    return state
