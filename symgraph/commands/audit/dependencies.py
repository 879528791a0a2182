"""Compares a package's declared requirements with the libraries that its files use."""

import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property

from packaging.metadata import parse_email
from packaging.utils import canonicalize_name

from symgraph.binary.record import Kind
from symgraph.binary.symbols import Trait
from symgraph.environment.environment import Environment
from symgraph.environment.files import NativeFile
from symgraph.environment.names import is_library_name
from symgraph.environment.requirements import Markers, Requirements, python_pins
from symgraph.model.known import any_of, read_table
from symgraph.model.package import Package
from symgraph.simulate.audit_facts import Undeclared, Unused

_IMPLIED = any_of(read_table(__package__, "dependencies.toml")["implied"])
_SYSTEM_FOLDERS = ("/usr/", "/lib", "/System/")
_NAME = re.compile(r"[\w.-]*")
_EXTRA = re.compile(r"""extra *== *["']([^"']+)""")


class Declarations:
    """The requirements of the packages in an environment, by name."""

    def __init__(self, environment: Environment, markers: Markers = ()) -> None:
        """With `markers`, a wheel's requirements are those that apply there."""
        self._environment = environment
        self._markers = markers
        self._requirements = Requirements(environment)
        self._installed = environment.ownership.installed

    def names(self, package: Package) -> list[str]:
        """Virtual packages such as `__glibc` are the host, and not dependencies."""
        if self._markers and package.manager != "conda" and (text := self._metadata(package)):
            return self._applying(package, text, "")
        requirements = self._installed[package].requirements() if package in self._installed else []
        return [each.name for each in requirements if not each.name.startswith("__")]

    def with_extras(self, package: Package) -> list[str]:
        names = self.names(package)
        text = self._metadata(package) if package.manager != "conda" else ""
        lines = parse_email(text)[0].get("requires_dist", ())
        if self._markers:
            extras = dict.fromkeys(_EXTRA.findall("\n".join(lines)))
            names += [name for extra in extras for name in self._applying(package, text, extra)]
        else:
            names += [found[0] for found in map(_NAME.match, lines) if found]
        return list(dict.fromkeys(names))

    def _applying(self, package: Package, metadata: str, extra: str) -> list[str]:
        each = ([{**markers, "extra": extra}] for markers in self._markers)
        return [pin.name for markers in each for pin in python_pins(package, metadata, markers)]

    def _metadata(self, package: Package) -> str:
        """The headers of METADATA, without the description, which can be long."""
        return self._requirements.record_text(package, "METADATA").partition("\n\n")[0]

    def package(self, name: str) -> Package | None:
        return self._by_name.get(canonicalize_name(name))

    def closure(
        self, names: Sequence[str], through: Callable[[Package], bool] = lambda _: True
    ) -> tuple[list[Package], list[str]]:
        """Direct and indirect requirements: the installed packages, and the other names."""
        pending, present, absent = list(names), dict[Package, None](), dict[str, None]()
        for name in pending:
            package = self.package(name)
            if package is None:
                absent[name] = None
            elif package not in present:
                present[package] = None
                pending += self.names(package) if through(package) else ()
        return list(present), list(absent)

    def has_libraries(self, package: Package) -> bool:
        return any(map(is_library_name, self._installed[package].files))

    @cached_property
    def _by_name(self) -> dict[str, Package]:
        """The last record wins, which is that of an archive installed over a package."""
        records = self._installed.values()
        aliases = [(alias, each.package) for each in records for alias in each.aliases]
        names = [(each.package.name, each.package) for each in records]
        return {canonicalize_name(name): package for name, package in (*aliases, *names)}


class DependencyUse:
    """One package's files, with the libraries of other packages that they link."""

    def __init__(
        self,
        environment: Environment,
        package: Package,
        files: Sequence[NativeFile],
        host_provides: Callable[[str], bool],
    ) -> None:
        self._environment = environment
        self._declarations = Declarations(environment)
        self._package = package
        self._files = files
        self._needers: dict[str, list[NativeFile]] = defaultdict(list)
        for file in files:
            for dependency in file.binary.dependencies if file.binary else ():
                if not (
                    host_provides(dependency.name) or dependency.name.startswith(_SYSTEM_FOLDERS)
                ):
                    self._needers[os.path.basename(dependency.name)].append(file)

    def undeclared(self) -> Iterator[Undeclared]:
        declarations, package = self._declarations, self._package
        names = declarations.with_extras(package)
        # A package with no libraries counts as an alias for the packages that it requires.
        declared, _ = declarations.closure(names, lambda p: not declarations.has_libraries(p))
        arriving, absent = declarations.closure(names)
        needs: dict[Package, list[tuple[NativeFile, NativeFile]]] = defaultdict(list)
        for name, needers in self._needers.items():
            owners, copies = self._owners(name), self._environment.files_named(name)
            if copies and owners and not {package, *declared}.intersection(owners):
                provider = min(owners, key=lambda owner: owner not in arriving)
                needs[provider] += [(file, copies[0]) for file in needers]
        for provider, pairs in needs.items():
            is_implied = package.manager != "conda" and _IMPLIED.match(provider.name)
            may_be_alias = any(name.startswith(f"{provider.name}-") for name in absent)
            if not is_implied and not may_be_alias:
                yield Undeclared(provider, tuple(pairs), provider in arriving or bool(absent))

    def unused(self, used: set[NativeFile]) -> Iterator[Unused]:
        """`used` are libraries that count as used, whatever the symbols say."""
        declarations, environment = self._declarations, self._environment
        for name in dict.fromkeys(declarations.names(self._package)) if self._files else ():
            dependency = declarations.package(name)
            if dependency is None or _IMPLIED.match(dependency.name):
                continue
            paths = environment.ownership.installed[dependency].files
            if any(path.endswith(".py") for path in paths):
                continue  # it may be there to be imported
            found = (environment.files.open(path) for path in paths if is_library_name(path))
            libraries = list({f: None for f in found if isinstance(f, NativeFile) and f.binary})
            if not libraries or not used.isdisjoint(libraries):
                continue
            if not any(_uses(file, library) for file in self._files for library in libraries):
                linked = (self._needers.get(os.path.basename(path), ()) for path in paths)
                linked_by = tuple({file: None for files in linked for file in files})
                binaries = filter(None, map(environment.files.binary, filter(_in_bin, paths)))
                has_programs = any(binary.kind is Kind.PROGRAM for binary in binaries)
                yield Unused(dependency, tuple(libraries), linked_by, has_programs)

    def _owners(self, name: str) -> list[Package]:
        """A link's owner counts as well as that of the file that it leads to."""
        environment = self._environment
        paths = environment.paths_named(name)
        reals = filter(None, map(environment.filesystem.real, paths))
        return list(filter(None, map(environment.ownership.owner, (*paths, *reals))))


def _uses(file: NativeFile, library: NativeFile) -> bool:
    if file.binary is None or library.binary is None:
        return False
    imports = file.binary.imports
    wanted = imports.keys[~imports.has(Trait.OWN)]
    # An import by ordinal has no name to match.
    named = map(str.lower, imports.labels) if library.binary.pe.ordinals else ()
    is_named = os.path.basename(library.path).lower() in named
    return is_named or len(library.binary.exports.join(wanted)[0]) > 0


def _in_bin(path: str) -> bool:
    return os.path.basename(os.path.dirname(path)) == "bin"
