"""What the loader does with a file that it has opened: use it, skip it, or fail."""

from dataclasses import dataclass

from symgraph.binary.record import Binary, Defect, Format, Target, Unreadable
from symgraph.environment.files import NativeFile
from symgraph.loader.glibc.host import GlibcHost
from symgraph.loader.linux import BUS_ERROR
from symgraph.loader.process import built_for

_GNU_ABI = 3


@dataclass(frozen=True)
class GlibcRefusal:
    text: str
    """The loader's words."""
    reason: str
    """Completes the sentence "The file ..."."""
    by_name: bool = False
    """Whether the message uses the name that was asked for, and not the file's path."""


def is_passed_over(file: NativeFile, host: GlibcHost) -> bool:
    """Whether the search goes on as if the file were not there."""
    theirs, ours = file.content.target, host.machine.target
    if theirs is None or theirs.format is not Format.ELF or theirs == ours:
        return False
    if theirs.bits == ours.bits and theirs.little_endian != ours.little_endian:
        return host.multiarch
    return True


def refusal(file: NativeFile, host: GlibcHost, in_dlopen: bool) -> GlibcRefusal | None:
    """Why a file that ends the search cannot be mapped."""
    content, ours = file.content, host.machine.target
    if content.target not in (None, ours):
        reason = built_for(content.target, ours)
        if content.target and content.target.format is Format.ELF:
            order = "little" if ours.little_endian else "big"
            return GlibcRefusal(f"ELF file data encoding not {order}-endian", reason)
        return GlibcRefusal("invalid ELF header", reason)
    if isinstance(content, Unreadable):
        return _damage(content, ours)
    version = host.version_for(file)
    return (
        _wrong_abi(content, version)
        or _misaligned(content, version, host.cpu.page_size)
        or _not_a_library(content, version, in_dlopen)
    )


def wants_executable_stack(binary: Binary, host: GlibcHost) -> bool:
    wish = binary.elf.executable_stack
    return host.architecture.executable_stack if wish is None else wish


def _damage(content: Unreadable, ours: Target) -> GlibcRefusal:
    defect, reason = content.defect, content.reason
    if defect is Defect.DIRECTORY:
        return GlibcRefusal("cannot read file data: Is a directory", reason)
    if content.target is None:
        too_short = content.size < (64 if ours.bits == 64 else 52)
        return GlibcRefusal("file too short" if too_short else "invalid ELF header", reason)
    if defect is Defect.LINKER_INPUT:
        return GlibcRefusal("only ET_DYN and ET_EXEC can be loaded", reason)
    if defect is Defect.DEBUG_INFO:
        return GlibcRefusal("object file has no dynamic section", reason, by_name=True)
    if defect is Defect.TRUNCATED:
        return GlibcRefusal(BUS_ERROR, reason)
    return GlibcRefusal("damaged ELF file (the loader refuses it or crashes)", reason)


def _wrong_abi(binary: Binary, version: tuple[int, ...]) -> GlibcRefusal | None:
    elf = binary.elf
    if elf.os_abi not in (0, _GNU_ABI):
        return GlibcRefusal("ELF file OS ABI invalid", "is built for another operating system")
    newest = 0 if elf.os_abi != _GNU_ABI else 3 if version >= (2, 28) else 2
    if elf.abi_version > newest:
        return GlibcRefusal(
            "ELF file ABI version invalid", "asks for an unknown version of the ELF ABI"
        )
    return None


def _misaligned(binary: Binary, version: tuple[int, ...], page_size: int) -> GlibcRefusal | None:
    for segment in binary.elf.segments:
        skew = segment.address - segment.offset
        if version >= (2, 35):
            text = "address/offset not page-aligned" if skew % page_size else None
        elif segment.alignment % page_size:
            text = "alignment not page-aligned"
        else:
            text = "address/offset not properly aligned" if skew & (segment.alignment - 1) else None
        if text:
            reason = f"has a segment that cannot be mapped with pages of {page_size:,} bytes"
            return GlibcRefusal(f"ELF load command {text}", reason, by_name=True)
    return None


def _not_a_library(
    binary: Binary, version: tuple[int, ...], in_dlopen: bool
) -> GlibcRefusal | None:
    elf, program = binary.elf, "is a program, not a library"
    if elf.fixed_address:
        text, reason = "cannot dynamically load executable", program
    elif not elf.dynamic:
        text, reason = "object file has no dynamic section", "has no dynamic section"
    elif "PIE" in elf.flags and version >= (2, 30):
        text, reason = "cannot dynamically load position-independent executable", program
    elif "NOOPEN" in elf.flags and in_dlopen:
        text, reason = "shared object cannot be dlopen()ed", "is linked with -z nodlopen"
    else:
        return None
    return GlibcRefusal(text, reason, by_name=True)
