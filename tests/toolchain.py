"""Compiles tiny ELF libraries and programs, and opens them as symgraph would."""

import subprocess
from pathlib import Path

from symgraph.binary.cache import Cache
from symgraph.binary.store import Store
from symgraph.environment.files import Files
from symgraph.environment.filesystem import FileSystem

_built = {}
"""The bytes of each file that no other file went into, by its command and source."""


def program(path, source, *flags, needs=(), rpath=None, runpath=None, language="c"):
    """Compile `source` to `path`, linked against the libraries at the paths in `needs`."""
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    command = ["cc" if language == "c" else "c++", "-w", "-x", language, "-", "-x", "none"]
    command += ["-Wl,--no-as-needed,--allow-shlib-undefined", *needs, *flags]
    if rpath is not None:
        command += ["-Wl,--disable-new-dtags", f"-Wl,-rpath={rpath}"]
    if runpath is not None:
        command += ["-Wl,--enable-new-dtags", f"-Wl,-rpath={runpath}"]
    key = (*command, source)
    if key in _built:
        path.unlink(missing_ok=True)  # as the linker does, so a link to the old file keeps it
        path.touch(0o777)
        path.write_bytes(_built[key])
        return path
    subprocess.run([*command, "-o", path], input=source, text=True, check=True)
    if not needs and all(str(flag).startswith("-") and "/" not in str(flag) for flag in flags):
        _built[key] = path.read_bytes()
    return path


def library(path, source="", *flags, soname=None, versions=None, **options):
    """Like `program`. The SONAME is the file's name unless given; "" means none."""
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    flags = ["-shared", "-fPIC", *flags]
    if soname != "":
        flags.append(f"-Wl,-soname={soname or path.name}")
    script = path.with_name(f"{path.name}.map")
    if versions:
        script.write_text(versions)
        flags.append(f"-Wl,--version-script={script}")
    program(path, source, *flags, **options)
    script.unlink(missing_ok=True)
    return path


def files(sysroot=None, mounts=()):
    """A view of the disk that parses in this process and caches nothing."""
    return Files(FileSystem(sysroot and str(sysroot), map(str, mounts)), Store(Cache(None), jobs=0))
