"""The second phase of a load: each version that a file needs must be in the library it names."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache

import numpy as np

from symgraph.binary.record import Binary, VersionNeed
from symgraph.binary.symbols import Mask
from symgraph.environment.files import NativeFile
from symgraph.loader.failures import Failure, FileRefused, HostTooOld, VersionNotFound
from symgraph.loader.glibc.host import GlibcHost, GlibcVersion, release_of
from symgraph.loader.image import ASSUMED, Image, Link

_NO_SUCH_FILE = (
    "Inconsistency detected by ld.so: dl-version.c: _dl_check_map_versions: "
    "Assertion `needed != NULL' failed!"
)


@dataclass(frozen=True)
class _MissingVersions:
    """The versions that one file needs and one library lacks."""

    fatal: tuple[VersionNeed, ...] = ()
    tolerated: tuple[tuple[VersionNeed, str], ...] = ()


class Versions:
    def __init__(self, host: GlibcHost) -> None:
        self._host = host
        self._present = host.machine.system_version or host.installed
        self.libraries = cache(_needs_by_library)
        self._missing_versions = cache(self._compare)

    def check(
        self, image: Image, links: tuple[Link, ...], known: Mapping[str | NativeFile, Image]
    ) -> tuple[list[Failure], list[Failure]]:
        """The failures of `image`, and the warnings that only start-up prints."""
        failures: list[Failure] = []
        complaints: list[Failure] = []
        for library in self.libraries(image.binary):
            provider = known.get(library) or _linked(library, links)
            if provider is None and not any(link.via == ASSUMED for link in links):
                reason = f"needs versions of {library}, which is not among its dependencies"
                return [_refused(image, _NO_SUCH_FILE, reason)], []
            missing = self._missing_versions(
                image.file, library, provider.binary if provider else None
            )
            if missing is None:
                continue
            for need, text in missing.tolerated:
                if provider:
                    complaints.append(_not_found(image, provider, need, text))
            for need in missing.fatal:
                self._report(image, provider, need, failures)
        if image.binary.elf.packed_relocations and not failures and self._lacks_relr_marker(image):
            message = f"{image.path}: DT_RELR without GLIBC_ABI_DT_RELR dependency"
            failures.append(_refused(image, message, "has packed relocations but does not say so"))
        return failures, complaints

    def assumed_present(self, binary: Binary) -> Mask:
        """The imports that the simulated glibc has but the older installed one lacks."""
        installed, pretended = self._host.installed, self._host.machine.system_version
        if not installed or not pretended or pretended <= installed:
            return np.zeros(len(binary.imports), np.bool_)
        return _newer_than(binary, installed) & ~_newer_than(binary, pretended)

    def _report(
        self, image: Image, provider: Image | None, need: VersionNeed, failures: list[Failure]
    ) -> None:
        """Add one missing version. All versions newer than the host share one failure."""
        text = f"version `{need.version}' not found"
        release = release_of(need.version)
        if not (release and self._present and release[:2] > self._present):
            if provider:
                failures.append(_not_found(image, provider, need, text))
        elif not any(isinstance(failure, HostTooOld) for failure in failures):
            needs = (need for need in image.binary.version_needs if not need.weak)
            name = provider.path if provider else need.library
            failures.append(
                HostTooOld(
                    message=f"{name}: {text} (required by {image.path})",
                    requester=image,
                    provider=provider,
                    system="glibc",
                    needed=max(filter(None, (release_of(need.version) for need in needs))),
                    present=self._present,
                    rows=np.flatnonzero(_newer_than(image.binary, self._present)),
                )
            )

    def _compare(
        self, file: NativeFile, library: str, provider: Binary | None
    ) -> _MissingVersions | None:
        assert file.binary is not None
        needs = self.libraries(file.binary)[library]
        if provider and not provider.version_definitions:
            return _MissingVersions(
                (), tuple((need, "no version information available") for need in needs)
            )
        lacking = [need for need in needs if not self._has(file, provider, need.version)]
        if not lacking:
            return None
        return _MissingVersions(
            tuple(need for need in lacking if not need.weak),
            tuple(
                (need, f"weak version `{need.version}' not found") for need in lacking if need.weak
            ),
        )

    def _has(self, file: NativeFile, provider: Binary | None, version: str) -> bool:
        defined = provider is None or version in provider.version_definitions
        pretended, installed = self._host.machine.system_version, self._host.installed
        release = release_of(version) if pretended else None
        if not pretended or not release or self._host.machine.is_host_file(file):
            return defined
        if file.binary and is_part_of_glibc(file.binary):
            return defined
        return release[:2] <= pretended and (defined or bool(installed and release > installed))

    def _lacks_relr_marker(self, image: Image) -> bool:
        binary = image.binary
        return (
            self._host.version_for(image.file) >= (2, 36)
            and bool(binary.version_needs)
            and any(dependency.name.startswith("libc.so.") for dependency in binary.dependencies)
            and all(need.version != "GLIBC_ABI_DT_RELR" for need in binary.version_needs)
        )


def is_part_of_glibc(binary: Binary) -> bool:
    return any(map(release_of, binary.version_definitions))


def _needs_by_library(binary: Binary) -> dict[str, list[VersionNeed]]:
    needs: dict[str, list[VersionNeed]] = {}
    for need in binary.version_needs:
        needs.setdefault(need.library, []).append(need)
    return needs


def _linked(library: str, links: tuple[Link, ...]) -> Image | None:
    """Find a dependency by its absolute name. Under a sysroot, `known` has another path."""
    return next((link.image for link in links if link.dependency.name == library), None)


def _newer_than(binary: Binary, version: GlibcVersion) -> Mask:
    newer = [(release_of(label) or ())[:2] > version for label in binary.imports.labels]
    needed: Mask = binary.imports.libraries != 0
    return np.array(newer, np.bool_)[binary.imports.versions] & needed


def _not_found(image: Image, provider: Image, need: VersionNeed, text: str) -> VersionNotFound:
    message = f"{provider.path}: {text} (required by {image.path})"
    return VersionNotFound(
        message=message, requester=image, provider=provider, version=need.version
    )


def _refused(image: Image, message: str, reason: str) -> FileRefused:
    return FileRefused(message=message, requester=image.parent, file=image.file, reason=reason)
