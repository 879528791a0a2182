"""The first phase of a load under musl: from one name to all the files that it brings in."""

import posixpath
import re
from collections.abc import Container
from dataclasses import dataclass, field, replace
from itertools import islice

from symgraph.binary.record import Binary, Defect, Dependency, Need, Target, Unreadable
from symgraph.environment.files import NativeFile
from symgraph.loader.failures import Failure, FileRefused, LibraryNotFound
from symgraph.loader.image import ALREADY_LOADED, ASSUMED, NOT_FOUND, Image, Link
from symgraph.loader.linux import BUS_ERROR, PATH, FoundLibrary, may_be_host_library
from symgraph.loader.musl.host import MuslHost
from symgraph.loader.musl.search import MuslSearch
from symgraph.loader.process import built_for

_PART_OF_LIBC = re.compile(r"lib(c|pthread|rt|m|dl|util|xnet)\.")


@dataclass(kw_only=True)
class MuslMapper:
    """Maps the files of one load, and enters them in the process's `known`."""

    host: MuslHost
    search: MuslSearch
    known: dict[str | NativeFile, Image]
    """Each library by its file and, if a search found it, by its name. SONAMEs play no part."""
    failures: list[Failure] = field(default_factory=list)
    unchecked: list[tuple[NativeFile, str]] = field(default_factory=list)
    _known_at_failure: int | None = None

    def known_after_failure(self, loaded: Container[Image]) -> dict[str | NativeFile, Image]:
        """`known` after a failure. Older images keep the names that they gained before it."""
        entries = islice(self.known.items(), self._known_at_failure)
        return {name: image for name, image in entries if image in loaded}

    def map_all(
        self, roots: list[Image], earlier: Container[Image]
    ) -> dict[Image, tuple[Link, ...]]:
        """Map what `roots` need and `earlier` lacks, breadth first. Continue past failures."""
        queue = [root for root in dict.fromkeys(roots) if root not in earlier]
        queued, links = set(queue), {}
        for image in queue:
            needs = (need for need in image.binary.dependencies if need.need is Need.REQUIRED)
            links[image] = tuple(self.link(need, image) for need in needs)
            for link in links[image]:
                if link.image and link.image not in queued and link.image not in earlier:
                    queued.add(link.image)
                    queue.append(link.image)
        return links

    def link(self, dependency: Dependency, parent: Image | None, root: bool = False) -> Link:
        """Resolve one name. A root is what dlopen or a preload names."""
        libc, requester = self.host.interpreter, None if root else parent
        name = dependency.name
        path = name if root else self.host.machine.files.filesystem.locate(name)
        if _PART_OF_LIBC.match(name):
            return Link(dependency, libc, ALREADY_LOADED if libc else ASSUMED)
        if name in self.known:
            return Link(dependency, self.known[name], ALREADY_LOADED)
        found = self.search.find(path, parent)
        if found is None:
            if (libc is None and may_be_host_library(name)) or self.host.machine.is_assumed(name):
                return Link(dependency, None, ASSUMED)
            text, attempts = self.search.explain(path, parent)
            message = _message(name, text, requester)
            return self._fail(
                dependency,
                LibraryNotFound(message=message, requester=requester, name=name, attempts=attempts),
            )
        content = found.file.content
        if isinstance(content, Unreadable) and content.defect is Defect.UNREAD:
            self.unchecked.append((found.file, content.reason))
            return Link(dependency, None, ASSUMED, found.owner)
        if refusal := _refusal(found.file, self.host.machine.target):
            message, reason = _message(name, refusal[0], requester), refusal[1]
            return self._fail(
                dependency,
                FileRefused(message=message, requester=requester, file=found.file, reason=reason),
            )
        return Link(dependency, self._image(found, parent), found.via, found.owner)

    def _fail(self, dependency: Dependency, failure: Failure) -> Link:
        if not self.failures:
            self._known_at_failure = len(self.known)
        self.failures.append(failure)
        return Link(dependency, None, NOT_FOUND)

    def _image(self, found: FoundLibrary, parent: Image | None) -> Image:
        file, libc = found.file, self.host.interpreter
        assert file.binary is not None
        if file not in self.known:
            is_libc = libc and _is_a_libc(file.binary)
            self.known[file] = (
                libc if libc and is_libc else Image(found.path, file, file.binary, parent)
            )
        image = self.known[file]
        if found.via != PATH:
            self.known.setdefault(posixpath.basename(image.path), image)
        return image


def _message(name: str, text: str, requester: Image | None) -> str:
    needed_by = f" (needed by {requester.path})" if requester else ""
    return f"Error loading shared library {name}: {text}{needed_by}"


def _refusal(file: NativeFile, ours: Target) -> tuple[str, str] | None:
    """For a file that cannot be used, the loader's message and our reason."""
    content, theirs = file.content, file.content.target
    if theirs and theirs != ours:
        # musl does not look at e_machine, and fails only at the first relocation.
        maps = replace(theirs, machine=ours.machine) == ours
        words = "unsupported relocation type" if maps else "Exec format error"
        return words, built_for(theirs, ours)
    if isinstance(content, Unreadable):
        texts = {Defect.DIRECTORY: "Is a directory", Defect.TRUNCATED: BUS_ERROR}
        return texts.get(content.defect, "Exec format error"), content.reason
    if not content.elf.dynamic:
        return "Exec format error", "has no dynamic section"
    return None


def _is_a_libc(binary: Binary) -> bool:
    """musl's own test, by which it keeps a second C library out of the process."""
    return all(len(binary.exports.find(name)) for name in ("__libc_start_main", "stdin"))
