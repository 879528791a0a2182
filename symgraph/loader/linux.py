"""What the glibc and musl loaders share: the kernel's part, and telling one from the other."""

import os
import posixpath
import tomllib
from dataclasses import dataclass
from functools import cache
from importlib.resources import files

from symgraph.binary.record import Binary, Defect, Dependency, Kind, Unreadable
from symgraph.binary.symbols import SymbolTable
from symgraph.environment.files import NativeFile
from symgraph.loader.failures import Failure, FileRefused, LibraryNotFound
from symgraph.loader.image import Attempt, Image
from symgraph.loader.process import Machine, Outcome

GLIBC = "glibc"
MUSL = "musl"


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
    table = tomllib.loads(files(__package__).joinpath("architectures.toml").read_text("utf-8"))
    return Architecture(**table.get(name, {}))


def libc_of(binary: Binary) -> str | None:
    """The C library that a file was linked against, if it shows."""
    names = [posixpath.basename(binary.interpreter or ""), *(d.name for d in binary.dependencies)]
    if any(name == "libc.so" or name.startswith(("ld-musl-", "libc.musl-")) for name in names):
        return MUSL
    if any(name.startswith(("ld-linux", "ld64.so.", "libc.so.6")) for name in names):
        return GLIBC
    return None


def other_libc(file: NativeFile, libc: str) -> str | None:
    """Completes "The file ..." if it was linked against another C library than `libc`."""
    theirs = libc_of(file.binary) if file.binary else None
    if theirs in (None, libc):
        return None
    return f"is built for {theirs}, and the process uses {libc}"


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


def empty_program(machine: Machine, *needs: str, path: str = "<program>") -> Image:
    """A program with no symbols of its own."""
    nothing = SymbolTable.of([])
    binary = Binary(
        target=machine.target,
        kind=Kind.PROGRAM,
        exports=nothing,
        imports=nothing,
        dependencies=tuple(map(Dependency, needs)),
    )
    return Image(path, NativeFile(path, binary), binary)


def execute(machine: Machine, path: str) -> Image | Failure:
    """The program at `path`, or why the kernel would not run it."""
    file = machine.files.open(path)
    if isinstance(file, int):
        message = f"{path}: {os.strerror(file)}"
        return LibraryNotFound(message=message, requester=None, name=path, attempts=())
    if isinstance(file.content, Unreadable):
        reason = file.content.reason
    elif file.content.target != machine.target:
        reason = f"is built for {file.content.target}, and the process is {machine.target}"
    else:
        return Image(path, file, file.content)
    message = f"{path}: cannot execute binary file: Exec format error"
    return FileRefused(message=message, requester=None, file=file, reason=reason)


def missing_interpreter(machine: Machine, program: Image) -> list[Failure]:
    """The failure of a program whose PT_INTERP leads nowhere.

    There is none on a host with no C library for the target: the program is meant for elsewhere.
    """
    name = program.binary.interpreter
    if not name or not any(system_interpreter(machine, libc) for libc in (GLIBC, MUSL)):
        return []
    folder = posixpath.dirname(machine.files.filesystem.locate(name))
    failure = LibraryNotFound(
        message=f"{program.path}: cannot execute: required file not found",
        requester=program,
        name=name,
        attempts=(Attempt("PT_INTERP", folder, program),),
    )
    return [failure]


def assumed_reason(count: int, libraries: list[str]) -> str:
    """Completes "The file ..." for imports that only assumed libraries could supply."""
    symbols = "1 symbol" if count == 1 else f"{count:,} symbols"
    names = ", ".join(libraries[:3]) + (", ..." if len(libraries) > 3 else "")
    return f"needs {symbols} that may come from what is not here to check: {names}"


def not_started(failure: Failure) -> Outcome:
    """The outcome of a program that `execute` gave no image for."""
    if isinstance(failure, FileRefused):
        content = failure.file.content
        if isinstance(content, Unreadable) and content.defect is Defect.UNREAD:
            return Outcome(root=None, unchecked=((failure.file, content.reason),))
    return Outcome(root=None, failures=(failure,))
