"""The paths that dyld tries for a name, in order, and the files that it skips."""

import os
import posixpath
import re
import sys
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from symgraph.binary.record import Binary, Defect, Format, Kind, Unreadable
from symgraph.environment.files import NativeFile
from symgraph.environment.filesystem import FileSystem
from symgraph.loader.dyld import system
from symgraph.loader.emulation import path_of
from symgraph.loader.image import Image
from symgraph.loader.process import Machine
from symgraph.loader.windows.disk import CaseBlindDisk

VARIABLES = (
    "DYLD_LIBRARY_PATH",
    "DYLD_FRAMEWORK_PATH",
    "DYLD_FALLBACK_LIBRARY_PATH",
    "DYLD_FALLBACK_FRAMEWORK_PATH",
)
_DEFAULT_FALLBACKS = {
    "LIBRARY": ("/usr/local/lib", "/usr/lib"),
    "FRAMEWORK": ("/Library/Frameworks", "/System/Library/Frameworks"),
}
_FIRST_SDK_WITHOUT_FALLBACKS = (14,)
_FIRST_TO_REFUSE_REPEATS = (15, 4)
_FIRST_SDK_TO_FORBID_REPEATED_LIBRARIES = (15,)
_FIRST_TO_SPARE_OLD_SDKS = (26,)
_FRAMEWORK = re.compile(r"(?:^|/)(([^/]+)\.framework/(?:.+/)?\2)$")


@dataclass(frozen=True)
class PathToTry:
    path: str
    """On the simulated machine."""
    via: str
    owner: Image | None = None
    """The image whose LC_RPATH gave it."""
    exact: bool = False
    """True if the name gives this exact path, and False if a search produced it."""


@dataclass(frozen=True)
class DyldRefusal:
    """Why dyld skips a file."""

    words: str
    """dyld's own message."""
    reason: str
    """Completes the sentence "The file ..."."""


@dataclass(frozen=True)
class DyldSearch:
    """The search as one program's process does it."""

    filesystem: FileSystem
    program: Image
    variables: Mapping[str, str]

    def as_spelt_on_disk(self, path: str) -> str:
        """`path` as the disk spells it. A Mac ignores case, but a copy elsewhere may not."""
        if sys.platform == "darwin" or self.filesystem.real(path):
            return path
        spellings = self._disk.spellings(path)
        return spellings[0] if spellings and spellings[0] != os.path.abspath(path) else path

    @cached_property
    def _disk(self) -> CaseBlindDisk:
        return CaseBlindDisk(self.filesystem)

    def candidates(self, name: str, chain: Sequence[Image], is_linked: bool) -> Iterator[PathToTry]:
        """`chain` is the requester, then each image above it, the caller, and the program."""
        framework = _FRAMEWORK.search(name)
        kind = "FRAMEWORK" if framework else "LIBRARY"
        leaf = framework[1] if framework else posixpath.basename(name)
        yield from self._in_variable(f"DYLD_{kind}_PATH", leaf)
        if not is_linked and not name.startswith("@") and not os.path.isabs(name):
            yield from self._expansions(f"@rpath/{name}", chain)
            if "/" not in name:
                yield PathToTry(f"/usr/lib/{name}", "system folder")
        yield from self._expansions(name, chain)
        if not is_linked and "/" in name and not framework:
            return
        fallback = f"DYLD_FALLBACK_{kind}_PATH"
        if fallback in self.variables:
            yield from self._in_variable(fallback, leaf)
        elif chain[0].binary.macho.sdk < _FIRST_SDK_WITHOUT_FALLBACKS:
            for folder in _DEFAULT_FALLBACKS[kind]:
                yield PathToTry(f"{folder}/{leaf}", "fallback folder")

    def _in_variable(self, variable: str, leaf: str) -> Iterator[PathToTry]:
        for folder in filter(None, self.variables.get(variable, "").split(":")):
            yield PathToTry(posixpath.join(folder, leaf), variable)

    def _expansions(self, name: str, chain: Sequence[Image]) -> Iterator[PathToTry]:
        if not name.startswith("@rpath/"):
            path = expand(self.filesystem, name, chain[0], self.program)
            if path is not None:
                yield PathToTry(path, "install name", exact=True)
            return
        for owner in chain:
            for rpath in rpaths(owner.binary):
                folder = expand(self.filesystem, rpath, owner, self.program)
                if folder is not None:
                    path = posixpath.join(folder, name.removeprefix("@rpath/"))
                    yield PathToTry(path, "LC_RPATH", owner)


def rpaths(binary: Binary) -> list[str]:
    return [folder for path in binary.search_paths for folder in path.folders]


def expand(filesystem: FileSystem, path: str, holder: Image, program: Image | None) -> str | None:
    """`path` with its leading token replaced, or None if the image that it refers to is unknown."""
    token, slash, rest = path.partition("/")
    if token not in ("@loader_path", "@executable_path"):
        return path
    image = holder if token == "@loader_path" else program
    real = filesystem.real(image.path) if image is not None and path_of(image) else None
    return None if real is None else os.path.dirname(real) + slash + rest


def in_system(path: str) -> bool:
    """Whether a path of the simulated machine is one of those that the shared cache serves."""
    return f"{posixpath.normpath(path)}/".startswith(system.FOLDERS)


def is_system_name(path: str) -> bool:
    """Whether macOS is known to have a library with this leaf name."""
    return bool(system.LIBRARIES.match(posixpath.basename(path)))


def refusal_of(
    file: NativeFile, machine: Machine, version: tuple[int, ...] | None
) -> DyldRefusal | None:
    """Why dyld would not take `file` as a library, on that version of macOS."""
    if mismatch := foreign(file, machine):
        return mismatch
    if isinstance(file.content, Unreadable):
        cut = file.content.defect is Defect.TRUNCATED
        words = "load command content extends beyond end of file" if cut else "not a mach-o file"
        return DyldRefusal(words, file.content.reason)
    binary = file.content.for_target(machine.target)
    if binary.kind is Kind.PROGRAM:
        return DyldRefusal("cannot link against a main executable", "is a program, not a library")
    return fatal_defect(binary, version)


def fatal_defect(binary: Binary, version: tuple[int, ...] | None) -> DyldRefusal | None:
    """Why macOS would refuse this file, either as a program or as a library."""
    if binary.target.machine in ("aarch64", "arm64e") and not binary.macho.signed:
        reason = "has no code signature, which an Arm Mac requires. `codesign -s - FILE` adds one"
        return DyldRefusal("missing code signature", reason)
    return repeated_entry(binary, version) if binary.macho.sdk >= _FIRST_TO_SPARE_OLD_SDKS else None


def foreign(file: NativeFile, machine: Machine) -> DyldRefusal | None:
    """Why `file` is for another machine or system, if it is."""
    binary = file.binary and file.binary.for_target(machine.target)
    target = (binary or file.content).target
    if target is not None and target != machine.target:
        held = [target, *(other.target for other in (binary.slices if binary else ()))]
        reason = f"is built for {' and '.join(map(str, held))}, and the process is {machine.target}"
        if target.format is not Format.MACHO:
            return DyldRefusal("not a mach-o file", reason)
        have = ",".join(system.APPLE_NAMES.get(each.machine, each.machine) for each in held)
        need = system.APPLE_NAMES.get(machine.target.machine, machine.target.machine)
        what = (
            "fat file, but missing compatible"
            if held[1:]
            else "mach-o file, but is an incompatible"
        )
        return DyldRefusal(f"{what} architecture (have '{have}', need '{need}')", reason)
    if binary and (platform := binary.macho.platform) != "macOS":
        words = f"mach-o file, but incompatible platform (have '{platform}', need 'macOS')"
        return DyldRefusal(words, f"is built for {platform}, and the process is for macOS")
    return None


def repeated_entry(binary: Binary, version: tuple[int, ...] | None) -> DyldRefusal | None:
    """The refusal for a repeated library or LC_RPATH. With no `version`, assume the latest."""
    version, sdk = version or _FIRST_TO_SPARE_OLD_SDKS, binary.macho.sdk
    if version < _FIRST_TO_REFUSE_REPEATS:
        return None
    effect = "twice, for which macOS 15.4 or later may refuse it"
    library = _repeated(dependency.name for dependency in binary.dependencies)
    if library and sdk >= _FIRST_SDK_TO_FORBID_REPEATED_LIBRARIES:
        return DyldRefusal(f"duplicate linked dylib '{library}'", f"links {library} {effect}")
    folder = _repeated(rpaths(binary))
    if folder and not sdk < _FIRST_TO_SPARE_OLD_SDKS <= version:
        return DyldRefusal(f"duplicate LC_RPATH '{folder}'", f"has the LC_RPATH {folder} {effect}")
    return None


def _repeated(names: Iterable[str]) -> str | None:
    return next((name for name, count in Counter(names).items() if count > 1), None)
