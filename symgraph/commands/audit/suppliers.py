"""Which of an archive's absent dependencies could supply a library that it needs.

Nothing is fetched, so this guesses from similar names and from the files' search paths.
"""

import os
import re
from collections.abc import Iterable, Sequence
from functools import cached_property

from symgraph.commands.audit.dependencies import Declarations
from symgraph.environment.environment import Environment
from symgraph.environment.files import NativeFile
from symgraph.environment.records import canonical
from symgraph.model.known import any_of, read_table
from symgraph.model.package import Package

_KNOWN = read_table(__package__, "dependencies.toml")
_NO_LIBRARIES = any_of(_KNOWN["no_libraries"])
_WORD = re.compile(r"[a-z]{2,}\d?")
_VERSION = re.compile(r"([-.]?\d[\d.]*)?\.(so|dylib|dll)(\.\d.*)?$")


class Suppliers:
    def __init__(
        self,
        environment: Environment,
        declarations: Declarations,
        package: Package,
        files: Sequence[NativeFile],
    ) -> None:
        """`files` are the archive's own."""
        self._environment, self._package = environment, package
        self._binaries = [file.binary for file in files if file.binary]
        self._is_conda = package.manager == "conda"
        self._present, absent = declarations.closure(declarations.names(package))
        with_extras = declarations.closure(declarations.with_extras(package))[1]
        self.required = [n for n in absent if self._is_conda or not has_no_libraries(n)]
        """The required dependencies that are not installed and may have libraries."""
        self._optional = [n for n in with_extras if n not in absent and not has_no_libraries(n)]

    def of(self, library: str) -> list[str]:
        """The absent dependencies that might supply `library`."""
        if likely := self.likely(library) or self.extras(library):
            return likely
        return [] if self.is_expected_here(library) else self.required

    def is_expected_here(self, library: str) -> bool:
        """Whether an installed package is named like `library`, or has another version of it."""
        is_named = any(resemble(library, each.name) for each in self._present)
        return is_named or bool(self.other_versions(library))

    def likely(self, library: str) -> list[str]:
        return self._with_signs(library, self.required)

    def extras(self, library: str) -> list[str]:
        return self._with_signs(library, self._optional)

    def is_doubtful(self, library: str) -> bool:
        """Whether no dependency seems to supply any library. One that did might supply this too."""
        return not (self._is_conda or self._supplies_any or self.extras(library))

    def other_versions(self, library: str) -> list[NativeFile]:
        """The files of other packages that are this library under another version's name."""
        environment, stem = self._environment, _stem(library)
        names = (name for name in environment.library_names() if _stem(name) == stem)
        files = (file for name in names for file in environment.files_named(name))
        return [file for file in files if environment.owner(file) not in (None, self._package)]

    @cached_property
    def _supplies_any(self) -> bool:
        needs = {each.name for binary in self._binaries for each in binary.dependencies}
        at_hand = self._environment.paths_named
        return any(self.likely(name) for name in needs if not at_hand(name))

    def _with_signs(self, library: str, names: Iterable[str]) -> list[str]:
        needers = (b for b in self._binaries if any(d.name == library for d in b.dependencies))
        folders = {
            part
            for binary in needers
            for search_path in binary.search_paths
            for entry in search_path.folders
            if entry.startswith(("$", "@"))
            for part in entry.split("/")[1:]
        }
        folders = set(map(canonical, folders))
        return [name for name in names if resemble(library, name) or canonical(name) in folders]


def resemble(library: str, package: str) -> bool:
    """Whether the names look related, like `libarrow_python.so` and pyarrow."""
    stem, name = _stem(library).removeprefix("lib"), package.lower().removeprefix("lib")
    return any(
        word in other
        for text, other in ((stem, name), (name, stem))
        for word in _WORD.findall(text)
        if len(word) > 2 and word not in _KNOWN["common_words"]
    )


def _stem(library: str) -> str:
    return _VERSION.sub("", os.path.basename(library).lower())


def has_no_libraries(name: str) -> bool:
    return _NO_LIBRARIES.match(canonical(name)) is not None
