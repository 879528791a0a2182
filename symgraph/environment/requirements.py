"""What the installed packages require of each other, by the rules of whoever declared it.

`packaging` reads Python's requirements, and py-rattler conda's. Both are slow to import, and
only a fault needs them, so they are imported where they are used.
"""

import os
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

import msgspec

from symgraph.environment.environment import Environment
from symgraph.environment.records import canonical
from symgraph.model.package import Package
from symgraph.model.text import dotted

_SYSTEMS = {"linux": "Linux", "darwin": "Darwin", "win32": "Windows"}
_MACHINES = {
    ("darwin", "aarch64"): "arm64",
    ("win32", "aarch64"): "ARM64",
    ("win32", "x86_64"): "AMD64",
    ("win32", "i686"): "x86",
}

Markers = Sequence[Mapping[str, str]]
"""Possible sets of marker values. A requirement applies only if it applies with every set."""


@dataclass(frozen=True)
class Pin:
    """One requirement of one package."""

    requirer: Package
    name: str
    specifier: str
    """In the notation of the requirer's manager. Empty if any release will do."""
    is_constraint: bool = False
    """True for conda's `constrains`, which limits the version only if the package is installed."""
    extras: frozenset[str] = frozenset()

    def __str__(self) -> str:
        gap = " " if self.requirer.manager == "conda" and self.specifier else ""
        return f"{self.name}{gap}{self.specifier}"

    def allows(self, version: str, build: str | None = None) -> bool:
        """Whether this release satisfies the pin. True if that cannot be decided."""
        if not self.specifier:
            return True
        if self.requirer.manager == "conda":
            return _conda_allows(self.specifier, version, build)
        from packaging.specifiers import SpecifierSet
        from packaging.version import Version

        try:
            return SpecifierSet(self.specifier).contains(Version(version), prereleases=True)
        except ValueError:  # conda allows more spellings of a version than pip does
            return True


class CondaRecord(msgspec.Struct):
    """The fields of a file in `conda-meta` that a scan does not keep."""

    constrains: list[str] | None = None
    channel: str | None = None
    url: str | None = None
    subdir: str | None = None


class Requirements:
    def __init__(self, environment: Environment) -> None:
        self._environment = environment
        self._ownership = environment.ownership
        self._pins: dict[Package, dict[str, list[Pin]]] = {}

    def of(self, package: Package | None, extra: str = "") -> list[Pin]:
        """What `package` requires with this Python, on this platform, or what `extra` adds."""
        return self.by_extra(package).get(extra, []) if package else []

    def by_extra(self, package: Package) -> dict[str, list[Pin]]:
        if package not in self._ownership.installed:
            return {}
        if package not in self._pins:
            self._pins[package] = self._read(package)
        return self._pins[package]

    def between(self, package: Package | None, provider: Package | None) -> list[Pin]:
        """What `package` requires of `provider`."""
        if provider is None:
            return []
        record = self._ownership.installed.get(provider)
        # conda's packages know each other only by conda's names.
        is_conda_pair = package and package.manager == provider.manager == "conda"
        aliases = record.aliases if record and not is_conda_pair else ()
        names = {canonical(name) for name in (provider.name, *aliases)}
        return [pin for pin in self.of(package) if canonical(pin.name) in names]

    def on(self, provider: Package) -> list[Pin]:
        """What all other packages require of `provider`."""
        others = [package for package in self._ownership.installed if package != provider]
        return [pin for package in others for pin in self.between(package, provider)]

    def broken(self, package: Package | None, provider: Package | None) -> Pin | None:
        """A pin of `package` that the installed `provider` breaks, by its version or its build."""
        pins = self.between(package, provider)
        return next((pin for pin in pins if provider and not self.is_met(pin, provider)), None)

    def absent(self, package: Package | None) -> list[Pin]:
        """The requirements that are not installed, except virtual packages such as `__glibc`."""
        needed = (pin for pin in self.of(package) if not pin.is_constraint)
        return [p for p in needed if p.name[:2] != "__" and not self._ownership.named(p.name)]

    def would_break(self, provider: Package, version: str, build: str | None = None) -> list[Pin]:
        """The pins that hold now, and would not with that release in place of `provider`."""
        met = (pin for pin in self.on(provider) if self.is_met(pin, provider))
        return [pin for pin in met if not pin.allows(version, build)]

    def is_met(self, pin: Pin, provider: Package) -> bool:
        record = self._ownership.installed.get(provider)
        return pin.allows(provider.version, record.build if record else None)

    def record_path(self, package: Package) -> str | None:
        """The package's `.dist-info` or `.egg-info` folder, or its file in `conda-meta`."""
        record = self._ownership.installed.get(package)
        return record.record if record else None

    def record_text(self, package: Package, name: str) -> str:
        """A file of a Python distribution's record, or nothing."""
        folder = self.record_path(package)
        filesystem = self._environment.filesystem
        return filesystem.read_text_or_empty(os.path.join(folder, name)) if folder else ""

    def conda_record(self, package: Package) -> CondaRecord:
        with suppress(OSError, ValueError, msgspec.DecodeError):
            content = self._environment.filesystem.read_bytes(self.record_path(package) or "")
            return msgspec.json.decode(content, type=CondaRecord)
        return CondaRecord()

    @cached_property
    def markers(self) -> Markers:
        python = self._environment.python
        if python is None:
            return []
        return markers_for(
            python.version,
            python.platform,
            python.machine,
            self._full_python_version(dotted(python.version)),
            is_pypy="pypy" in python.extension_suffixes[0],
        )

    def _full_python_version(self, short: str) -> str | None:
        conda = self._ownership.named("python")
        path = os.path.join(self._environment.prefix or "", "pyvenv.cfg")
        text = f"version = {conda.version}" if conda else ""
        text = self._environment.filesystem.read_text_or_empty(path) or text
        found = re.search(rf"(?m)^version(?:_info)? *= *({re.escape(short)}\.\d+)", text)
        return found[1] if found else None

    def _read(self, package: Package) -> dict[str, list[Pin]]:
        if package.manager == "conda":
            needs = self._ownership.installed[package].requirements()
            limits = self.conda_record(package).constrains or ()
            pins = [conda_pin(package, need.text) for need in needs]
            return {"": pins + [conda_pin(package, text, is_constraint=True) for text in limits]}
        text = self.record_text(package, "METADATA") or self.record_text(package, "PKG-INFO")
        return pins_by_extra(package, text, self.markers)


def markers_for(
    version: tuple[int, int],
    platform: str,
    machine: str,
    full_version: str | None = None,
    is_pypy: bool = False,
) -> Markers:
    """Marker values for a `sys.platform`. With no `full_version`, cover every patch release."""
    short = dotted(version)
    common = {
        "extra": "",
        "implementation_name": "pypy" if is_pypy else "cpython",
        "os_name": "nt" if platform == "win32" else "posix",
        "platform_machine": _MACHINES.get((platform, machine), machine),
        "platform_python_implementation": "PyPy" if is_pypy else "CPython",
        "platform_system": _SYSTEMS[platform],
        "python_version": short,
        "sys_platform": platform,
    }
    versions = [full_version] if full_version else [f"{short}.0", f"{short}.99"]
    return [common | {"python_full_version": v, "implementation_version": v} for v in versions]


def conda_pin(requirer: Package, text: str, is_constraint: bool = False) -> Pin:
    """Parse a match spec, such as `pytorch >=1.10.2,<1.11.0a0 cpu_*`."""
    name, *rest = re.split(r"\s+|(?=[<>=!~\[])", text.strip(), maxsplit=1)
    return Pin(requirer, name.rpartition("::")[2], "".join(rest), is_constraint)


def python_pins(requirer: Package, metadata: str, markers: Markers) -> list[Pin]:
    """The `Requires-Dist` lines of a METADATA file that apply without extras."""
    return pins_by_extra(requirer, metadata, markers).get("", [])


def pins_by_extra(requirer: Package, metadata: str, markers: Markers) -> dict[str, list[Pin]]:
    """The pins that each extra adds. Pins that always apply are under the empty name."""
    from packaging.metadata import parse_email
    from packaging.requirements import Requirement

    pins: dict[str, list[Pin]] = {}
    for line in parse_email(metadata)[0].get("requires_dist", ()):
        with suppress(ValueError):  # pip also skips lines that it cannot parse
            found = Requirement(line)
            extras = frozenset(map(canonical, found.extras))
            pin, marker = (
                Pin(requirer, found.name, str(found.specifier), False, extras),
                found.marker,
            )
            for extra in ("", *map(canonical, re.findall(r'extra == "(.+?)"', str(marker)))):
                values = ({**each, "extra": extra} for each in markers)
                if marker is None or (markers and all(map(marker.evaluate, values))):
                    pins.setdefault(extra, []).append(pin)
                    if not extra:
                        break
    return pins


def _conda_allows(specifier: str, version: str, build: str | None) -> bool:
    from rattler import BuildString, MatchSpec, PackageRecord, Version
    from rattler.exceptions import InvalidMatchSpecError, InvalidVersionError

    try:
        Version(version)  # PackageRecord panics on a version that it cannot read
        spec = MatchSpec(f"x{specifier}" if specifier[0] in "[=" else f"x {specifier}")
        if build is None:
            spec = MatchSpec(f"x {spec.version or '*'}")
        record = PackageRecord("x", version, BuildString.new_unchecked(build or ""), 0, "noarch")
        return spec.matches(record)
    except (InvalidMatchSpecError, InvalidVersionError):
        return True
