"""Which pins a change must keep, and what else must change with it.

py-rattler solves for conda, and resolvelib, which is pip's solver, for wheels. Both are told to
keep what is installed where they can. A pin that is already broken, and has nothing to do with the
finding, is left out: the user may have their reasons, and mending it is not the smallest change.
"""

import asyncio
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import timedelta
from functools import cached_property, partial
from typing import Any
from urllib.parse import quote

import resolvelib
from packaging.version import Version

from symgraph.environment.archives.platforms import Platform, System
from symgraph.environment.records import canonical
from symgraph.environment.requirements import Pin
from symgraph.model.package import Package
from symgraph.model.text import dotted
from symgraph.repair.indexes.release import Release
from symgraph.repair.sources import Sources
from symgraph.repair.state import Change, State, identity

_SOLVER_SECONDS = 60
_SPARE_ROUNDS = 200


class Solver:
    def __init__(self, state: State, sources: Sources, concerned: Iterable[Package]) -> None:
        """`concerned` are the packages of the finding."""
        self.state = state
        self.sources = sources
        self._ownership = state.environment.ownership
        self._concerned = {canonical(package.name) for package in concerned}

    def pins_on(self, package: Package) -> list[Pin]:
        """Those that another release of it must keep."""
        on_it = filter(self.counts, self.state.requirements.on(package))
        return [*self.fixed_pins_on(package), *on_it]

    def fixed_pins_on(self, package: Package) -> list[Pin]:
        """Those that no change to other packages can lift."""
        pins = [p for p in self.sources.user_pins(package) if _is_on(p, package)]
        if identity(package) == ("python", True):
            pins.append(Pin(package, "python", f"{_series(package)}.*"))
        return pins

    def counts(self, pin: Pin) -> bool:
        """For a pin of an installed package."""
        if self.state.is_bundled(pin.requirer):
            return False
        if canonical(pin.name) in self._concerned and pin.requirer.manager == "conda":
            return True
        is_concerned = {canonical(pin.name), canonical(pin.requirer.name)} <= self._concerned
        return is_concerned or self._holds(pin, {})

    def suits(self, package: Package, release: Release) -> bool:
        """Whether a release of `package` is for this Python and this machine, as all wheels are."""
        if package.manager != "conda":
            return True
        python = self.installed(Package("python", "", "conda"))
        for pin in self.sources.channels(package).pins(release):
            if pin.name.startswith("__") and not self._holds(pin, {}):
                return False
            if python and pin.name == "python":
                latest = f"{_series(python)}.99"
                if not pin.allows(python.version) and not pin.allows(latest):
                    return False
        return True

    def broken_by(self, changes: Sequence[Change]) -> Pin | None:
        """A pin that counts, and that these changes would leave broken."""
        new = {identity(change.package): change.new for change in changes if change.new}
        for old, release in (change for change in changes if change.new):
            assert release
            package = old or release.package
            for pin in self.pins_on(package):
                is_fixed = pin.requirer == package or identity(pin.requirer) not in new
                if is_fixed and not pin.allows(release.package.version, release.build):
                    return pin
            excused = {p.name for p in self.state.requirements.of(old) if not self.counts(p)}
            for pin in self.sources.index(package).pins(release):
                if pin.name not in excused and not self._holds(pin, new):
                    return pin
        return None

    def solve(self, package: Package, release: Release) -> list[Change] | None:
        """The changes that it takes to have this version in place of `package`."""
        if package.manager == "conda":
            exact = f"{package.name} =={release.package.version}"
            return self._as_changes(self._solve_conda(package, [exact]), package)
        return self._as_changes(self._solve_pip(package, release), package)

    def add_from_conda(self, names: Sequence[str]) -> list[Change] | None:
        """The changes that it takes to add these packages, in any version."""
        first = Package(names[0], "", "conda")
        return self._as_changes(self._solve_conda(first, names), first)

    def _as_changes(self, chosen: list[Release] | None, package: Package) -> list[Change] | None:
        if chosen is None:
            return None
        changes = [Change(self.installed(each.package), each) for each in chosen]
        changes.sort(key=lambda change: identity(change.package) != identity(package))
        return None if any(self.state.edit.touches(c.package) for c in changes) else changes

    def installed(self, package: Package) -> Package | None:
        """The installed release of the same package."""
        return self._by_identity.get(identity(package))

    def provider(self, pin: Pin) -> Package | None:
        """conda looks for its own package first, and pip for whichever came last."""
        own = self._by_identity.get((canonical(pin.name), True))
        return own if pin.requirer.manager == "conda" else self.state.importable(pin.name)

    def _holds(self, pin: Pin, new: Mapping[tuple[str, bool], Release]) -> bool:
        if pin.name.startswith("__"):
            found = self._virtual.get(pin.name)
            return pin.allows(*found) if found else pin.is_constraint
        provider = self.provider(pin)
        key = identity(provider or Package(pin.name, "", pin.requirer.manager))
        if release := new.get(key):
            return pin.allows(release.package.version, release.build)
        return self.state.requirements.is_met(pin, provider) if provider else pin.is_constraint

    @cached_property
    def _by_identity(self) -> dict[tuple[str, bool], Package]:
        return {identity(package): package for package in self.state.packages}

    @cached_property
    def _virtual(self) -> dict[str, tuple[str, str]]:
        return _virtual_packages(self.sources.platform)

    def _solve_conda(self, package: Package, specs: Sequence[str]) -> list[Release] | None:
        import rattler
        from rattler import exceptions

        index, prefix = self.sources.channels(package), self.sources.prefix_of(package)
        text = rattler.BuildString.new_unchecked
        locked, builds = [], {}
        for other, record in self._ownership.installed.items():
            if other.manager == "conda" and self.sources.prefix_of(other) == prefix:
                try:
                    index.version_key(other.version)
                except ValueError:  # PackageRecord would panic
                    continue
                builds[other.name] = (other.version, record.build or "")
                locked += [self._as_record(other, record.build or "")] if other != package else []
        python = self.installed(Package("python", "", "conda"))
        limits = [*self.sources.user_pins(package), *(self.fixed_pins_on(python) if python else ())]
        wanted = [*specs, *(builds.keys() - {package.name})]
        virtual = [
            rattler.GenericVirtualPackage(rattler.PackageName(n), rattler.Version(v), text(build))
            for n, (v, build) in self._virtual.items()
        ]
        try:
            solving = rattler.solve_with_sparse_repodata(
                [rattler.MatchSpec(spec) for spec in sorted(wanted)],
                index.repodata,
                locked_packages=locked,
                virtual_packages=virtual,
                constraints=[rattler.MatchSpec(str(pin)) for pin in limits],
                channel_priority=rattler.ChannelPriority.Disabled,
                timeout=timedelta(seconds=_SOLVER_SECONDS),
            )
            records = asyncio.run(solving)
        except (exceptions.SolverError, exceptions.InvalidMatchSpecError):
            return None
        return [
            index.release_of(record)
            for record in records
            if builds.get(record.name.normalized) != (str(record.version), str(record.build))
        ]

    def _as_record(self, package: Package, build: str) -> Any:
        import rattler

        pins = [*filter(self.counts, self.state.requirements.of(package))]
        record = rattler.PackageRecord(
            rattler.PackageName.unchecked(package.name),
            package.version,
            rattler.BuildString.new_unchecked(build),
            build_number=0,
            subdir="noarch",
            depends=[str(pin) for pin in pins if not pin.is_constraint],
            constrains=[str(pin) for pin in pins if pin.is_constraint],
        )
        name = f"{quote(package.name, '')}-0-0.conda"
        return rattler.RepoDataRecord(
            record, name, f"file:///installed/{name}", "file:///installed"
        )

    def _solve_pip(self, package: Package, release: Release) -> list[Release] | None:
        others = [p for p in self.state.packages if p.manager != "conda" and p != package]
        roots = [Pin(package, package.name, f"=={release.package.version}")]
        roots += [Pin(other, other.name, "") for other in others]
        provider = _WheelProvider(self, package)
        try:
            resolver = resolvelib.Resolver(provider, resolvelib.BaseReporter())
            result = resolver.resolve(roots, 2 * len(roots) + _SPARE_ROUNDS)
        except resolvelib.ResolutionError:
            return None
        return [chosen for chosen in result.mapping.values() if isinstance(chosen, Release)]


Choice = Package | Release


class _WheelProvider(resolvelib.AbstractProvider[Pin, Choice, str]):
    """Tells resolvelib what there is to choose from."""

    def __init__(self, solver: Solver, package: Package) -> None:
        self._solver = solver
        self._package = package

    def identify(self, requirement_or_candidate: Pin | Choice) -> str:
        named = requirement_or_candidate
        return canonical(named.package.name if isinstance(named, Release) else named.name)

    def get_preference(self, identifier: str, *_: object, **__: object) -> Any:
        return identifier != canonical(self._package.name), identifier

    def find_matches(
        self,
        identifier: str,
        requirements: Mapping[str, Iterator[Pin]],
        incompatibilities: Mapping[str, Iterator[Choice]],
    ) -> Any:
        pins, refused = list(requirements[identifier]), set(incompatibilities[identifier])
        return partial(self._choices, pins, refused)  # a function, so it is asked only at need

    def is_satisfied_by(self, requirement: Pin, candidate: Choice) -> bool:
        package = candidate.package if isinstance(candidate, Release) else candidate
        return requirement.allows(package.version)

    def get_dependencies(self, candidate: Choice) -> Iterable[Pin]:
        solver = self._solver
        if isinstance(candidate, Release):
            return solver.sources.wheels(self._package).pins(candidate)
        pins = solver.state.requirements.of(candidate) if candidate.manager != "conda" else ()
        return [*filter(solver.counts, pins)]

    def _choices(self, pins: list[Pin], refused: set[Choice]) -> Iterator[Choice]:
        solver = self._solver
        installed = solver.state.importable(pins[0].name)
        if (
            installed
            and installed not in refused
            and all(p.allows(installed.version) for p in pins)
        ):
            yield installed
        if installed and installed.manager == "conda":
            return  # pip must not replace it
        package = installed or Package(pins[0].name, "", self._package.manager)
        pins = [*pins, *solver.fixed_pins_on(package)]
        for release in solver.sources.releases(package):
            is_new = release not in refused and release.package.version != package.version
            if is_new and is_allowed(release, pins):
                yield release


def is_allowed(release: Release, pins: Sequence[Pin]) -> bool:
    """As with pip, a pre-release is allowed only if a pin names it."""
    version = release.package.version
    is_early = release.package.manager != "conda" and Version(version).is_prerelease
    if is_early and not any(version in pin.specifier for pin in pins):
        return False
    return all(pin.allows(version, release.build) for pin in pins)


def _series(python: Package) -> str:
    return ".".join(python.version.split(".")[:2])


def _is_on(pin: Pin, package: Package) -> bool:
    return canonical(pin.name) == canonical(package.name)


def _virtual_packages(platform: Platform) -> dict[str, tuple[str, str]]:
    """The version and build of what conda sees of the host."""
    import rattler

    of_machine = ("__cuda", "__archspec", "__linux")
    detected = (each.into_generic() for each in rattler.VirtualPackage.detect())
    found = {
        name: (str(each.version), str(each.build_string))
        for each in detected
        if (name := each.name.normalized) in of_machine
    }
    own = {System.GLIBC: "__glibc", System.MACOS: "__osx", System.WINDOWS: "__win"}
    if platform.system in own:
        found[own[platform.system]] = (dotted(platform.version or (99,)), "0")
    if platform.system is not System.WINDOWS:
        found["__unix"] = ("0", "0")
    return found
