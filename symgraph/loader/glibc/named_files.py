"""The two cases in which a lookup depends on the library named in a version requirement.

Usually it does not: any file in scope may supply `f@V`. But before 2.30 the search stops at the
named library. And most releases crash if the symbol is found there and the library has no version
table.
"""

from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from symgraph.binary.record import Binary
from symgraph.binary.symbols import Rows, Trait
from symgraph.environment.files import NativeFile
from symgraph.loader.glibc.host import GlibcHost
from symgraph.loader.glibc.matching import choose
from symgraph.loader.glibc.versions import Versions, is_part_of_glibc
from symgraph.loader.image import Image
from symgraph.loader.lookup import Unbound

Known = Mapping[str | NativeFile, Image]


class FailingImports(NamedTuple):
    """Imports whose lookup fails or crashes at the library that they name."""

    library: Image
    rows: Rows
    crashes: bool


class NamedFiles:
    def __init__(self, host: GlibcHost, versions: Versions) -> None:
        self._host = host
        self._versions = versions
        self._groups = cache(self._group)

    def failing(self, image: Image, known: Known, scope: Sequence[Image]) -> list[FailingImports]:
        found = []
        for library, copies, unbound, crashes in self.risks(image, known):
            if library in scope:
                ahead = (
                    other
                    for other in scope[: scope.index(library)]
                    if other is not image or not copies
                )
                there, lacking = unbound.after(ahead).bind([library])
                groups = [binding.imports for binding in there] if crashes else [lacking.rows]
                found += [FailingImports(library, rows, crashes) for rows in groups if len(rows)]
        return found

    def risks(self, image: Image, known: Known) -> Iterator[tuple[Image, bool, Unbound, bool]]:
        """The imports that fail unless an image before their library defines them.

        Each group is (library, whether they are copies, imports, whether it would be a crash).
        """
        for name in self._versions.libraries(image.binary):
            library = known.get(name)
            if library is None:
                continue
            bare = not library.binary.elf.symbol_versions and self._host.asserts_version_table
            stops = self._host.stops_at_named_file and self._uses_simulated_glibc(image, library)
            for copies, unbound in self._groups(image.binary, name) if bare or stops else ():
                if bare:
                    yield library, copies, unbound, True
                if stops and len(unbound.after([library]).rows):
                    yield library, copies, unbound, False

    def _uses_simulated_glibc(self, image: Image, library: Image) -> bool:
        """False if either file belongs to another glibc than the one simulated.

        Symbols move between the parts of glibc from one release to the next.
        """
        host = self._host
        return host.version == host.installed or not (
            host.machine.is_host_file(image.file) or is_part_of_glibc(library.binary)
        )

    def _group(self, binary: Binary, library: str) -> list[tuple[bool, Unbound]]:
        """The imports that name `library`, with copy relocations set apart."""
        imports = binary.imports
        naming = np.array([label == library for label in imports.labels])[imports.libraries]
        naming &= ~self._versions.assumed_present(binary)
        return [
            (copies, Unbound(imports, rows, choose))
            for copies in (False, True)
            if len(rows := np.flatnonzero(naming & (imports.has(Trait.COPY) == copies)))
        ]
