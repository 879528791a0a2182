"""Unpacks an untrusted archive.

Only plain files are written while the archive is read, each under a name that was checked. Links
come last, so that nothing is ever written through one.
"""

import bz2
import hashlib
import os
import posixpath
import sys
import tarfile
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from io import BufferedIOBase
from pathlib import Path, PureWindowsPath
from typing import IO

from symgraph.environment.archives.refusal import RefusedError
from symgraph.environment.archives.tar import tar_members
from symgraph.environment.filesystem import is_under
from symgraph.environment.records import RecordedFile

if sys.version_info >= (3, 14):
    from compression.zstd import ZstdError, ZstdFile
else:
    from backports.zstd import ZstdError, ZstdFile

MAX_MEMBERS = 500_000
MAX_DEPTH = 100
MAX_BYTES = 20 << 30
MAX_GROWTH = 100
"""Above `ALWAYS_ALLOWED` bytes, an archive may unpack to at most this many times its size."""
ALWAYS_ALLOWED = 1 << 30
MAX_METADATA_BYTES = 100 << 20

CHUNK_BYTES = 1 << 20
# zipfile raises RuntimeError for a password.
_CORRUPTION_ERRORS = (
    *(zipfile.BadZipFile, tarfile.TarError, zlib.error, ZstdError),
    *(OSError, EOFError, LookupError, RuntimeError, ValueError),
)


class Quota:
    """Limits the bytes and members that one archive may unpack to."""

    def __init__(self, packed_bytes: int = 0) -> None:
        self.packed_bytes = packed_bytes
        """The size of the archive. For a stream, the bytes read so far."""
        self._bytes = self._members = 0

    def count(self, members: int, size: int) -> None:
        """Call this before writing, so that an archive over a limit is refused at once."""
        self._members += members
        self._bytes += size
        limit = min(MAX_BYTES, max(ALWAYS_ALLOWED, MAX_GROWTH * self.packed_bytes))
        if self._members > MAX_MEMBERS:
            raise RefusedError(f"has more than the limit of {MAX_MEMBERS:,} members")
        if self._bytes > limit:
            raise RefusedError(f"unpacks to more than its limit of {limit:,} bytes")


@contextmanager
def refusing_damage() -> Iterator[None]:
    try:
        yield
    except _CORRUPTION_ERRORS as error:
        cause = error.strerror if isinstance(error, OSError) and error.strerror else error
        raise RefusedError(f"cannot be unpacked: {cause}") from error


@dataclass
class Contents:
    """An archive's members, by their names in it."""

    folder: Path
    files: dict[str, RecordedFile] = field(default_factory=dict)
    links: dict[str, str] = field(default_factory=dict)

    def read_metadata(self, name: str) -> bytes:
        if (self.files[name].size or 0) > MAX_METADATA_BYTES:
            raise RefusedError(
                f"has metadata past the limit of {MAX_METADATA_BYTES:,} bytes: {name}"
            )
        return (self.folder / name).read_bytes()


def unpack(path: str, folder: Path) -> Contents:
    """Write the members of a wheel or conda package into `folder`."""
    if not os.path.isfile(path):
        raise RefusedError("is not a file" if os.path.exists(path) else "does not exist")
    if not path.endswith((".whl", ".conda", ".tar.bz2")):
        raise RefusedError("is not a wheel or conda package: a .whl, .conda or .tar.bz2 file")
    writer = _Writer(Contents(folder), Quota(os.path.getsize(path)))
    with refusing_damage(), open(path, "rb") as file:
        if path.endswith(".whl"):
            writer.add_zip(open_zip(file))
        else:
            for stream in _tar_streams(path, file):
                for member, source in tar_members(stream):
                    writer.add_tar_member(member, source)
        make_links(writer.contents.links, folder)
    return writer.contents


def make_links(links: Mapping[str, str], folder: Path) -> None:
    """Make symbolic links in the real folder `folder`, none of which may lead out of it."""
    for name, target in links.items():
        link = folder / name
        if os.path.realpath(link.parent) != str(link.parent):
            raise RefusedError(f"has a link inside another link: {name}")
        link.parent.mkdir(parents=True, exist_ok=True)
        link.symlink_to(target)
    for name, target in links.items():
        # A link's destination depends on other links, so create them all before checking.
        if not is_under(os.path.realpath(folder / name), str(folder)):
            raise RefusedError(f"has a link that leads out of it: {name} -> {target}")


def _tar_streams(path: str, file: IO[bytes]) -> Iterator[BufferedIOBase]:
    """The tar archives inside a conda package, decompressed."""
    if path.endswith(".tar.bz2"):
        yield bz2.BZ2File(file)
        return
    # The inner files keep their original names even if the package file was renamed.
    archive = open_zip(file)
    names = [name for name in archive.namelist() if name.endswith(".tar.zst")]
    if sorted(name.partition("-")[0] for name in names) != ["info", "pkg"]:
        raise RefusedError("is not a conda package: it needs one info and one pkg component")
    for name in names:
        yield ZstdFile(archive.open(name))


def open_zip(file: IO[bytes]) -> zipfile.ZipFile:
    """zipfile does not limit the memory that a block of bzip2 or LZMA takes to unpack."""
    archive = zipfile.ZipFile(file)
    for member in archive.infolist():
        if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise RefusedError(f"uses a compression other than deflate: {member.filename}")
    return archive


class _Writer:
    def __init__(self, contents: Contents, quota: Quota) -> None:
        self.contents = contents
        self._quota = quota

    def add_zip(self, archive: zipfile.ZipFile) -> None:
        """As in pip, a member that is marked as a link becomes a file that holds its target."""
        members = archive.infolist()
        self._quota.count(len(members), sum(member.file_size for member in members))
        for member in members:
            name = _safe_name(member.filename)
            if not member.is_dir():
                with archive.open(member) as source:
                    self._write(name, source)

    def add_tar_member(self, member: tarfile.TarInfo, source: IO[bytes] | None) -> None:
        self._quota.count(1, max(member.size, 0) + len(member.name) + len(member.linkname))
        name, contents = _safe_name(member.name), self.contents
        if member.issym():
            contents.links[name] = member.linkname
        elif member.islnk():
            original = _safe_name(member.linkname)
            if original not in contents.files:
                raise RefusedError(f"has a hard link to no file: {name} -> {original}")
            contents.files[name] = contents.files[original]
            # It may be installed as a copy.
            self._quota.count(0, contents.files[name].size or 0)
            os.link(contents.folder / original, self._prepare_path(name))
        elif source:
            self._write(name, source)
        elif not member.isdir():
            raise RefusedError(f"has a device or a pipe in it: {name}")

    def _write(self, name: str, source: IO[bytes]) -> None:
        digest = hashlib.sha256()
        with open(self._prepare_path(name), "wb") as file:
            while chunk := source.read(CHUNK_BYTES):
                digest.update(chunk)
                file.write(chunk)
            self.contents.files[name] = RecordedFile(digest.hexdigest(), file.tell())

    def _prepare_path(self, name: str) -> Path:
        path = self.contents.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.unlink(missing_ok=True)
        return path


def _safe_name(name: str) -> str:
    """A member's name, if it stays inside the folder on every system."""
    as_windows = PureWindowsPath(name)
    if as_windows.anchor or ".." in as_windows.parts:
        raise RefusedError(f"has a path that leads out of it: {name}")
    if len(as_windows.parts) > MAX_DEPTH:
        raise RefusedError(f"has a path deeper than the limit of {MAX_DEPTH} folders")
    return posixpath.normpath(name)
