"""The last phase of a load: find a definition for each reference, and space for each TLS block.

Whether a load succeeds does not depend on which definition wins. So only the imports that must be
found are looked up, in the likeliest places first, and the order of relocation is worked out only
if something is wrong or takes static thread-local space.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache

import numpy as np

from symgraph.binary.record import Binary
from symgraph.binary.symbols import Mask, Rows, Trait
from symgraph.environment.files import NativeFile
from symgraph.loader.failures import Failure, StaticTlsExhausted, SymbolsNotFound, VersionNotFound
from symgraph.loader.glibc.binding import GlibcBinder, calls
from symgraph.loader.glibc.host import GlibcHost
from symgraph.loader.glibc.load import GlibcLoad
from symgraph.loader.glibc.matching import Signatures, choose, offered_signatures, wanted_signatures
from symgraph.loader.glibc.named_files import FailingImports, Known, NamedFiles
from symgraph.loader.glibc.tls import StaticTls
from symgraph.loader.glibc.versions import Versions
from symgraph.loader.image import Image, Link
from symgraph.loader.linux import without_assumed
from symgraph.loader.lookup import Unbound

_ASSERTION = (
    "Inconsistency detected by ld.so: dl-lookup.c: check_match: Assertion "
    "`version->filename == NULL || ! _dl_name_match_p (version->filename, map)' failed!"
)
LINK_TIME = "with link time reference"
_BEFORE_ALL_ROWS = -1
_OPTIONAL = Trait.WEAK | Trait.OWN

_RowFailure = tuple[int, Failure]
"""A failure, with the row of the import at which the loader meets it."""


@dataclass
class Relocation:
    """The result of relocating one load."""

    tls: StaticTls
    failures: list[Failure] = field(default_factory=list)
    deferred: list[Failure] = field(default_factory=list)
    """What will fail when it is called."""
    unchecked: list[tuple[NativeFile, str]] = field(default_factory=list)
    stop: tuple[Image, int] | None = None
    """The image and the import at which the loader gave up."""


class Relocator:
    def __init__(self, host: GlibcHost, versions: Versions, binder: GlibcBinder) -> None:
        self._versions = versions
        self._binder = binder
        self._offered = cache(offered_signatures)
        self._uncertain = cache(self._uncertain_imports)
        self._lookups = cache(self._lookups_of)
        self.named_files = NamedFiles(host, versions)
        self._uses_static_tls = cache(_uses_static_tls)

    def is_satisfied_by(self, image: Image, links: tuple[Link, ...], program: Image | None) -> bool:
        """Whether its direct dependencies and `program` surely have every symbol that it needs."""
        binary, direct = image.binary, _direct(image, links)
        if program is None:
            lacking, _ = self._uncertain(binary, direct)
        else:
            lacking = self._lookups(binary, direct, program.binary).rows
        if len(lacking):
            return False
        known: Known = {link.dependency.name: link.image for link in links if link.image}
        return not any(self.named_files.risks(image, known))

    def relocate(
        self, load: GlibcLoad, needing_lookup: list[Image], known: Known, tls: StaticTls
    ) -> Relocation:
        """Only the images in `needing_lookup` can lack a symbol."""
        result = Relocation(tls)
        failed = {
            image: found
            for image in needing_lookup
            if (found := self._failed_lookups(image, load, known, result))
        }
        late = () if load.starting else load.links
        tls_users = {image for image in late if self._uses_static_tls(image.binary)}
        if not failed and not tls_users:
            return result
        for image in load.relocation_order:
            found = failed.get(image, [])
            if image in tls_users:
                found += self._place_blocks(image, load, result)
            found.sort(key=lambda pair: pair[0])
            result.failures += [failure for _, failure in found]
            if found and result.stop is None:
                result.stop = image, found[0][0]
        return result

    def _failed_lookups(
        self, image: Image, load: GlibcLoad, known: Known, result: Relocation
    ) -> list[_RowFailure]:
        """The lookups of `image` that fail at once. Those that fail later go to `result`."""
        missing, failing = self._unbound(image, load), []
        if any(self.named_files.risks(image, known)):
            failing = self.named_files.failing(image, known, load.scope(image))
        if not len(missing) and not failing:
            return []
        nearby = (load.global_scope[0], *load.local_scope)
        links = (link for other in nearby for link in load.links_of(other))
        missing = without_assumed(image, missing, links, known, result.unchecked)
        later = calls(image.binary) & load.defers_calls(image)
        result.deferred += [failure for _, failure in _report(image, load, missing, failing, later)]
        return _report(image, load, missing, failing, ~later)

    def _unbound(self, image: Image, load: GlibcLoad) -> Rows:
        """The imports that must be found, and that nothing in scope defines."""
        unbound = self._lookups(
            image.binary, _direct(image, load.links[image]), load.global_scope[0].binary
        )
        if len(unbound.rows):
            unbound = unbound.after(other for other in load.providers(image) if other is not image)
        if not len(unbound.rows):
            return unbound.rows
        # A program's PLT entry can stand for a function, but its copy of a variable needs a source.
        copies = unbound.rows[image.binary.imports.has(Trait.COPY)[unbound.rows]]
        return np.union1d(unbound.after([image]).rows, copies)

    def _place_blocks(self, image: Image, load: GlibcLoad, result: Relocation) -> list[_RowFailure]:
        """Give static space to the thread-local blocks that `image` refers to."""
        failed: dict[Image, _RowFailure] = {}
        for row, definer, optional in sorted(self._block_uses(image, load), key=lambda use: use[0]):
            tls = result.tls
            if grown := tls.taking(definer, optional):
                result.tls = grown
            elif not optional and definer not in failed:
                failure = StaticTlsExhausted(
                    message=f"{definer.path}: cannot allocate memory in static TLS block",
                    requester=image,
                    image=definer,
                    available=tls.limit - tls.used,
                    users=tls.users,
                )
                failed[definer] = row, failure
        return list(failed.values())

    def _block_uses(self, image: Image, load: GlibcLoad) -> Iterator[tuple[int, Image, bool]]:
        """(row, the image that has the block, whether dynamic space would do)."""
        imports, elf = image.binary.imports, image.binary.elf
        if elf.own_static_tls:
            yield _BEFORE_ALL_ROWS, image, False
        for binding in self._binder.bind(image, _thread_local, load.scope(image), {}):
            for row in binding.imports.tolist():
                yield row, binding.provider, not int(imports.traits[row]) & int(Trait.STATIC_TLS)
        if elf.own_tls_descriptor:
            yield len(imports), image, True

    def _uncertain_imports(
        self, binary: Binary, providers: tuple[Binary, ...]
    ) -> tuple[Rows, Signatures]:
        """The required imports that no provider is certain to have. Usually there are none."""
        (rows,) = (
            ~(binary.imports.has(_OPTIONAL) | self._versions.assumed_present(binary))
        ).nonzero()
        wanted = wanted_signatures(binary.imports, rows)
        order = wanted.argsort()  # a search for sorted numbers stays in the processor's cache
        left = rows[order], wanted[order]
        # The C library comes last and provides the most symbols, so try it first.
        for provider in reversed(providers):
            left = self._not_offered(*left, provider)
        return left

    def _lookups_of(self, binary: Binary, direct: tuple[Binary, ...], program: Binary) -> Unbound:
        left = self._uncertain(binary, direct)
        rows, _ = left if program is binary else self._not_offered(*left, program)
        return Unbound(binary.imports, np.sort(rows), choose)

    def _not_offered(
        self, rows: Rows, wanted: Signatures, provider: Binary
    ) -> tuple[Rows, Signatures]:
        if not len(rows):
            return rows, wanted
        offered = self._offered(provider.exports)
        lacking = offered[offered.searchsorted(wanted)] != wanted
        return rows[lacking], wanted[lacking]


def _direct(image: Image, links: tuple[Link, ...]) -> tuple[Binary, ...]:
    return tuple([link.image.binary for link in links if link.image and link.image is not image])


def undefined_symbol(image: Image, row: int) -> str:
    """glibc's words for one import that nothing provides."""
    name, version = image.binary.imports.name(row), image.binary.imports.version(row)
    return f"undefined symbol: {name}" + (f", version {version}" if version else "")


def _report(
    image: Image, load: GlibcLoad, missing: Rows, failing: list[FailingImports], due: Mask
) -> list[_RowFailure]:
    """The failures among the imports that are `due`."""
    imports, failed = image.binary.imports, list[_RowFailure]()
    stopped = np.concatenate([missing[:0], *(each.rows for each in failing if not each.crashes)])
    rows = np.union1d(missing, stopped)
    if len(rows := rows[due[rows]]):
        row = int(rows[0])
        name, version = imports.name(row), imports.version(row)
        text = undefined_symbol(image, row)
        if row in stopped:
            comma = "," if load.version < (2, 27) else ""
            place = f"in file {imports.library(row)} {LINK_TIME}"
            text = f"symbol {name}{comma} version {version} not defined {place}"
        message, scope = f"{image.path}: {text}", load.scope(image)
        failed.append(
            (row, SymbolsNotFound(message=message, requester=image, rows=rows, scope=scope))
        )
    for library, rows, crashes in failing:
        for row in rows[due[rows] & crashes][:1].tolist():
            failure = VersionNotFound(
                message=_ASSERTION, requester=image, provider=library, version=imports.version(row)
            )
            failed.append((row, failure))
    return failed


def _thread_local(binary: Binary) -> Mask:
    return binary.imports.has(Trait.STATIC_TLS | Trait.TLS_DESCRIPTOR)


def _uses_static_tls(binary: Binary) -> bool:
    elf = binary.elf
    return elf.own_static_tls or elf.own_tls_descriptor or bool(_thread_local(binary).any())
