"""The first phase of a load: find each library, and bring it into the process."""

import posixpath
from dataclasses import dataclass, field

import numpy as np

from symgraph.binary.record import Defect, Dependency, Need, Unreadable
from symgraph.environment.files import NativeFile
from symgraph.loader.dyld import search
from symgraph.loader.dyld.search import DyldRefusal, DyldSearch, PathToTry
from symgraph.loader.failures import (
    Failure,
    FileRefused,
    HostTooOld,
    LibraryNotFound,
    VersionNotFound,
)
from symgraph.loader.image import ALREADY_LOADED, ASSUMED, NOT_FOUND, Attempt, Image, Link
from symgraph.loader.process import Machine
from symgraph.loader.two_level import PendingLoad
from symgraph.model.text import dotted

# Up to macOS 11, dyld compares compatibility versions, but only for libraries built before 10.14.
_FIRST_TO_IGNORE_COMPATIBILITY = (12,)
_FIRST_EXEMPT_FROM_COMPATIBILITY = (10, 14)


@dataclass
class FailedSearch:
    """A search that found nothing usable."""

    name: str
    attempts: list[Attempt] = field(default_factory=list)
    tried: list[str] = field(default_factory=list)
    refused: tuple[NativeFile, DyldRefusal] | None = None

    def note(self, candidate: PathToTry, path: str, words: str, file: NativeFile | None) -> None:
        remark = None if file is None else words
        self.attempts.append(
            Attempt(candidate.via, posixpath.dirname(path), candidate.owner, remark, file)
        )
        self.tried.append(f"'{candidate.path}' ({words})")

    def explanation(self) -> str:
        return f"tried: {', '.join(self.tried)}" if self.tried else "no LC_RPATH's found"

    def failure(self, requester: Image | None, message: str) -> Failure:
        if self.refused is None:
            return LibraryNotFound(
                message=message, requester=requester, name=self.name, attempts=tuple(self.attempts)
            )
        file, refusal = self.refused
        return FileRefused(message=message, requester=requester, file=file, reason=refusal.reason)


class DyldMapper(PendingLoad):
    """Maps one file and its dependencies. `loaded` has them by file, path and install name."""

    def __init__(
        self,
        machine: Machine,
        version: tuple[int, ...] | None,
        paths: DyldSearch,
        loaded: dict[str | NativeFile, Image],
        callers: list[Image],
        prefix: str,
    ) -> None:
        """`callers` is the bottom of the @rpath stack, and `prefix` begins each message."""
        super().__init__(loaded)
        self._machine = machine
        self._version = version
        self._paths = paths
        self._callers = callers
        self._prefix = prefix
        self.absent_weak: dict[tuple[Image, str], FailedSearch] = {}

    def open(self, name: str) -> Image | None:
        """Map the file that dlopen was given."""
        found = self._find(Dependency(name), None)
        if isinstance(found, Link):
            return found.image
        self.failures.append(found.failure(None, self._prefix + found.explanation()))
        return None

    def add(self, image: Image) -> Image:
        self.links[image] = ()
        for key in (image.file, image.path, image.binary.soname):
            if key:
                self.loaded.setdefault(key, image)
        self._check(image)
        return image

    def descend(self, root: Image) -> None:
        """Map the dependencies of `root`. Each image's direct ones come before any of theirs."""
        stack, done = [root], set()
        while stack:
            image = stack.pop()
            if image in done or image not in self.links:
                continue
            done.add(image)
            links = tuple(self._link(image, needed) for needed in image.binary.dependencies)
            self.links[image] = links
            self._check_compatibility(image, links)
            stack += (link.image for link in reversed(links) if link.image is not None)

    def _link(self, requester: Image, dependency: Dependency) -> Link:
        found = self._find(dependency, requester)
        if isinstance(found, Link):
            return found
        if dependency.need is Need.WEAK:
            self.absent_weak[requester, dependency.name] = found
        else:
            message = self._not_loaded(dependency.name, requester, found.explanation())
            self.failures.append(found.failure(requester, message))
        return Link(dependency, None, NOT_FOUND)

    def _find(self, dependency: Dependency, requester: Image | None) -> Link | FailedSearch:
        name = dependency.name
        known_as = name if requester or "/" in name else f"@rpath/{name}"
        if known_as.startswith(("@rpath/", "/")) and known_as in self.loaded:
            return Link(dependency, self.loaded[known_as], ALREADY_LOADED)
        miss = FailedSearch(name)
        for candidate in self._paths.candidates(name, self._chain(requester), bool(requester)):
            if link := self._try(candidate, dependency, requester, miss):
                return link
        if miss.refused is None and self._machine.is_assumed(name):
            return Link(dependency, None, ASSUMED)
        return miss

    def _chain(self, requester: Image | None) -> list[Image]:
        chain = []
        while requester is not None:
            chain.append(requester)
            requester = requester.parent
        return list(dict.fromkeys(chain + self._callers))

    def _try(
        self,
        candidate: PathToTry,
        dependency: Dependency,
        requester: Image | None,
        miss: FailedSearch,
    ) -> Link | None:
        files = self._machine.files
        path, cached = files.filesystem.locate(candidate.path), search.in_system(candidate.path)
        path = path if cached else self._paths.as_spelt_on_disk(path)
        # Without a sysroot, this machine's /usr/lib may not even be a Mac's.
        file = None if cached and not files.filesystem.sysroot else files.open(path)
        if not isinstance(file, NativeFile):
            if cached and (candidate.exact or search.is_system_name(path)):
                return Link(dependency, None, ASSUMED)
            words = "no such file, not in dyld cache" if cached else "no such file"
            miss.note(candidate, path, words, None)
            return None
        if file in self.loaded:
            return Link(dependency, self.loaded[file], candidate.via, candidate.owner)
        if isinstance(file.content, Unreadable) and file.content.defect is Defect.UNREAD:
            self.unchecked.append((file, file.content.reason))
            return Link(dependency, None, ASSUMED)
        if refusal := search.refusal_of(file, self._machine, self._version):
            miss.note(candidate, path, refusal.words, file)
            miss.refused = miss.refused or (file, refusal)
            return None
        assert file.binary is not None
        image = Image(path, file, file.binary.for_target(self._machine.target), requester)
        return Link(dependency, self.add(image), candidate.via, candidate.owner)

    def _check(self, image: Image) -> None:
        # dyld maps a file that is built for a later macOS, and it may even work.
        needed = image.binary.macho.minimum_os
        if self._version and needed > self._version and not self._machine.is_host_file(image.file):
            self.warnings.append(
                HostTooOld(
                    message=f"{image.path} ({newer_than_os(needed)})",
                    requester=image,
                    provider=None,
                    system="macOS",
                    needed=needed,
                    present=self._version,
                    rows=np.empty(0, np.intp),
                )
            )
        fatal = search.fatal_defect(
            image.binary, self._version
        )  # only a program gets here with one
        if refusal := fatal or search.repeated_entry(image.binary, self._version):
            (self.failures if fatal else self.warnings).append(
                FileRefused(
                    message=f"{self._prefix}tried: '{image.path}' ({refusal.words})",
                    requester=image.parent,
                    file=image.file,
                    reason=refusal.reason,
                )
            )

    def _check_compatibility(self, requester: Image, links: tuple[Link, ...]) -> None:
        if self._version is None or self._version >= _FIRST_TO_IGNORE_COMPATIBILITY:
            return
        for link, needed in zip(links, requester.binary.macho.needed_compatibility, strict=True):
            if link.image is None:
                continue
            has = link.image.binary.macho
            if has.minimum_os < _FIRST_EXEMPT_FROM_COMPATIBILITY and has.compatibility < needed:
                version = _in_full(needed)
                reason = (
                    f"Incompatible library version: {posixpath.basename(requester.path)} requires "
                    f"version {version} or later, but {posixpath.basename(link.image.path)} "
                    f"provides version {_in_full(has.compatibility)}"
                )
                message = self._not_loaded(link.dependency.name, requester, reason)
                self.failures.append(
                    VersionNotFound(
                        message=message, requester=requester, provider=link.image, version=version
                    )
                )

    def _not_loaded(self, name: str, requester: Image, reason: str) -> str:
        return (
            f"{self._prefix}Library not loaded: {name}\n"
            f"  Referenced from: {requester.path}\n  Reason: {reason}"
        )


def newer_than_os(needed: tuple[int, ...]) -> str:
    return f"built for macOS {dotted(needed)} which is newer than running OS"


def _in_full(version: tuple[int, ...]) -> str:
    return dotted((*version, 0, 0, 0)[:3])
