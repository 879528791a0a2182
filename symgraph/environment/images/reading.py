"""Reads an image from a `docker save` or OCI archive, a tar of a root, or an OCI folder.

An archive is read once, from start to end, so it may come through a pipe. Its manifest can be its
last member. So each layer is stored as it comes, and the layers are stacked afterwards.
"""

import gzip
import io
import os
import posixpath
import re
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import IO, Any

from symgraph.environment.archives.refusal import RefusedError
from symgraph.environment.archives.tar import tar_members
from symgraph.environment.archives.unpack import CHUNK_BYTES
from symgraph.environment.filesystem import FileSystem
from symgraph.environment.images.image import Image, RootFolder
from symgraph.environment.images.layers import Layer, Layers, Member, store_member
from symgraph.environment.images.manifest import Config, Start, choose_manifest
from symgraph.environment.images.storage import Storage, inside_path

if sys.version_info >= (3, 14):
    from compression.zstd import ZstdFile
else:
    from backports.zstd import ZstdFile

_SUFFIXES = (".tar", ".tar.gz", ".tgz", ".tar.zst", ".tzst", ".oci")
MAX_JSON_BYTES = 16 << 20
_BUFFER_BYTES = 256 << 10
_GZIP, _ZSTD = b"\x1f\x8b", b"\x28\xb5\x2f\xfd"
_BLOCK, _TAR_MARK = 512, slice(257, 262)
_BLOB = re.compile(r"/blobs/\w+/\w+|/[^/]+/layer\.tar|/[0-9a-f]{64}\.tar(\.gz)?")


def is_image(path: str) -> bool:
    """Whether it is an OCI folder, or a file that starts or is named like a tar archive."""
    disk = FileSystem()
    if not disk.is_file(path):
        is_pipe = os.path.exists(path) and path.startswith(("/dev/fd/", "/dev/stdin"))
        return path == "-" or is_pipe or disk.is_file(os.path.join(path, "oci-layout"))
    with suppress(OSError), disk.open(path) as file:
        return path.endswith(_SUFFIXES) or file.read(_BLOCK)[_TAR_MARK] == b"ustar"
    return path.endswith(_SUFFIXES)


def read_image(path: str, storage: Storage) -> Image:
    if os.path.isdir(path):
        return _read_folder(RootFolder(path), storage)
    if path == "-" and sys.stdin.isatty():
        raise RefusedError("is a terminal. Pipe an image in, as from `docker save`")
    with open(sys.stdin.fileno() if path == "-" else path, "rb", closefd=path != "-") as file:
        size = os.fstat(file.fileno()).st_size

        def note_progress(done: int) -> None:
            storage.packed_bytes = max(size, done)

        layers: dict[str, Layer] = {}
        members = _read_tar(_buffered(file, note_progress), storage, layers)
    outer = Layers([members], storage)
    if not layers and outer.is_dir("/etc"):  # as from `docker export`
        return Image(outer)

    def layer(name: str) -> Layer | None:
        """`docker save` stores a layer that is repeated as a link."""
        return layers.get(outer.real(name) or "")

    return _stacked(outer, layer, storage)


def _read_folder(folder: FileSystem, storage: Storage) -> Image:
    def layer(name: str) -> Layer | None:
        if not folder.is_file(name):
            return None
        storage.packed_bytes += folder.size(name)
        with folder.open(name) as file:
            return _read_tar(_buffered(file), storage)

    return _stacked(folder, layer, storage)


def _stacked(files: FileSystem, layer: Callable[[str], Layer | None], storage: Storage) -> Image:
    def read_json(name: str) -> bytes | None:
        if not files.is_file(name := inside_path(name)):
            return None
        if files.size(name) > MAX_JSON_BYTES:
            raise RefusedError(f"has metadata past the limit of {MAX_JSON_BYTES:,} bytes: {name}")
        return files.read_bytes(name)

    def required(name: str) -> Layer:
        if (found := layer(inside_path(name))) is None:
            raise RefusedError(f"lacks a layer, or has one that is no tar: {name.lstrip('/')}")
        storage.count(len(found) * (name in seen), 0)
        seen.add(name)
        return found

    seen: set[str] = set()
    manifest = choose_manifest(read_json)
    return _started(Layers(map(required, manifest.layers), storage), manifest.config)


def _started(disk: FileSystem, config: Config) -> Image:
    start = config.config or Start()
    settings = {name: text for name, _, text in (each.partition("=") for each in start.env or ())}
    user = (start.user or "0").partition(":")[0]
    accounts = (line.split(":") for line in disk.text_or_nothing("/etc/passwd").splitlines())
    home = next((row[5] for row in accounts if len(row) > 5 and user in (row[0], row[2])), "/")
    command = (*(start.entrypoint or ()), *(start.cmd or ()))
    folder = posixpath.join("/", start.working_dir or "")
    return Image(disk, {"HOME": home, **settings}, command, folder)


def _read_tar(
    packed: io.BufferedReader, storage: Storage, layers: dict[str, Layer] | None = None
) -> Layer:
    """With `layers`, the members that are layers are read too, and go there."""
    raw = _Source(_decompressed(packed).read, is_padded=True)
    stream, members, end = io.BufferedReader(raw, _BUFFER_BYTES), [], 0
    for member, source in tar_members(stream):
        end = member.offset_data + member.size
        if layers is not None and source and _BLOB.fullmatch(path := inside_path(member.name)):
            source = blob = _buffered(source)
            if _is_tar(blob.peek(_BLOCK)):
                layers[path] = _read_tar(blob, storage)
                storage.count(1, 0)
                members.append(Member(path, "file", os.devnull))
                continue
        members.append(store_member(member, source, storage))
    # tarfile takes a damaged header for the end, and a checksum is tested only at the real end.
    while rest := stream.read(CHUNK_BYTES):
        storage.count(0, len(rest))
        if rest.strip(b"\0"):
            raise RefusedError("cannot be unpacked: it has a damaged header")
    if raw.done % _BLOCK and raw.done != end:
        raise RefusedError("cannot be unpacked: it is cut short")
    return members


def _is_tar(start: bytes) -> bool:
    """An empty one is all zeros."""
    is_empty = start[:_BLOCK] == bytes(_BLOCK)
    return start.startswith((_GZIP, _ZSTD)) or start[_TAR_MARK] == b"ustar" or is_empty


def _decompressed(packed: io.BufferedReader) -> io.BufferedIOBase:
    start = packed.peek(len(_ZSTD))
    if start.startswith(_GZIP):
        return gzip.GzipFile(fileobj=packed)
    return ZstdFile(packed) if start.startswith(_ZSTD) else packed


def _buffered(source: IO[bytes], on_read: Callable[[int], None] | None = None) -> io.BufferedReader:
    """tarfile asks for 10 kB at a time, which is slow through a decompressor or another tar."""
    return io.BufferedReader(_Source(source.read, on_read), _BUFFER_BYTES)


class _Source(io.RawIOBase):
    def __init__(
        self,
        read: Callable[[int], bytes],
        on_read: Callable[[int], None] | None = None,
        is_padded: bool = False,
    ) -> None:
        """`is_padded` fills up the last block: umoci ends a layer at its last file's last byte."""
        self._read, self._on_read, self._is_padded = read, on_read, is_padded
        self.done = 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        chunk = self._read(len(buffer))
        self.done += len(chunk)
        if self._on_read:
            self._on_read(self.done)
        if self._is_padded and not chunk:
            chunk, self._is_padded = bytes(min(-self.done % _BLOCK, len(buffer))), False
        buffer[: len(chunk)] = chunk
        return len(chunk)
