"""Chooses the loader for a process. Each loader is imported only when it is needed."""

from symgraph.binary.record import Binary, Format
from symgraph.loader.linux import GLIBC, MUSL, libc_of, system_interpreter
from symgraph.loader.process import Loader, Machine


def loader_for(machine: Machine, program: Binary | None = None, libc: str | None = None) -> Loader:
    """The loader that would run `program`. `libc` is `glibc` or `musl`, if the caller knows."""
    if machine.target.format is Format.ELF:
        return _linux_loader(machine, libc or (libc_of(program) if program else None))
    if machine.target.format is Format.MACHO:
        from symgraph.loader.dyld.loader import DyldLoader

        return DyldLoader(machine)
    from symgraph.loader.windows.loader import WindowsLoader

    return WindowsLoader(machine)


def _linux_loader(machine: Machine, libc: str | None) -> Loader:
    if libc is None and not machine.system_version and not system_interpreter(machine, GLIBC):
        libc = MUSL if system_interpreter(machine, MUSL) else GLIBC
    if libc == MUSL:
        from symgraph.loader.musl.loader import MuslLoader

        return MuslLoader(machine)
    from symgraph.loader.glibc.loader import GlibcLoader

    return GlibcLoader(machine)
