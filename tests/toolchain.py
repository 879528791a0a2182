"""Compiles tiny ELF libraries and programs, and opens them as symgraph would."""

import subprocess
from pathlib import Path

from symgraph.binary.cache import Cache
from symgraph.binary.store import Store
from symgraph.environment.files import Files
from symgraph.environment.filesystem import FileSystem


def program(path, source, *flags, needs=(), rpath=None, runpath=None, language="c"):
    """Compile `source` to `path`, linked against the libraries at the paths in `needs`."""
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    command = ["cc" if language == "c" else "c++", "-w", "-x", language, "-", "-x", "none"]
    command += ["-o", path, "-Wl,--no-as-needed,--allow-shlib-undefined", *needs, *flags]
    if rpath is not None:
        command += ["-Wl,--disable-new-dtags", f"-Wl,-rpath={rpath}"]
    if runpath is not None:
        command += ["-Wl,--enable-new-dtags", f"-Wl,-rpath={runpath}"]
    subprocess.run(command, input=source, text=True, check=True)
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
