"""One installation of musl, read from its files. Its loader and its C library are one file."""

import posixpath
import re
from dataclasses import dataclass

from symgraph.loader.image import Image
from symgraph.loader.linux import architecture
from symgraph.loader.process import Machine

_DEFAULT_PATH = "/lib:/usr/local/lib:/usr/lib"
_RELEASE = re.compile(rb"\0(1\.\d{1,2}\.\d{1,2})(?:[-_][\w.-]{1,40})?\0")


@dataclass(frozen=True)
class MuslHost:
    machine: Machine
    interpreter: Image | None
    """None if there is no musl here for the target."""
    version: tuple[int, ...] | None = None
    system_path: str = ""


def read_host(machine: Machine, interpreter: Image | None) -> MuslHost:
    """The musl whose loader is `interpreter`."""
    if interpreter is None:
        return MuslHost(machine, None)
    filesystem = machine.files.filesystem
    prefix = posixpath.dirname(posixpath.dirname(interpreter.path))
    name = f"ld-musl-{architecture(machine.target.machine).musl}.path"
    try:
        system_path = filesystem.read_text(posixpath.join(prefix, "etc", name))
    except OSError:
        system_path = _DEFAULT_PATH
    release = _RELEASE.search(filesystem.read_bytes(interpreter.path))
    version = tuple(map(int, release[1].split(b"."))) if release else None
    return MuslHost(machine, interpreter, version, system_path)
