"""What the glibc and musl loaders share, and how to tell one from the other."""

import os
import posixpath
from collections.abc import Container, Iterable
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np

from symgraph.binary.record import Binary, Kind
from symgraph.binary.symbols import Rows
from symgraph.environment.files import NativeFile
from symgraph.environment.filesystem import FileSystem
from symgraph.environment.names import is_bundled_name
from symgraph.loader.image import ASSUMED, Image, Link
from symgraph.loader.process import Machine
from symgraph.model.known import read_table
from symgraph.model.text import count, listed

GLIBC = "glibc"
MUSL = "musl"
PATH = "path"
"""The only step of the search for a name with a slash."""
BUS_ERROR = "Bus error (the loader dies of SIGBUS, reading past the end of the file)"


class FoundLibrary(NamedTuple):
    """The file that a search found. The loader may still refuse it."""

    path: str
    file: NativeFile
    via: str
    owner: Image | None


@dataclass(frozen=True)
class Architecture:
    """An entry of architectures.toml."""

    glibc: str = ""
    musl: str = ""
    cache_flags: int = 3
    thread_header: int | None = None
    executable_stack: bool = False


@cache
def architecture(name: str) -> Architecture:
    return Architecture(**read_table(__package__, "architectures.toml").get(name, {}))


def libc_of(binary: Binary) -> str | None:
    """The C library that a file was linked against, if it shows."""
    names = [posixpath.basename(binary.interpreter or ""), *(d.name for d in binary.dependencies)]
    if any(name == "libc.so" or name.startswith(("ld-musl-", "libc.musl-")) for name in names):
        return MUSL
    if any(name.startswith(("ld-linux", "ld64.so.", "libc.so.6")) for name in names):
        return GLIBC
    return None


def may_be_host_library(name: str) -> bool:
    return "/" not in name and not is_bundled_name(name)


def find_interpreter(machine: Machine, name: str) -> Image | None:
    """The loader that a PT_INTERP of `name` means, if it is there and fits the machine."""
    # Unpacked packages lack the links from /lib and /lib64 into /usr that an installed system has.
    names = (name, "/usr" + name) if machine.files.filesystem.sysroot else (name,)
    for path in map(machine.files.filesystem.locate, names):
        file = machine.files.open(path)
        if isinstance(file, NativeFile) and file.binary and file.binary.target == machine.target:
            return Image(path, file, file.binary)
    return None


def system_interpreter(machine: Machine, libc: str) -> Image | None:
    """The host's own loader of that C library."""
    known = architecture(machine.target.machine)
    name = known.glibc if libc == GLIBC else f"/lib/ld-musl-{known.musl}.so.1"
    return find_interpreter(machine, name) if name else None


def origin_of(image: Image, filesystem: FileSystem) -> str:
    """The value of $ORIGIN. Links are resolved for a program, but not for a library.

    Only the last slash is removed, because the exact text appears in the loader's messages.
    """
    path = (filesystem.real(image.path) if image.binary.kind is Kind.PROGRAM else "") or image.path
    folder = path.removesuffix(os.path.basename(path))
    return folder[:-1] or folder


def without_assumed(
    image: Image,
    rows: Rows,
    links: Iterable[Link],
    on_disk: Container[object],
    unchecked: list[tuple[NativeFile, str]],
) -> Rows:
    """Keep the unbound imports in `rows` that cannot come from an assumed library.

    The others go to `unchecked`. An import that names a library in `on_disk` always stays.
    """
    assumed = list(dict.fromkeys(link.dependency.name for link in links if link.via == ASSUMED))
    if not assumed:
        return rows
    imports = image.binary.imports
    certain = np.array([label in on_disk for label in imports.labels])[imports.libraries[rows]]
    if names := len(np.unique(imports.keys[rows[~certain]])):
        symbols = count(names, "symbol")
        reason = (
            f"needs {symbols} that may come from libraries that are not here: {listed(assumed)}"
        )
        unchecked.append((image.file, reason))
    kept: Rows = rows[certain]
    return kept
