"""What R's `library(X)` asks of the loader.

R loads the packages that X imports, then the libraries that `useDynLib` names, and then runs X's
own code. That code is serialised and we cannot read it, so we assume that it opens every other
library in X's folder with `dyn.load`.
"""

import os
import re
from collections.abc import Iterator, Mapping
from copy import copy
from dataclasses import dataclass, field
from functools import cached_property
from typing import Self

from symgraph.environment.filesystem import FileSystem
from symgraph.loader.failures import SymbolsNotFound
from symgraph.loader.process import Mode, Process
from symgraph.model.finding import Unchecked
from symgraph.python.loads import Load, MissedModule, StepResult
from symgraph.simulate.r.libraries import library_folders, unread_settings
from symgraph.simulate.r.namespace import parse_namespace

_HOMES = ("lib/R", "lib64/R", "")
_LIBRARY = re.compile(r".+\.(?:so(?:\.\d+)*|dylib)")
_FIELD = re.compile(r"^([\w/@.-]+):(.*(?:\n[ \t].*)*)", re.M)
_DEFAULT = re.compile(r"^\s*: \$\{(\w+)=(.*)\}\s*$", re.M)
_RETURNS_EARLY = re.compile(r'^if \[ "\$\(uname -s\)" = "Linux" \]; then\s+return', re.M)
# Folders that R's installer fills with text, or with code that is not loaded with the package.
_NOT_LOADED = ("R", "Meta", "help", "html", "doc", "include", "examples", "tests", "extdata")
_MAX_DEPTH = 3


@dataclass(frozen=True)
class RPackage:
    name: str
    version: str
    folder: str
    requires: tuple[str, ...] = ()
    """The packages that R loads before this one."""
    declared: tuple[str, ...] = ()
    """The libraries that `useDynLib` names, which R loads itself."""
    undeclared: str | None = None
    """The library named after the package, if its R code has to load it."""


def read_package(folder: str, filesystem: FileSystem) -> RPackage | None:
    name = os.path.basename(folder)
    fields = dict(
        _FIELD.findall(filesystem.read_text_or_empty(os.path.join(folder, "DESCRIPTION")))
    )
    if fields.get("Package", "").strip() != name:
        return None

    def library(stem: str) -> str:
        return os.path.join(folder, "libs", f"{stem}.so")

    namespace = parse_namespace(filesystem.read_text_or_empty(os.path.join(folder, "NAMESPACE")))
    declared = tuple(
        library(stem)
        for stem in namespace.libraries
        if stem not in namespace.optional or filesystem.is_file(library(stem))
    )
    is_loaded_by_code = name not in namespace.libraries and filesystem.is_file(library(name))
    # R loads nothing for `Imports` alone, but code that loads a library may use those first.
    listed = f"{fields.get('Depends', '')},{fields.get('Imports', '') if is_loaded_by_code else ''}"
    names = (*re.findall(r"(?:^|,)\s*([\w.]+)", listed), *namespace.imports)
    requires = tuple(each for each in dict.fromkeys(names) if each != "R")
    version = fields.get("Version", "").strip()
    return RPackage(
        name, version, folder, requires, declared, library(name) if is_loaded_by_code else None
    )


@dataclass
class _Opener:
    """Opens the libraries of one `library()` call."""

    process: Process
    opened_by_code: list[str] = field(default_factory=list)
    """R code opened these, so it is not known whether their symbols are global."""
    unchecked: list[Unchecked] = field(default_factory=list)

    def open(self, path: str, *, by_code: bool, certain: bool = True) -> Load:
        outcome = self.process.open(path)
        if self.opened_by_code and any(isinstance(f, SymbolsNotFound) for f in outcome.failures):
            for earlier in self.opened_by_code:
                self.process.open(earlier, Mode.NOW | Mode.GLOBAL)
            outcome = self.process.open(path)
            if not outcome.failures:
                reason = "loads only if R code opens an earlier library with `local = FALSE`"
                self.unchecked.append(Unchecked(path, reason))
        if by_code and certain and not outcome.failures:
            self.opened_by_code.append(path)
        return Load(name=path, mode=Mode.NOW, outcome=outcome, certain=certain)


class RRuntime:
    """An installation of R."""

    def __init__(self, home: str, filesystem: FileSystem, variables: Mapping[str, str]) -> None:
        self.home = home
        self.program = os.path.join(home, "bin", "exec", "R")
        self._filesystem = filesystem
        self.variables = {**variables, **self._library_path(variables)}
        """The variables of the process, as R's start-up script leaves them."""
        self.library_folders = library_folders(home, filesystem, variables)
        """`.libPaths()`."""
        self.unchecked = tuple(unread_settings(home, filesystem, variables))

    @classmethod
    def find(cls, prefix: str, filesystem: FileSystem, variables: Mapping[str, str]) -> Self | None:
        """The R that is installed in `prefix`, or whose home it is."""
        for relative in _HOMES:
            home = os.path.normpath(os.path.join(prefix, relative))
            if filesystem.is_file(os.path.join(home, "bin", "exec", "R")):
                return cls(home, filesystem, variables)
        return None

    def packages(self) -> list[RPackage]:
        """The installed packages. If two have the same name, the one that R would load."""
        return list(self._by_name.values())

    def package(self, name: str) -> RPackage | None:
        return self._by_name.get(name)

    def searching(self, folders: list[str]) -> Self:
        """The same R, with other library folders."""
        other = copy(self)
        other.library_folders = folders
        vars(other).pop("_by_name", None)
        return other

    def load_package(self, process: Process, package: RPackage) -> StepResult:
        """`library(package)`. It stops at a failure, as R does."""
        loads: list[Load] = []
        missed: list[MissedModule] = []
        opener, error = _Opener(process), None
        for each in self._load_order(package, missed):
            own, shipped = self._load_files(opener, each)
            # A dependency's extra libraries are reported with that dependency.
            shipped = [x for x in shipped if each == package or not x.outcome.failures]
            loads += own + shipped
            failed = (x for x in loads if x.certain)
            if error := next(filter(None, (load.outcome.error for load in failed)), None):
                break
        return StepResult(
            loads=tuple(loads),
            error=error,
            missed=tuple(missed),
            unchecked=(*opener.unchecked, *self.unchecked),
        )

    def _load_files(self, opener: _Opener, package: RPackage) -> tuple[list[Load], list[Load]]:
        """The loads of a package's compiled code, and those of the libraries beside it."""
        own = [opener.open(path, by_code=False) for path in package.declared]
        if package.undeclared is None:
            return own, self._load_shipped(opener, package)
        load = opener.open(package.undeclared, by_code=True)
        shipped = self._load_shipped(opener, package)
        if shipped and load.outcome.failures:  # its R code may load those first
            retry = opener.open(package.undeclared, by_code=True)
            load = load if retry.outcome.failures else retry
        return [*own, load], shipped

    def _load_shipped(self, opener: _Opener, package: RPackage) -> list[Load]:
        """Load the extra libraries that no other one needs. The rest load as their dependencies."""
        process, libs = opener.process, os.path.join(package.folder, "libs")
        own = (*package.declared, package.undeclared)
        paths = [path for path in self._libraries(package.folder) if path not in own]
        loaded = {image.file.path for image in process.links} if paths else set()
        paths = [path for path in paths if self._filesystem.real(path) not in loaded]
        needed: set[str] = set()
        for path in paths:
            for links in process.fork().open(path, Mode.LAZY).links.values():
                needed.update(os.path.basename(link.dependency.name) for link in links)
        needed_files = {self._filesystem.real(p) for p in paths if os.path.basename(p) in needed}
        roots = {self._filesystem.real(path): path for path in reversed(paths)}
        return [
            # A second module in `libs` is a plugin, loaded only when it is wanted.
            opener.open(path, by_code=True, certain=os.path.dirname(path) != libs)
            for real, path in sorted(roots.items(), key=lambda item: item[1])
            if real not in needed_files
        ]

    def _libraries(self, folder: str, depth: int = 0) -> Iterator[str]:
        for name, entry in self._filesystem.entries(folder).items():
            path = os.path.join(folder, name)
            if _LIBRARY.fullmatch(name) and self._filesystem.is_file(path):
                yield path
            elif entry.is_dir() and depth < _MAX_DEPTH and name not in _NOT_LOADED:
                yield from self._libraries(path, depth + 1)

    def _load_order(self, package: RPackage, missed: list[MissedModule]) -> list[RPackage]:
        """The package, after all that it requires."""
        order = []
        stack = [(package, iter(package.requires))]
        seen = {package.name}
        while stack:
            name = next((name for name in stack[-1][1] if name not in seen), None)
            if name is None:
                order.append(stack.pop()[0])
                continue
            seen.add(name)
            if required := self._by_name.get(name):
                stack.append((required, iter(required.requires)))
            else:
                missed.append(MissedModule(name, None, swallowed=False))
        return order

    @cached_property
    def _by_name(self) -> dict[str, RPackage]:
        found: dict[str, RPackage] = {}
        for library in self.library_folders:
            for name in self._filesystem.entries(library):
                folder = os.path.join(library, name)
                if name not in found and (package := read_package(folder, self._filesystem)):
                    found[name] = package
        return found

    def _library_path(self, variables: Mapping[str, str]) -> dict[str, str]:
        """The variable that `etc/ldpaths` sets. That script always has the same form."""
        script = self._filesystem.read_text_or_empty(os.path.join(self.home, "etc", "ldpaths"))
        name = re.search(r"^export (\w+)", script, re.M)
        # Conda's copy sets nothing on Linux, where its binaries have search paths of their own.
        is_linux = self._filesystem.is_file(os.path.join(self.home, "lib", "libR.so"))
        if name is None or (is_linux and _RETURNS_EARLY.search(script)):
            return {}
        values = {**variables, "R_HOME": self.home}
        for variable, default in _DEFAULT.findall(script):
            expanded = re.sub(r"\$\{(\w+)\}", lambda match: values.get(match[1], ""), default)
            values.setdefault(variable, expanded)
        parts = (values.get(n) for n in ("R_LD_LIBRARY_PATH", "R_JAVA_LD_LIBRARY_PATH", name[1]))
        return {name[1]: ":".join(filter(None, parts))}
