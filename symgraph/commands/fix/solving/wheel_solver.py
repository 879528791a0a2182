"""Solves for wheels with resolvelib, which is pip's solver. What is installed stays if it can."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import resolvelib

from symgraph.environment.records import canonical
from symgraph.environment.requirements import Pin
from symgraph.indexes.release import FetchError, Release, is_allowed
from symgraph.model.package import Package

if TYPE_CHECKING:
    from symgraph.commands.fix.solving.solver import Solver

_SPARE_ROUNDS = 200

_Key = tuple[str, frozenset[str]]


class _ChosenWheel(NamedTuple):
    """As in pip, a package with extras is one more package, which requires the plain one."""

    package: Package
    release: Release | None
    """None for the installed one."""
    extras: frozenset[str]


def solve_wheels(solver: "Solver", package: Package, release: Release) -> list[Release] | None:
    """The releases to install, to have this one in place of `package`."""
    others = [p for p in solver.inventory.packages if p.manager != "conda" and p != package]
    roots = [Pin(package, package.name, f"=={release.package.version}")]
    roots += [Pin(other, other.name, "") for other in others]
    roots += [pin for pin in solver.sources.user_pins(package) if pin.extras and solver.counts(pin)]
    try:
        resolver = resolvelib.Resolver(
            _ResolverProvider(solver, package), resolvelib.BaseReporter()
        )
        result = resolver.resolve(roots, 2 * len(roots) + _SPARE_ROUNDS)
    except resolvelib.ResolutionError:
        return None
    return [each.release for each in result.mapping.values() if each.release and not each.extras]


class _ResolverProvider(resolvelib.AbstractProvider[Pin, _ChosenWheel, _Key]):
    def __init__(self, solver: "Solver", package: Package) -> None:
        self._solver = solver
        self._package = package

    def identify(self, requirement_or_candidate: Pin | _ChosenWheel) -> _Key:
        named = requirement_or_candidate
        return canonical(named.name if isinstance(named, Pin) else named.package.name), named.extras

    def get_preference(self, identifier: _Key, *_: object, **__: object) -> Any:
        name, extras = identifier
        return name != canonical(self._package.name), name, sorted(extras)

    def find_matches(
        self,
        identifier: _Key,
        requirements: Mapping[_Key, Iterator[Pin]],
        incompatibilities: Mapping[_Key, Iterator[_ChosenWheel]],
    ) -> Any:
        pins, refused = list(requirements[identifier]), set(incompatibilities[identifier])
        if identifier[1]:
            pins += requirements.get((identifier[0], frozenset()), ())
        return partial(self._choices, pins, refused)  # a function, so it runs only when needed

    def is_satisfied_by(self, requirement: Pin, candidate: _ChosenWheel) -> bool:
        return requirement.allows(candidate.package.version)

    def get_dependencies(self, candidate: _ChosenWheel) -> Iterable[Pin]:
        solver, (package, release, extras) = self._solver, candidate
        pins = [Pin(package, package.name, f"=={package.version}")] if extras else []
        for extra in sorted(extras) or [""]:
            if release:
                pins += solver.sources.wheels(self._package).pins(release, extra)
            elif package.manager != "conda":
                is_new = extra and extra not in solver.extras_of(package)
                own = solver.inventory.requirements.of(package, extra)
                pins += (pin for pin in own if is_new or solver.counts(pin))
        return pins

    def _choices(self, pins: list[Pin], refused: set[_ChosenWheel]) -> Iterator[_ChosenWheel]:
        solver, name, extras = self._solver, pins[0].name, pins[0].extras
        installed = solver.inventory.importable(name)
        if installed and all(pin.allows(installed.version) for pin in pins):
            # conda may know it by another name.
            kept = replace(installed, name=name) if installed.manager == "conda" else installed
            if (choice := _ChosenWheel(kept, None, extras)) not in refused:
                yield choice
        if installed and installed.manager == "conda":
            return  # pip must not replace it
        package = installed or Package(name, "", self._package.manager)
        pins = [*pins, *solver.fixed_pins_on(package)]
        try:
            releases = solver.sources.releases(package)
        except FetchError as error:  # there may be a solution that leaves this one alone
            solver.sources.notes.add(error)
            return
        for release in releases:
            choice = _ChosenWheel(release.package, release, extras)
            is_new = choice not in refused and release.package.version != package.version
            if is_new and is_allowed(release, pins):
                yield choice
