"""Reads one file of any format. Importing this imports LIEF, which is slow."""

import os
import stat
from collections.abc import Callable, Iterator
from dataclasses import replace

from symgraph.binary import codec, macho, magic, pe
from symgraph.binary.elf import reader as elf
from symgraph.binary.record import A_DIRECTORY, Content, Defect, Format, Unreadable, UnreadableError
from symgraph.binary.texts import has_texts, read_texts


def read(path: str) -> Content:
    """The file's record, or why it has none."""
    size = 0
    try:
        status = os.stat(path)
        size = status.st_size
        if stat.S_ISDIR(status.st_mode):
            return A_DIRECTORY
        if not stat.S_ISREG(status.st_mode):
            return Unreadable(Defect.UNREAD, "is a pipe, socket or device")
        return _parse(path, size)
    except UnreadableError as error:
        return Unreadable(error.defect, error.reason, size)
    except OSError as error:
        return Unreadable(Defect.UNREAD, f"cannot be read: {error.strerror}", size)


def serve(paths: Iterator[str], reply: Callable[[bytes], None]) -> None:
    """Runs in a worker."""
    for path in paths:
        reply(codec.encode(read(path)))


def _parse(path: str, size: int) -> Content:
    with open(path, "rb", buffering=0) as file:
        head = file.read(magic.HEAD_BYTES)
        if other := magic.describe_other(head, size):
            return other
        if magic.format_of(head) is Format.ELF:
            return elf.read(file)
        binary = macho.read(path) if magic.format_of(head) is Format.MACHO else pe.read(path)
        if not has_texts(binary):
            return binary
        texts = read_texts(file, binary, [(0, size)], [(0, size)])
    slices = tuple(replace(other, texts=texts) for other in binary.slices)
    return replace(binary, texts=texts, slices=slices)
