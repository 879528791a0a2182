"""From a library's name to a file.

A name with a slash is a path. Any other is tried in the folders of each step in turn: the RPATH of
the requester, of the image that loaded it, and so on up to the program; LD_LIBRARY_PATH; the
requester's RUNPATH; ld.so.cache; the default folders. A RUNPATH on the requester turns off the
whole RPATH chain. What one list of folders gives for one name is remembered across processes.
"""

import errno
import os
import posixpath
import re
from collections.abc import Iterator
from typing import NamedTuple

from symgraph.binary.record import Format
from symgraph.environment.files import NativeFile
from symgraph.loader.failures import LibraryNotFound
from symgraph.loader.glibc.host import GlibcHost
from symgraph.loader.glibc.verify import is_passed_over
from symgraph.loader.image import Attempt, Image
from symgraph.loader.linux import PATH, FoundLibrary, origin_of
from symgraph.loader.process import built_for

CACHE = "ld.so.cache"
DEFAULT = "default folders"

_TOKEN = re.compile(r"\$(?:(ORIGIN|LIB|PLATFORM)(?![A-Za-z0-9_])|\{(ORIGIN|LIB|PLATFORM)\})")
_STRERROR = {
    errno.EACCES: "Permission denied",
    errno.ELOOP: "Too many levels of symbolic links",
    errno.ENAMETOOLONG: "File name too long",
    errno.ENOTDIR: "Not a directory",
}

Folders = tuple[str, ...]
"""Paths on this machine, each ending in a slash, or empty for the working directory."""


class _Probe(NamedTuple):
    """The result of one step: a file, or else each folder with its errno or its unusable file."""

    hit: tuple[str, NativeFile] | None = None
    misses: tuple[tuple[str, NativeFile | int], ...] = ()
    remark: str | None = None


class _RunPaths(NamedTuple):
    rpath: Folders
    runpath: Folders | None


class GlibcSearch:
    def __init__(self, host: GlibcHost) -> None:
        self._host = host
        self._files = host.machine.files
        self._locate = self._files.filesystem.locate
        self._defaults = tuple(map(self._locate, host.default_folders))
        self._run_paths: dict[str, _RunPaths] = {}
        self._library_paths: dict[Image, Folders] = {}
        self._beside: dict[tuple[str, str], tuple[str, NativeFile]] = {}
        """Hits in a file's own RPATH. Nothing is searched earlier, so they hold in any process."""
        self._nested: dict[str, Folders] = {}
        self._probes: dict[tuple[Folders | str, str], _Probe] = {}

    def find(self, name: str, requester: Image, program: Image) -> FoundLibrary | None:
        if hit := self._beside.get((requester.path, name)):
            return FoundLibrary(*hit, "RPATH", requester)
        for via, owner, probe in self._steps(name, requester, program):
            if probe.hit:
                if via == "RPATH" and owner is requester:
                    self._beside[requester.path, name] = probe.hit
                return FoundLibrary(*probe.hit, via, owner)
        return None

    def explain(self, name: str, requester: Image, program: Image, root: bool) -> LibraryNotFound:
        """The failure of a search that found nothing."""
        ours, attempts = self._host.machine.target, []
        last_error, other_class = None, False
        for via, owner, probe in self._steps(name, requester, program):
            if probe.remark:
                attempts.append(Attempt(via, None, owner, probe.remark))
            for folder, miss in probe.misses:
                shown = folder.rstrip("/") or folder or os.curdir
                last_error = miss if isinstance(miss, int) else errno.ENOENT
                if isinstance(miss, int):
                    attempts.append(Attempt(via, shown, owner, _STRERROR.get(miss)))
                    continue
                theirs = miss.content.target
                other_class |= bool(
                    theirs and theirs.format is Format.ELF and theirs.bits != ours.bits
                )
                attempts.append(Attempt(via, shown, owner, built_for(theirs, ours), miss))
        text = "cannot open shared object file"
        if other_class:
            text = f"wrong ELF class: ELFCLASS{32 if ours.bits == 64 else 64}"
        elif last_error:
            text += ": " + _STRERROR.get(last_error, "No such file or directory")
        return LibraryNotFound(
            message=f"{name}: {text}",
            requester=None if root else requester,
            name=name,
            attempts=tuple(dict.fromkeys(attempts)),
        )

    def expand(self, text: str, image: Image) -> str:
        """A path that `image` or a variable names, as a path on this machine."""
        return self._substitute(self._locate(text), image)

    def _substitute(self, text: str, image: Image) -> str:
        if "$" not in text:
            return text
        values = {
            "ORIGIN": self._origin(image),
            "LIB": self._host.lib,
            "PLATFORM": self._host.cpu.platform(self._host.version),
        }
        return _TOKEN.sub(lambda token: values[token[1] or token[2]], text)

    def _origin(self, image: Image) -> str:
        folder = origin_of(image, self._files.filesystem)
        if os.path.isabs(folder):
            return folder
        return os.path.join(os.getcwd(), folder) if folder else os.getcwd()

    def _steps(
        self, name: str, requester: Image, program: Image
    ) -> Iterator[tuple[str, Image | None, _Probe]]:
        if "/" in name or os.sep in name:
            yield PATH, None, self._probe_path(self._substitute(name, requester))
            return
        runpath = self._run_paths_of(requester).runpath
        if runpath is None:
            for owner in _rpath_chain(requester, program):
                if folders := self._run_paths_of(owner).rpath:
                    yield "RPATH", owner, self._probe(folders, name)
        elif any(
            path.tag == "RPATH"
            for image in _rpath_chain(requester, program)
            for path in image.binary.search_paths
        ):
            yield "RPATH", requester, _Probe(remark="not searched, as the file has a RUNPATH")
        if folders := self._library_path(program):
            yield "LD_LIBRARY_PATH", None, self._probe(folders, name)
        if runpath:
            yield "RUNPATH", requester, self._probe(runpath, name)
        no_defaults = "NODEFLIB" in requester.binary.elf.flags
        yield CACHE, None, self._probe_cache(name, no_defaults)
        if no_defaults:
            yield DEFAULT, None, _Probe(remark="not searched, as the file has the NODEFLIB flag")
        else:
            yield DEFAULT, None, self._probe(self._defaults, name)

    def _run_paths_of(self, image: Image) -> _RunPaths:
        if image.path not in self._run_paths:
            lists = {
                path.tag: self._folders(path.folders, image) for path in image.binary.search_paths
            }
            rpath = () if "RUNPATH" in lists else lists.get("RPATH", ())
            self._run_paths[image.path] = _RunPaths(rpath, lists.get("RUNPATH"))
        return self._run_paths[image.path]

    def _library_path(self, program: Image) -> Folders:
        if program not in self._library_paths:
            entries = re.split("[:;]", self._host.machine.variables.get("LD_LIBRARY_PATH", ""))
            self._library_paths[program] = self._folders(tuple(entries), program)
        return self._library_paths[program]

    def _folders(self, entries: tuple[str, ...], image: Image) -> Folders:
        if entries == ("",):
            return ()
        expanded = (self.expand(entry, image) for entry in entries)
        return tuple(dict.fromkeys(folder and folder.rstrip("/") + "/" for folder in expanded))

    def _probe(self, folders: Folders, name: str) -> _Probe:
        key = folders, name
        if key not in self._probes:
            self._probes[key] = self._try_folders(folders, name)
        return self._probes[key]

    def _try_folders(self, folders: Folders, name: str) -> _Probe:
        misses: list[tuple[str, NativeFile | int]] = []
        for folder in folders:
            for nested in self._nested_in(folder):
                if (probe := self._probe_path(nested + name)).hit:
                    return probe
                misses += probe.misses
            if (probe := self._probe_path(folder + name)).hit:
                return probe
            misses += probe.misses
            if misses[-1][1] == errno.ELOOP and self._files.filesystem.is_dir(folder or os.curdir):
                return _Probe(None, tuple(misses), "stopped at a loop of symbolic links")
        return _Probe(None, tuple(misses))

    def _nested_in(self, folder: str) -> Folders:
        """The subfolders for particular processors that `folder` has."""
        if folder not in self._nested:
            paths = (folder + subfolder for subfolder in self._host.subfolders)
            self._nested[folder] = tuple(filter(self._files.filesystem.is_dir, paths))
        return self._nested[folder]

    def _probe_path(self, path: str) -> _Probe:
        file = self._files.open(path)
        if isinstance(file, int) or is_passed_over(file, self._host):
            return _Probe(None, ((posixpath.dirname(path), file),))
        return _Probe((path, file))

    def _probe_cache(self, name: str, no_defaults: bool) -> _Probe:
        path = self._host.cache.get(name)
        if path is None:
            return _Probe(remark="has no such entry" if self._host.cache else "the host has none")
        if no_defaults and path.startswith(self._host.default_folders):
            return _Probe(remark=f"names {path}, which the file's NODEFLIB flag rules out")
        if (CACHE, name) not in self._probes:
            self._probes[CACHE, name] = self._probe_path(self._locate(path))
        return self._probes[CACHE, name]


def _rpath_chain(requester: Image, program: Image) -> Iterator[Image]:
    image: Image | None = requester
    while image is not None and image is not program:
        yield image
        image = image.parent
    yield program
