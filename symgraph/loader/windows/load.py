"""One call of LoadLibrary, or the start of a program.

Every dependency is mapped first, depth first. Then each import is bound in the DLL that it names.
A forwarded export leads to one more DLL, which is mapped only then. A delay-loaded DLL is not
mapped, but searched for as it would be at the first call, and what is wrong with it is a warning.
"""

import ntpath
from collections.abc import Callable, Sequence
from functools import partial

from symgraph.binary.record import Binary, Defect, Dependency, Need, Unreadable
from symgraph.environment.files import NativeFile
from symgraph.loader.emulation import path_of
from symgraph.loader.failures import (
    Failure,
    FileRefused,
    LibraryNotFound,
    RiskyDllCopy,
    SymbolsNotFound,
)
from symgraph.loader.image import ALREADY_LOADED, ASSUMED, NOT_FOUND, Attempt, Image, Link
from symgraph.loader.process import Binding, built_for
from symgraph.loader.two_level import OFF_DISK, ImportGroup, LookupScope, PendingLoad, resolve
from symgraph.loader.windows import messages, system
from symgraph.loader.windows.messages import ErrorCode, WindowsMessages
from symgraph.loader.windows.search import (
    ACTIVATED,
    PYTHON_DLL,
    DllFolder,
    DllSearchResult,
    FoundDll,
    WindowsSearch,
)
from symgraph.model.text import dotted

AT_FIRST_CALL = "loaded at the first call"
_STABLE_ABIS = ("python3.dll", "python3t.dll")


class WindowsLoad(PendingLoad):
    """Maps and binds one file and its dependencies. `loaded` has them by file and base name."""

    def __init__(
        self,
        search: WindowsSearch,
        wanted: Callable[[Binary], dict[str, ImportGroup]],
        program: Image,
        loaded: dict[str | NativeFile, Image],
        places: Sequence[DllFolder],
        delayed_places: Sequence[DllFolder],
        wording: WindowsMessages,
    ) -> None:
        super().__init__(loaded)
        self._search = search
        self._wanted = wanted
        self._program = path_of(program)
        self._places = places
        self._delayed_places = delayed_places
        self._wording = wording
        self._unlinked: list[Image] = []
        self._unbound: list[Image] = []
        self.bindings: dict[Image, list[Binding]] = {}

    def add(self, image: Image) -> Image:
        self.links[image] = ()
        self.loaded[image.file] = image
        self.loaded.setdefault(ntpath.basename(image.path).lower(), image)
        self._unlinked.append(image)
        self._unbound.append(image)
        return image

    def open_path(self, path: str) -> Image | None:
        """A full path means exactly that file, even if another of that name is loaded."""
        hit = self._search.disk.find(path)
        place = DllFolder("path", ntpath.dirname(path))
        if hit is None and ntpath.splitdrive(path)[0] and _is_system(ntpath.basename(path).lower()):
            return None
        result = DllSearchResult(
            hit and FoundDll(place, *hit), attempts=[Attempt(place.via, place.folder)]
        )
        return self._take(Dependency(path), None, result).image

    def link(self, dependency: Dependency, requester: Image | None) -> Link:
        """Resolve a base name, and map what it leads to."""
        if link := self._without_search(dependency):
            return link
        result = self._search.look(dependency.name, self._places)
        link = self._take(dependency, requester, result)
        if result.found and link.image and requester:
            self._warn_of_other_copies(requester, dependency.name, result.found)
        return link

    def finish(self) -> None:
        """Map all that the images added so far need, then bind them."""
        self._map()
        if self.failures:
            return
        for image in self._unbound:
            self._bind(image)
        if not self.failures:
            for image in self.links:
                self._check_delayed(image)
                self._check_toolsets(image)

    def _map(self) -> None:
        stack = [(image, iter(image.binary.dependencies)) for image in self._unlinked]
        self._unlinked.clear()
        while stack:
            image, dependencies = stack[-1]
            dependency = next(dependencies, None)
            if dependency is None:
                stack.pop()
            elif dependency.need is not Need.DELAYED:
                link = self.link(dependency, image)
                self.links[image] += (link,)
                stack += ((new, iter(new.binary.dependencies)) for new in self._unlinked)
                self._unlinked.clear()

    def _without_search(self, dependency: Dependency) -> Link | None:
        name = dependency.name.lower()
        if system.API_SETS.match(name):
            return Link(dependency, None, ASSUMED)
        if name in self.loaded:
            return Link(dependency, self.loaded[name], ALREADY_LOADED)
        no_python = not self._program and (name in _STABLE_ABIS or PYTHON_DLL.fullmatch(name))
        if no_python or system.KNOWN_DLLS.match(name):
            return Link(dependency, None, ASSUMED)
        return None

    def _take(
        self, dependency: Dependency, requester: Image | None, result: DllSearchResult
    ) -> Link:
        if result.assumed or self._is_unread(result):
            return Link(dependency, None, ASSUMED)
        if failure := self._failure(dependency.name, requester, result, self._wording.of):
            self.failures.append(failure)
            return Link(dependency, None, NOT_FOUND)
        assert result.found
        self._note_activation(result.found)
        image = self.loaded.get(result.found.file) or self.add(result.found.image(requester))
        return Link(dependency, image, result.found.place.via)

    def _note_activation(self, found: FoundDll) -> None:
        if found.place.via == ACTIVATED and self._wording.opened is not None:
            self.unchecked.append((found.file, "is found only if the environment is activated"))

    def _is_unread(self, result: DllSearchResult) -> bool:
        """Mark as unchecked a file that could not be read, and that may be fine."""
        file = result.found and result.found.file
        if file and isinstance(file.content, Unreadable) and file.content.defect is Defect.UNREAD:
            self.unchecked.append((file, file.content.reason))
            return True
        return False

    def _failure(
        self,
        name: str,
        requester: Image | None,
        result: DllSearchResult,
        word: Callable[[ErrorCode, str], str],
    ) -> Failure | None:
        file = result.found.file if result.found else result.wrong_machine
        if file is None:
            message, attempts = word(ErrorCode.MOD_NOT_FOUND, name), tuple(result.attempts)
            return LibraryNotFound(
                message=message, requester=requester, name=name, attempts=attempts
            )
        target = self._search.machine.target
        if isinstance(file.content, Unreadable):
            reason = file.content.reason
        elif file.content.target != target:
            reason = built_for(file.content.target, target)
        else:
            return None
        message = word(ErrorCode.BAD_EXE_FORMAT, name)
        return FileRefused(message=message, requester=requester, file=file, reason=reason)

    def _bind(self, image: Image) -> None:
        self.bindings[image] = []
        for link in self.links[image]:
            wanted = self._wanted(image.binary).get(link.dependency.name)
            if wanted is not None and link.image is not None:
                follow = partial(self._follow, image)
                bindings, missing = _resolve(image, wanted, link.image, follow, self._wording.of)
                self.bindings[image] += bindings
                self.failures += missing

    def _follow(self, importer: Image, forwarder: Image, name: str) -> LookupScope:
        """Map a forwarded export's DLL as the importer's dependency: only an import loads it."""
        known = (
            each for each in self.links[importer] if each.dependency.name.lower() == name.lower()
        )
        link = next(known, None)
        if link is None:
            link = self.link(Dependency(name), forwarder)
            self.links[importer] += (link,)
            self._map()
        return LookupScope((link.image,)) if link.image else OFF_DISK

    def _check_delayed(self, image: Image) -> None:
        for dependency in image.binary.dependencies:
            if dependency.need is not Need.DELAYED:
                continue
            link, provider = self._seek_delayed(image, dependency)
            self.links[image] += (link,)
            wanted = self._wanted(image.binary).get(dependency.name)
            if wanted is not None and provider is not None:
                follow = partial(self._follow_delayed, image, {})
                bindings, missing = _resolve(image, wanted, provider, follow, messages.delayed)
                self.bindings[image] += bindings if link.image else []
                self.warnings += missing

    def _follow_delayed(
        self, importer: Image, known: dict[str, LookupScope], forwarder: Image, name: str
    ) -> LookupScope:
        """If the DLL behind a forwarded export is missing, Windows reports a missing function."""
        if name not in known:
            dependency = Dependency(name, Need.DELAYED)
            link, target = self._seek_delayed(forwarder, dependency, ErrorCode.PROC_NOT_FOUND)
            self.links[importer] += (link,)
            known[name] = LookupScope((target,)) if target else OFF_DISK
        return known[name]

    def _seek_delayed(
        self, image: Image, dependency: Dependency, error: ErrorCode = ErrorCode.MOD_NOT_FOUND
    ) -> tuple[Link, Image | None]:
        if link := self._without_search(dependency):
            return link, link.image
        places = self._delayed_places
        if system.OWN_FOLDER_FIRST.match(ntpath.basename(image.path).lower()):
            places = [DllFolder("its own folder", ntpath.dirname(image.path)), *places]
        result = self._search.look(dependency.name, places)
        if result.assumed or self._is_unread(result):
            return Link(dependency, None, ASSUMED), None
        if failure := self._failure(
            dependency.name, image, result, lambda _, name: messages.delayed(error, name)
        ):
            self.warnings.append(failure)
            return Link(dependency, None, NOT_FOUND), None
        assert result.found
        self._note_activation(result.found)
        return Link(dependency, None, AT_FIRST_CALL), result.found.image(image)

    def _warn_of_other_copies(self, requester: Image, name: str, winner: FoundDll) -> None:
        if other_copy := next(self._search.other_copies(name, winner, self._places), None):
            reason = (
                f"Two added DLL folders hold different copies of {name}, "
                "and Windows does not say in which order it searches them."
            )
            self.warnings.append(
                RiskyDllCopy(
                    message="",
                    requester=requester,
                    name=name,
                    winner=winner.file,
                    loser=other_copy,
                    reason=reason,
                )
            )

    def _check_toolsets(self, image: Image) -> None:
        for link in self.links[image]:
            name, provider = link.dependency.name, link.image
            for floor in system.TOOLSET_FLOORS:
                if provider is None or not floor.is_broken(image.binary, name, provider.binary):
                    continue
                other = self._search.look(name, self._places).found
                reason = (
                    f"{ntpath.basename(image.path)} was built with toolset {_toolset(image)}, and "
                    f"with this {name} from {_toolset(provider)} {floor.effect}."
                )
                self.warnings.append(
                    RiskyDllCopy(
                        message=self._wording.of(ErrorCode.DLL_INIT_FAILED, name),
                        requester=image,
                        name=name,
                        winner=provider.file,
                        loser=other.file if other and other.file is not provider.file else None,
                        reason=reason,
                    )
                )


def _resolve(
    image: Image,
    wanted: ImportGroup,
    provider: Image,
    follow: Callable[[Image, str], LookupScope],
    word: Callable[[ErrorCode, str], str],
) -> tuple[list[Binding], list[Failure]]:
    bindings, unbound = resolve(wanted, LookupScope((provider,)), follow)
    return bindings, [
        SymbolsNotFound(
            message=word(ErrorCode.PROC_NOT_FOUND, image.binary.imports.name(int(each.rows[0]))),
            requester=image,
            rows=each.rows,
            scope=each.scope.images,
        )
        for each in unbound
        if each.scope.complete
    ]


def _is_system(name: str) -> bool:
    return bool(system.KNOWN_DLLS.match(name) or system.PART_OF_WINDOWS.match(name))


def _toolset(image: Image) -> str:
    return dotted(image.binary.pe.linker)
