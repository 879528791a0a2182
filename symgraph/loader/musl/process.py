"""A process under musl.

There is one scope. dlopen appends the new root and all that it needs to it, relocates the new
images in load order, and takes the additions out again unless the load is global. Nothing waits for
a first call: a lazy load defers only what it cannot find, and tries again after each dlopen.
"""

import re
from collections import ChainMap
from dataclasses import dataclass, field

from symgraph.binary.record import Dependency, Kind
from symgraph.binary.symbols import Trait
from symgraph.environment.files import NativeFile
from symgraph.loader.failures import Failure, FileRefused, LibraryNotFound
from symgraph.loader.image import Image, Links
from symgraph.loader.linux import without_assumed
from symgraph.loader.musl.host import MuslHost
from symgraph.loader.musl.mapping import MuslMapper
from symgraph.loader.musl.relocation import MuslBinder, not_found, place_in_order
from symgraph.loader.musl.search import MuslSearch
from symgraph.loader.process import Binding, Mode, Outcome, breadth_first
from symgraph.loader.startup import LinuxProcess


@dataclass(frozen=True)
class MuslInstallation:
    """One musl, with the results that all its processes share."""

    host: MuslHost
    search: MuslSearch
    binder: MuslBinder = field(default_factory=MuslBinder)


class MuslProcess(LinuxProcess):
    def __init__(self, program: Image, musl: MuslInstallation) -> None:
        super().__init__(program)
        self._musl = musl
        self._known: dict[str | NativeFile, Image] = {}
        self._global_scope: tuple[Image, ...] = (program,)
        self._from_start: frozenset[Image] = frozenset()
        self._scopes: dict[Image, tuple[Image, ...]] = {}

    def start(self) -> Outcome:
        machine, mapper = self._musl.host.machine, self._mapper()
        if self.program.binary.kind is Kind.LIBRARY:
            self._known[self.program.file] = self.program
        names = re.findall(r"[^\s:]+", machine.variables.get("LD_PRELOAD", ""))
        paths = map(machine.files.filesystem.locate, names)
        preloads = [mapper.link(Dependency(path), None, root=True).image for path in paths]
        ignored, mapper.failures = mapper.failures, []
        self.links = mapper.map_all([self.program, *filter(None, preloads)], {})
        self._global_scope = scope = tuple(self.links)
        self._from_start = frozenset(scope)
        self._scopes = dict.fromkeys(scope, scope)
        program_last = {image: self.links[image] for image in (*scope[1:], self.program)}
        failures, warnings = self._relocate(program_last, scope, Mode.NOW, mapper)
        return Outcome(
            root=self.program,
            links=dict(self.links),
            failures=tuple(failures),
            warnings=(*ignored, *warnings),
            unchecked=tuple(mapper.unchecked),
        )

    def open(self, name: str, mode: Mode = Mode.NOW, caller: Image | None = None) -> Outcome:
        """musl ignores the caller, and always searches as if the program had called."""
        mapper = self._mapper()
        root = mapper.link(Dependency(name), self.program, root=True).image
        if Mode.NOLOAD in mode and root not in self.links:
            message = f"Library {name} is not already loaded"
            failure = LibraryNotFound(message=message, requester=None, name=name, attempts=())
            root, mapper.failures = None, [failure]
        links = mapper.map_all([root], self.links) if root else {}
        local = breadth_first(root, ChainMap(links, self.links)) if root else ()
        scope = tuple(dict.fromkeys((*self._global_scope, *local)))
        failures, warnings = self._relocate(links, scope, mode, mapper)
        if failures:
            self._known = mapper.known_after_failure(self.links)
        else:
            self.links.update(links)
            self._scopes.update(dict.fromkeys(links, scope))
            if Mode.GLOBAL in mode:
                self._global_scope = scope
        return Outcome(
            root=root,
            links=links,
            failures=tuple(failures),
            warnings=tuple(warnings),
            unchecked=tuple(mapper.unchecked),
        )

    def bindings(self, image: Image) -> list[Binding]:
        if image not in self._scopes:
            return []
        return self._musl.binder.bindings(image, self._scopes[image], self._global_scope)

    def global_images(self) -> list[Image]:
        return list(self._global_scope)

    def _mapper(self) -> MuslMapper:
        return MuslMapper(host=self._musl.host, search=self._musl.search, known=self._known)

    def _relocate(
        self, links: Links, scope: tuple[Image, ...], mode: Mode, mapper: MuslMapper
    ) -> tuple[list[Failure], list[Failure]]:
        """The failures of the load, and what will go wrong only later."""
        if mapper.failures:
            return mapper.failures, []
        binder, failures, warnings = self._musl.binder, [], self._skipped_relocations(links)
        for image in links:
            failed = binder.dynamic_tls(image, scope, self._from_start)
            rows = binder.missing(image, links[image], scope)
            if len(rows):
                nearby = (
                    link
                    for other in scope
                    for link in links.get(other) or self.links.get(other, ())
                )
                rows = without_assumed(image, rows, nearby, (), mapper.unchecked)
                later = image.binary.imports.has(Trait.LAZY | Trait.THROUGH_GOT)[rows]
                later &= Mode.LAZY in mode and "NOW" not in image.binary.elf.flags
                if later.any():
                    warnings.append(not_found(image, rows[later], scope))
                if image.binary.imports.has(Trait.THROUGH_GOT)[rows[later]].any():
                    reason = "lacks a variable. If a later load supplies it, musl may crash"
                    mapper.unchecked.append((image.file, reason))
                if len(rows := rows[~later]):
                    failed.append(
                        (int(place_in_order(image, rows)[0]), not_found(image, rows, scope))
                    )
            failures += [failure for _, failure in sorted(failed, key=lambda pair: pair[0])]
        return failures, warnings

    def _skipped_relocations(self, links: Links) -> list[Failure]:
        version = self._musl.host.version
        if version is None or version >= (1, 2, 4):
            return []
        reason = "has packed relocations, which musl silently skips before 1.2.4"
        return [
            FileRefused(
                message=f"{image.path} {reason}",
                requester=image.parent,
                file=image.file,
                reason=reason,
            )
            for image in links
            if image.binary.elf.packed_relocations
        ]
