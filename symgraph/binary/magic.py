"""Tells from a file's first bytes what it is."""

import re

from symgraph.binary.record import Defect, Format, Unreadable

HEAD_BYTES = 1024
_SHORTEST_HEADER = 64
_THIN_MACHO = (b"\xcf\xfa\xed\xfe", b"\xce\xfa\xed\xfe", b"\xfe\xed\xfa\xcf", b"\xfe\xed\xfa\xce")
_FAT_MACHO = (b"\xca\xfe\xba\xbe", b"\xca\xfe\xba\xbf")
_FIRST_JAVA_VERSION = 45
_LINKER_SCRIPT = re.compile(rb"\b(GROUP|INPUT|OUTPUT_FORMAT)\s*\(|GNU ld script")
_LINK_AS_TEXT = re.compile(rb"([\w+./-]+\.(?:so|dylib)[\w.]*)\s*")


def format_of(head: bytes) -> Format | None:
    if head.startswith(b"\x7fELF"):
        return Format.ELF
    # A Java class has a universal file's magic, with its version in place of the slice count.
    is_fat = head.startswith(_FAT_MACHO) and int.from_bytes(head[4:8]) < _FIRST_JAVA_VERSION
    if is_fat or head.startswith(_THIN_MACHO):
        return Format.MACHO
    return Format.PE if head.startswith(b"MZ") and b"\0" in head else None


def describe_other(head: bytes, size: int) -> Unreadable | None:
    """Why a file is not a binary that we can read, or None if it is one."""
    if format_of(head) and size >= _SHORTEST_HEADER:
        return None
    if head.startswith((b"!<arch>\n", b"!<thin>\n")):
        return Unreadable(Defect.LINKER_INPUT, "is a static archive", size)
    if _LINKER_SCRIPT.search(head):
        return Unreadable(Defect.LINKER_INPUT, "is a linker script", size)
    if link := _LINK_AS_TEXT.fullmatch(head):
        reason = f"is a symbolic link to {link[1].decode()} that was saved as {size} bytes of text"
    elif head.startswith(b"version https://git-lfs"):
        reason = "is a Git LFS pointer, and its contents were never fetched"
    elif size == 0:
        reason = "is empty"
    elif size < _SHORTEST_HEADER:
        reason = f"has only {size} bytes, too few for a binary"
    else:
        reason = "is not a binary"
    defect = Defect.TOO_SHORT if size < _SHORTEST_HEADER else Defect.NOT_BINARY
    return Unreadable(defect, reason, size)
