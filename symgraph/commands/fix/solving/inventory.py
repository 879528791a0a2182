"""The packages that an installer sees in an environment, and what they require of each other."""

import os
from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property

from symgraph.environment.environment import Environment
from symgraph.environment.filesystem import is_under
from symgraph.environment.records import canonical
from symgraph.environment.requirements import Pin, Requirements
from symgraph.model.package import Package

Identity = tuple[str, bool]


def identity(package: Package) -> Identity:
    """A key that is the same for all releases of a package."""
    return canonical(package.name), package.manager == "conda"


class Inventory:
    def __init__(self, environment: Environment) -> None:
        self.requirements = Requirements(environment)
        self._environment = environment
        self._ownership = environment.ownership

    @cached_property
    def packages(self) -> list[Package]:
        return [package for package in self._ownership.installed if not self._is_bundled(package)]

    def installed(self, package: Package) -> Package | None:
        """The installed release of the same package."""
        return self._by_identity.get(identity(package))

    def importable(self, name: str) -> Package | None:
        """The package that meets a wheel's requirement of this name."""
        if (last := self._ownership.named(name)) is None or self._is_seen(last):
            return last
        for package, record in self._ownership.installed.items():
            names = map(canonical, (package.name, *record.aliases))
            if canonical(name) in names and self._is_seen(package):
                return package
        return None

    def provider(self, pin: Pin) -> Package | None:
        """conda looks for its own package first, and pip for whichever came last."""
        if pin.requirer.manager == "conda":
            return self._by_identity.get((canonical(pin.name), True))
        return self.importable(pin.name)

    def holds(self, pin: Pin) -> bool:
        provider = self.provider(pin)
        return self.requirements.is_met(pin, provider) if provider else pin.is_constraint

    def pins_of(self, package: Package | None) -> list[Pin]:
        """The package's requirements, with those of the extras that other packages ask for."""
        if package is None:
            return []
        extras = ["", *sorted(self.extras.get(package, ()))]
        return [pin for extra in extras for pin in self.requirements.of(package, extra)]

    def pins_on(self, package: Package) -> list[Pin]:
        """Other packages' pins on this one. conda packages use only conda's names, not aliases."""
        record = self._ownership.installed.get(package)
        aliases = {*map(canonical, record.aliases if record else ())} - {canonical(package.name)}
        pins = [*self._by_name[canonical(package.name)]]
        pins += (
            p for name in aliases for p in self._by_name[name] if p.requirer.manager != "conda"
        )
        return [pin for pin in pins if pin.requirer != package]

    @cached_property
    def broken(self) -> list[Pin]:
        """The requirements that are not met. Virtual packages such as `__glibc` are skipped."""
        pins = (pin for package in self.packages for pin in self.pins_of(package))
        return [pin for pin in pins if not pin.name.startswith("__") and not self.holds(pin)]

    @cached_property
    def extras(self) -> dict[Package, set[str]]:
        """The extras that some package requires, as torch requires `cuda-toolkit[cublas]`."""
        wanted: dict[Package, set[str]] = defaultdict(set)
        pins = [pin for package in self.packages for pin in self.requirements.of(package)]
        while pins:
            pin = pins.pop()
            if pin.extras and (provider := self.provider(pin)):
                for extra in pin.extras - wanted[provider]:
                    wanted[provider].add(extra)
                    pins += self.requirements.of(provider, extra)
        return dict(wanted)

    def complete_extras(self) -> Iterator[tuple[str, list[Pin]]]:
        """Each NAME[EXTRA] whose packages are all there. No file says if the user asked for it."""
        for package in self.packages:
            for extra, pins in self.requirements.by_extra(package).items():
                if extra and all(map(self.holds, pins)):
                    yield f"{package.name}[{extra}]", pins

    def _is_bundled(self, package: Package) -> bool:
        """Whether it is another package's private copy, as those in setuptools' `_vendor` are."""
        folder = os.path.dirname(self.requirements.record_path(package) or "")
        return folder not in self.sites and any(is_under(folder, site) for site in self.sites)

    def _is_seen(self, package: Package) -> bool:
        """A venv does not see the packages of the conda prefix that its Python comes from."""
        record = self._ownership.installed[package]
        is_own = is_under(record.record or "", self._environment.prefix or "")
        if package.manager != "conda" or is_own:
            return not self._is_bundled(package)
        return any(is_under(path, site) for site in self.sites for path in record.files)

    @cached_property
    def sites(self) -> list[str]:
        python, filesystem = self._environment.python, self._environment.filesystem
        return [*filter(None, map(filesystem.real, python.site_folders))] if python else []

    @cached_property
    def _by_identity(self) -> dict[Identity, Package]:
        return {identity(package): package for package in self.packages}

    @cached_property
    def _by_name(self) -> dict[str, list[Pin]]:
        pins: dict[str, list[Pin]] = defaultdict(list)
        for package in self.packages:
            for pin in self.pins_of(package):
                pins[canonical(pin.name)].append(pin)
        return pins
