"""Reads an Apptainer or Singularity image: a SIF file, or the bare SquashFS that it holds."""

import io
import lzma
import os
import struct
import sys
import zlib
from collections.abc import Callable, Iterator
from typing import IO, Any

from PySquashfsImage import SquashFsImage

from symgraph.environment.archives.refusal import RefusedError
from symgraph.environment.images.image import ContainerImage
from symgraph.environment.images.layers import Layers, Member
from symgraph.environment.images.storage import Storage, inside_path
from symgraph.model.finding import Unchecked

if sys.version_info >= (3, 14):
    from compression.zstd import ZstdDecompressor
else:
    from backports.zstd import ZstdDecompressor

_SQUASHFS = b"hsqs"
_HEADER = struct.Struct("<88x qq")
"""The number of descriptors, and where they start."""
_DESCRIPTOR = struct.Struct("<i ? 12x q 176x ii 376x")
"""The type, whether it is used, its offset, and for a partition its file system and its use."""
_PARTITION, _IS_SQUASHFS, _IS_SYSTEM, _IS_OVERLAY = 0x4004, 1, 2, 4
_USUAL_OFFSET, _MAX_DESCRIPTORS = 32768, 10_000
_MAX_RECORD_BYTES = 16 << 20
_DECOMPRESSORS: dict[int, Callable[[], Any]] = {
    1: zlib.decompressobj,
    4: lambda: lzma.LZMADecompressor(memlimit=256 << 20),
    6: ZstdDecompressor,
}
_TO_FOLDER = "Make a folder of it with `apptainer build --sandbox FOLDER IMAGE`, and scan that"


def read_sif(path: str, storage: Storage) -> ContainerImage:
    storage.packed_bytes = os.path.getsize(path)
    with open(path, "rb") as file:
        try:
            offset, has_overlay = (0, False) if file.read(4) == _SQUASHFS else _find_system(file)
            squashfs = _SquashFs(file, offset, storage)
            if offset + squashfs.size > storage.packed_bytes:
                raise EOFError("it is cut short")
            members = [*_members(squashfs.root, storage)]
        except (struct.error, lzma.LZMAError, AttributeError, TypeError, OverflowError) as error:
            raise RefusedError("cannot be unpacked: it is damaged or cut short") from error
    overlay = Unchecked("/", "the image has an overlay, whose changes were not read")
    return ContainerImage(Layers([members], storage), unchecked=(overlay,) if has_overlay else ())


def _find_system(file: IO[bytes]) -> tuple[int, bool]:
    """The offset of the main partition, and whether there is an overlay."""
    file.seek(0)
    count, start = _HEADER.unpack(file.read(_HEADER.size))
    if count == 0:
        return _USUAL_OFFSET, False
    file.seek(start)
    table = file.read(min(max(count, 0), _MAX_DESCRIPTORS) * _DESCRIPTOR.size)
    partitions = {
        use: (offset, system)
        for kind, is_used, offset, system, use in _DESCRIPTOR.iter_unpack(table)
        if is_used and kind == _PARTITION
    }
    offset, system = partitions.get(_IS_SYSTEM, (0, None))
    if system != _IS_SQUASHFS:
        raise RefusedError(f"is encrypted, or has no SquashFS as its system. {_TO_FOLDER}")
    return offset, _IS_OVERLAY in partitions


def _members(root: Any, storage: Storage) -> Iterator[Member]:
    pending = [("/", root)]
    for folder, directory in pending:
        for name, entry in directory.children.items():
            path = inside_path(f"{folder}/{name}")
            if entry.is_dir:
                pending.append((path, entry))
                yield Member(path, "folder")
            elif entry.is_symlink:
                yield Member(path, "link", storage.add_link(os.fsdecode(entry.inode._symlink)))
            elif entry.is_file:
                storage.count(0, entry.size)
                blocks = _Blocks(entry.iter_bytes(), entry.size)
                yield Member(path, "file", storage.add_file(blocks, bool(entry.mode & 0o111)))


class _Blocks(io.BytesIO):
    """A file's contents, a block at each read."""

    def __init__(self, blocks: Iterator[bytes], size: int) -> None:
        self._blocks, self._left = blocks, size

    def read(self, _: int | None = -1) -> bytes:
        block = next(self._blocks, b"")
        self._left -= len(block)
        if self._left < 0 or (self._left and not block):
            raise EOFError("a file has another size than its record says")
        return block


class _Decompressor:
    def __init__(self, number: int) -> None:
        if number not in _DECOMPRESSORS:
            raise RefusedError(f"is not compressed with gzip, xz or zstd. {_TO_FOLDER}")
        self._new = _DECOMPRESSORS[number]

    def uncompress(self, packed: bytes, _: int, most: int) -> bytes:
        decompressor = self._new()
        block: bytes = decompressor.decompress(packed, most + 1)
        if not decompressor.eof:
            raise EOFError("a block is damaged")
        return block


class _SquashFs(SquashFsImage):  # type: ignore[misc]
    """The library trusts its input, so this puts limits on what it reads."""

    def __init__(self, file: IO[bytes], offset: int, storage: Storage) -> None:
        self._storage, self._directory_reads = storage, 0
        super().__init__(file, offset, closefd=False)

    def _read_super(self) -> None:
        super()._read_super()
        header = self.sblk
        is_sound = header.block_log <= 20 and header.block_size == 1 << header.block_log
        if not is_sound or header.fragments * 16 > _MAX_RECORD_BYTES:
            raise ValueError("it has a damaged header")

    def _get_compressor(self, number: int) -> _Decompressor:
        return _Decompressor(number)

    def _read_xattrs_from_disk(self) -> None:
        """Skip extended attributes, which do not affect loading."""

    def _read_block(self, start: int, expected: int = 8192) -> Any:
        self._storage.count(0, 8192)
        return super()._read_block(start, 8192)

    def _read_metadata(self, blocks: Any, block: int, offset: int, length: int) -> Any:
        if length > _MAX_RECORD_BYTES:
            raise ValueError("it has a damaged record")
        return super()._read_metadata(blocks, block, offset, length)

    def _read_directory_data(self, block: int, offset: int, length: int) -> Any:
        self._directory_reads += 1
        self._storage.count(self._directory_reads % 2, length)  # an entry takes two reads
        return super()._read_directory_data(block, offset, length)

    def _opendir(self, block: int, offset: int) -> Any:
        directory = super()._opendir(block, offset)
        for entry in directory.entries:  # the library takes only UTF-8
            entry["name"] = entry["name"].decode(errors="replace").encode()
        return directory
