"""Reads and edits a process that waits for our answer. Each function raises OSError if denied."""

import ctypes
import errno
import os
import struct
from collections.abc import Mapping
from functools import lru_cache

from symgraph.commands.run.trace.seccomp import Stopped

_MOST_PIECES, _LONGEST_WRITE = 1024, 1 << 18
_PIECE = struct.Struct("QQ")
_ENVIRONMENT_FIELD = 47
"""Where env_start is in /proc/PID/stat, counted from the field after the name."""
_AT_SECURE = 23
_LOADER_KILOBYTES = range(32, 1024)

_libc = ctypes.CDLL(None, use_errno=True)
_buffer = ctypes.create_string_buffer(_LONGEST_WRITE)
_INTO_BUFFER = _PIECE.pack(ctypes.addressof(_buffer), _LONGEST_WRITE)
_ONE, _NO_FLAGS = ctypes.c_ulong(1), ctypes.c_ulong(0)


def read(pid: int, address: int, size: int) -> bytes:
    return _gather(pid, _PIECE.pack(address, size))


def written_by(call: Stopped) -> bytes:
    """The text that a `writev` was given."""
    count = min(call.pieces, _MOST_PIECES)
    if call.is_64_bit:
        return _gather(call.pid, read(call.pid, call.address, _PIECE.size * count))
    narrow = struct.iter_unpack("II", read(call.pid, call.address, 8 * count))
    return _gather(call.pid, b"".join(_PIECE.pack(*piece) for piece in narrow))


def proc_file(pid: int | str, name: str) -> bytes:
    with open(f"/proc/{pid}/{name}", "rb", buffering=0) as file:
        return file.read()


def variables_of(pid: int | str) -> dict[str, str]:
    """The variables that a process started with. The dict may be shared, so do not change it."""
    return _parsed(proc_file(pid, "environ"))


def rename_variables(pid: int, new_names: Mapping[str, str]) -> None:
    """Rename variables before the program starts. Each new name is as long as the old one."""
    environ = b"\0" + proc_file(pid, "environ")
    start = int(proc_file(pid, "stat").rpartition(b")")[2].split()[_ENVIRONMENT_FIELD])
    with open(f"/proc/{pid}/mem", "r+b", buffering=0) as file:
        for name, new_name in new_names.items():
            if (place := environ.find(f"\0{name}=".encode())) >= 0:
                os.pwrite(file.fileno(), new_name.encode(), start + place)


def file_at(pid: int, address: int) -> str:
    """The path of what is mapped there."""
    for line in proc_file(pid, "maps").splitlines():
        span, *_, path = line.split(maxsplit=5)
        start, end = (int(each, 16) for each in span.split(b"-"))
        if start <= address < end:
            return os.fsdecode(path)
    return ""


def is_privileged(call: Stopped) -> bool:
    """Whether the kernel tells its loader to ignore such variables, as for a setuid program."""
    pairs = struct.iter_unpack("QQ" if call.is_64_bit else "II", proc_file(call.pid, "auxv"))
    return (_AT_SECURE, 1) in pairs


def has_only_its_loader(pid: int) -> bool:
    """Whether only the loader is mapped. This needs no permission, and glibc alone is over 1 MB."""
    return int(proc_file(pid, "status").partition(b"VmLib:")[2][:9] or 0) in _LOADER_KILOBYTES


@lru_cache(maxsize=16)
def _parsed(environ: bytes) -> dict[str, str]:
    pairs = (os.fsdecode(entry).partition("=") for entry in environ.split(b"\0"))
    return {name: value for name, _, value in pairs if name}


def _gather(pid: int, pieces: bytes) -> bytes:
    count = ctypes.c_ulong(len(pieces) // _PIECE.size)
    size = _libc.process_vm_readv(pid, _INTO_BUFFER, _ONE, pieces, count, _NO_FLAGS)
    if size < 0:
        error = ctypes.get_errno() or errno.EIO
        raise OSError(error, os.strerror(error))
    return ctypes.string_at(_buffer, size)
