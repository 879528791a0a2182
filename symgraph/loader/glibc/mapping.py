"""The first phase of a load: from one name to all the files that it brings in."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from itertools import islice, takewhile

from symgraph.binary.record import Defect, Dependency, Need, Unreadable
from symgraph.environment.files import NativeFile
from symgraph.loader.failures import ExecutableStackRefused, Failure, FileRefused
from symgraph.loader.glibc.host import GlibcHost
from symgraph.loader.glibc.order import search_list
from symgraph.loader.glibc.search import GlibcSearch
from symgraph.loader.glibc.verify import GlibcRefusal, wants_executable_stack
from symgraph.loader.image import ALREADY_LOADED, ASSUMED, NOT_FOUND, Image, Link, Links
from symgraph.loader.linux import FoundLibrary, may_be_host_library

_REQUIRED = Need.REQUIRED
_STACK_REFUSED = "cannot enable executable stack as shared object requires: Invalid argument"


@dataclass(kw_only=True)
class GlibcMapper:
    """Maps the files of one load, and enters them in the process's `known`."""

    host: GlibcHost
    search: GlibcSearch
    refusal: Callable[[NativeFile, bool], GlibcRefusal | None]
    """Why a file is refused. The second argument says whether the load is a dlopen."""
    program: Image
    known: dict[str | NativeFile, Image]
    """Each image by its file, its path, its SONAME and the names that it was asked for by."""
    starting: bool
    stack_executable: bool
    failures: list[Failure] = field(default_factory=list)
    unchecked: list[tuple[NativeFile, str]] = field(default_factory=list)
    _known_at_failure: int | None = None
    _repeats: dict[str, Link] = field(default_factory=dict)
    """Cached links. Most links go to the same few libraries that are already loaded."""
    _searched: set[Image] = field(default_factory=set)

    def map_all(self, roots: list[Image], earlier: Links) -> dict[Image, tuple[Link, ...]]:
        """Map what `roots` need and `earlier` lacks, in load order. Continue past failures."""
        links: dict[Image, tuple[Link, ...]] = {}
        repeats = self._repeats

        def links_of(image: Image) -> tuple[Link, ...]:
            self._searched.add(image)
            if image in earlier:
                return ()
            needs = image.binary.dependencies
            links[image] = tuple(
                [
                    (need.need is _REQUIRED and repeats.get(need.name)) or self._link(need, image)
                    for need in needs
                ]
            )
            return links[image]

        return {image: links[image] for image in search_list(roots, links_of) if image in links}

    def map_root(self, name: str, caller: Image, only_if_loaded: bool = False) -> Image | None:
        """The file that dlopen or a preload names. It has no parent, whoever asks."""
        if name in self.known:
            return self.known[name]
        found = self._find(name, caller)
        if found and only_if_loaded and found.file not in self.known:
            return None
        return self._finish_search(Dependency(name), name, found, caller, root=True).image

    def enter(self, image: Image, *names: str | NativeFile) -> None:
        for name in (*names, image.binary.soname):
            if name:
                self.known.setdefault(name, image)

    def known_after_failure(self, unloaded: Links) -> dict[str | NativeFile, Image]:
        """`known` after a failure. Older images keep the names that they gained before it."""
        entries = islice(self.known.items(), self._known_at_failure)
        return {name: image for name, image in entries if image not in unloaded}

    def _find(self, name: str, requester: Image) -> FoundLibrary | None:
        return self.search.find(self.host.machine.found_at.get(name, name), requester, self.program)

    def _link(self, dependency: Dependency, requester: Image) -> Link:
        name = dependency.name
        if "/" in name or "$" in name:
            name = self.search.expand(name, requester)
        if name in self.known:
            link = Link(dependency, self.known[name], ALREADY_LOADED)
            if dependency.need is _REQUIRED and name == dependency.name:
                self._repeats[name] = link
            elif dependency.need is not _REQUIRED and link.image not in self._searched:
                self._move_before(requester, self.known[name])
            return link
        found = self._find(name, requester)
        return self._finish_search(dependency, name, found, requester, root=False)

    def _move_before(self, filter_: Image, target: Image) -> None:
        """Move a filter's loaded target to just before the filter, in the list that names match.

        If the target moves past an image with the same SONAME, that image now gets the name.
        """
        for other in list(takewhile(lambda image: image is not filter_, self.known.values())):
            soname = other.binary.soname
            if soname and other is not target and self.known.get(soname) is target:
                self.known[soname] = other
                self._repeats.pop(soname, None)

    def _finish_search(
        self,
        dependency: Dependency,
        name: str,
        found: FoundLibrary | None,
        requester: Image,
        root: bool,
    ) -> Link:
        """Map or refuse the file that a search found, or report that it found none."""
        if found is None:
            if self._is_assumed(dependency.name):
                return Link(dependency, None, ASSUMED)
            return self._fail(dependency, self.search.explain(name, requester, self.program, root))
        path, file, via, owner = found
        if file in self.known:
            self.known[name] = self.known[file]
            return Link(dependency, self.known[file], via, owner)
        if isinstance(file.content, Unreadable) and file.content.defect is Defect.UNREAD:
            self.unchecked.append((file, file.content.reason))
            return Link(dependency, None, ASSUMED, owner)
        parent = None if root else requester
        if failure := self._refuse(name, found, parent):
            return self._fail(dependency, failure)
        assert file.binary is not None
        image = Image(path, file, file.binary, parent)
        self.enter(image, file, path, name)
        return Link(dependency, image, via, owner)

    def _is_assumed(self, name: str) -> bool:
        no_host = self.host.interpreter is None and may_be_host_library(name)
        return no_host or self.host.machine.is_assumed(name)

    def _refuse(self, name: str, found: FoundLibrary, requester: Image | None) -> Failure | None:
        file = found.file
        if refused := self.refusal(file, not self.starting):
            message = f"{name if refused.by_name else found.path}: {refused.text}"
            return FileRefused(
                message=message, requester=requester, file=file, reason=refused.reason
            )
        if self.stack_executable or self._allows_stack(file):
            return None
        message = f"{name}: {_STACK_REFUSED}"
        return ExecutableStackRefused(message=message, requester=requester, file=file)

    def _allows_stack(self, file: NativeFile) -> bool:
        """Make the stack executable if `file` wants that and the loader allows it."""
        host = self.host
        if not file.binary or not wants_executable_stack(file.binary, host):
            return True
        at_start = self.starting and host.tunable("glibc.rtld.execstack", 1) != 0
        self.stack_executable = host.version < (2, 41) or at_start
        return self.stack_executable or host.version_for(file) < (2, 41)

    def _fail(self, dependency: Dependency, failure: Failure) -> Link:
        if dependency.need is not Need.AUXILIARY:
            if not self.failures:
                self._known_at_failure = len(self.known)
            self.failures.append(failure)
        return Link(dependency, None, NOT_FOUND)


def prefixed(prefix: str, failures: list[Failure]) -> list[Failure]:
    """Add the prefix that the loader prints at start-up, when there is no dlerror."""
    return [replace(failure, message=prefix + failure.message) for failure in failures]
