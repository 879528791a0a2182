"""The last phase of a load: does every reference find a definition, and every block a place?

Whether a load succeeds does not depend on which definition wins. So only the imports that must be
found are looked up, in the likeliest places first, and the order of relocation is worked out only
if something is amiss or takes static thread-local space.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cache

import numpy as np

from symgraph.binary.record import Binary
from symgraph.binary.symbols import Mask, Rows, Trait
from symgraph.environment.files import NativeFile
from symgraph.loader.failures import Failure, StaticTlsExhausted, SymbolsNotFound, VersionNotFound
from symgraph.loader.glibc.binding import Binder, calls
from symgraph.loader.glibc.host import Host
from symgraph.loader.glibc.load import Load
from symgraph.loader.glibc.matching import choose
from symgraph.loader.glibc.tls import StaticTls
from symgraph.loader.glibc.versions import Versions, is_part_of_glibc
from symgraph.loader.image import Image
from symgraph.loader.linux import set_aside_assumed
from symgraph.loader.lookup import Unbound

_ASSERTION = (
    "Inconsistency detected by ld.so: dl-lookup.c: check_match: Assertion "
    "`version->filename == NULL || ! _dl_name_match_p (version->filename, map)' failed!"
)
_BEFORE_ALL_ROWS = -1

Known = Mapping[str | NativeFile, Image]


@dataclass
class Relocation:
    """What came of relocating one load."""

    tls: StaticTls
    failures: list[Failure] = field(default_factory=list)
    deferred: list[Failure] = field(default_factory=list)
    """What will fail when it is called."""
    unchecked: list[tuple[NativeFile, str]] = field(default_factory=list)
    stop: tuple[Image, int] | None = None
    """The image and the import at which the loader gave up."""


class Relocator:
    def __init__(self, host: Host, versions: Versions, binder: Binder) -> None:
        self._host = host
        self._versions = versions
        self._binder = binder
        self._required = cache(self._required_imports)
        self._by_library = cache(self._imports_by_library)
        self._uses_static_tls = cache(_uses_static_tls)
        self._stops_at_named_file = host.version < (2, 30)
        self._asserts_version_table = (2, 17) < host.version < (2, 41)

    def relocate(self, load: Load, known: Known, tls: StaticTls) -> Relocation:
        result = Relocation(tls)
        faults = {
            image: found
            for image in load.links
            if (found := self._faults(image, load, known, result))
        }
        tls_users = (
            set()
            if load.starting
            else {image for image in load.links if self._uses_static_tls(image.binary)}
        )
        if not faults and not tls_users:
            return result
        for image in load.relocation_order:
            found = faults.get(image, [])
            if image in tls_users:
                found += self._place_blocks(image, load, result)
            found.sort(key=lambda fault: fault[0])
            result.failures += [failure for _, failure in found]
            if found and result.stop is None:
                result.stop = image, found[0][0]
        return result

    def _faults(
        self, image: Image, load: Load, known: Known, result: Relocation
    ) -> list[tuple[int, Failure]]:
        """The lookups of `image` that fail at once, each with its first row."""
        direct = [link.image for link in load.links[image] if link.image]
        unbound = self._required(image.binary).after(direct)
        if len(unbound.rows):
            unbound = unbound.after(other for other in load.global_scope if other is not image)
        if len(unbound.rows):
            unbound = unbound.after(other for other in load.local_scope if other is not image)
        stopped, fatal = self._in_named_files(image, load, known)
        if not len(unbound.rows) and not stopped and not fatal:
            return []
        nearby = (
            link
            for other in (load.global_scope[0], *load.local_scope)
            for link in load.links_of(other)
        )
        missing = set_aside_assumed(image, unbound.rows, nearby, known, result.unchecked)
        missing = np.unique(np.concatenate([missing, *stopped]))
        later = calls(image.binary) & load.defers_calls(image)
        if later[missing].any():
            result.deferred.append(self._undefined(image, load, missing[later[missing]], stopped))
        faults: list[tuple[int, Failure]] = []
        if len(missing := missing[~later[missing]]):
            faults.append((int(missing[0]), self._undefined(image, load, missing, stopped)))
        for provider, rows in fatal:
            row = int(rows[later[rows].argmin()])
            version = image.binary.imports.version(row)
            failure = VersionNotFound(
                message=_ASSERTION, requester=image, provider=provider, version=version
            )
            if later[row]:
                result.deferred.append(failure)
            else:
                faults.append((row, failure))
        return faults

    def _in_named_files(
        self, image: Image, load: Load, known: Known
    ) -> tuple[list[Rows], list[tuple[Image, Rows]]]:
        """The two ways in which the library that a version names matters to a lookup.

        Old loaders look no further than that library. Newer ones die if the symbol is in it and it
        has no version table.
        """
        stopped, fatal = [], []
        for library, unbound in self._by_library(image.binary):
            provider = known.get(library)
            if provider is None:
                continue
            bare = self._asserts_version_table and not provider.binary.elf.symbol_versions
            lacking = self._stops_at(provider, image) and len(unbound.after([provider]).rows)
            if (bare or lacking) and provider in (scope := load.scope(image)):
                ahead = (other for other in scope[: scope.index(provider)] if other is not image)
                found, rest = unbound.after(ahead).bind([provider])
                if bare and found:
                    fatal.append((provider, found[0].imports))
                if lacking and len(rest.rows):
                    stopped.append(rest.rows)
        return stopped, fatal

    def _stops_at(self, provider: Image, image: Image) -> bool:
        if not self._stops_at_named_file or self._host.version_for(image.file) >= (2, 30):
            return False
        # Symbols move between the parts of glibc, and these parts are not the simulated release's.
        return self._host.version == self._host.installed or not is_part_of_glibc(provider.binary)

    def _undefined(self, image: Image, load: Load, rows: Rows, stopped: list[Rows]) -> Failure:
        imports, row = image.binary.imports, int(rows[0])
        name, version = imports.name(row), imports.version(row)
        text = f"undefined symbol: {name}" + (f", version {version}" if version else "")
        if any(row in group for group in stopped):
            comma = "," if self._host.version < (2, 27) else ""
            text = (
                f"symbol {name}{comma} version {version} not defined in file "
                f"{imports.library(row)} with link time reference"
            )
        message = f"{image.path}: {text}"
        return SymbolsNotFound(message=message, requester=image, rows=rows, scope=load.scope(image))

    def _place_blocks(
        self, image: Image, load: Load, result: Relocation
    ) -> list[tuple[int, Failure]]:
        """Give static space to the thread-local blocks that `image` refers to."""
        faults: dict[Image, tuple[int, Failure]] = {}
        for row, definer, optional in sorted(self._block_uses(image, load), key=lambda use: use[0]):
            tls = result.tls
            result.tls = tls.taking(definer, optional) or tls
            if not optional and definer not in faults and tls.taking(definer) is None:
                faults[definer] = (
                    row,
                    StaticTlsExhausted(
                        message=f"{definer.path}: cannot allocate memory in static TLS block",
                        requester=image,
                        image=definer,
                        available=tls.limit - tls.used,
                        users=tls.users,
                    ),
                )
        return list(faults.values())

    def _block_uses(self, image: Image, load: Load) -> Iterator[tuple[int, Image, bool]]:
        """(row, the image that has the block, whether dynamic space would do)."""
        imports, elf = image.binary.imports, image.binary.elf
        if elf.own_static_tls:
            yield _BEFORE_ALL_ROWS, image, False
        for binding in self._binder.look_up(image, _thread_local, load.scope(image)):
            for row in binding.imports.tolist():
                yield row, binding.provider, not int(imports.traits[row]) & int(Trait.STATIC_TLS)
        if elf.own_tls_descriptor:
            yield len(imports), image, True

    def _required_imports(self, binary: Binary) -> Unbound:
        imports = binary.imports
        required = (
            ~imports.has(Trait.WEAK) & _from_elsewhere(binary) & ~self._versions.granted(binary)
        )
        return Unbound(imports, np.flatnonzero(required), choose)

    def _imports_by_library(self, binary: Binary) -> list[tuple[str, Unbound]]:
        imports, groups = binary.imports, []
        named = ~self._versions.granted(binary)
        for label in np.unique(imports.libraries[named]).tolist():
            if label:
                rows = np.flatnonzero(named & (imports.libraries == label))
                groups.append((imports.labels[label], Unbound(imports, rows, choose)))
        return groups


def _from_elsewhere(binary: Binary) -> Mask:
    return ~binary.imports.has(Trait.OWN) | binary.imports.has(Trait.COPY)


def _thread_local(binary: Binary) -> Mask:
    return binary.imports.has(Trait.STATIC_TLS | Trait.TLS_DESCRIPTOR)


def _uses_static_tls(binary: Binary) -> bool:
    elf = binary.elf
    return elf.own_static_tls or elf.own_tls_descriptor or bool(_thread_local(binary).any())
