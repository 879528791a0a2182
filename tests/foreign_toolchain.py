"""Compiles tiny Mach-O and PE files with clang and lld, and loads them as symgraph would."""

import os
import random
import re
import subprocess
import tempfile
from functools import cache
from pathlib import Path

import pytest

from symgraph.binary.reader import read
from symgraph.binary.record import Format, Target
from symgraph.loader.process import Machine
from symgraph.loader.select import loader_for
from tests.toolchain import files

MAC = Target(Format.MACHO, "aarch64")
WINDOWS = Target(Format.PE, "x86_64")
# Earlier releases of lld cannot write chained fixups.
_OLDEST = {"ld64.lld": 16}


@cache
def find_tool(name):
    """The newest of `name` and Debian's `name-16` and so on, or None."""
    found = {}
    for folder in os.get_exec_path():
        for path in Path(folder).glob(f"{name}*"):
            if match := re.fullmatch(rf"{re.escape(name)}(?:-(\d+))?", path.name):
                found.setdefault(int(match[1] or _release(path)), str(path))
    return found[max(found)] if found and max(found) >= _OLDEST.get(name, 0) else None


def _release(path):
    if path.name not in _OLDEST:
        return 0
    said = subprocess.run([path, "--version"], capture_output=True, text=True).stdout
    return (re.findall(r"LLD (\d+)", said) or [0])[0]


def run(tool, *arguments, source=None):
    if find_tool(tool) is None:
        pytest.skip(f"needs LLVM's {tool}" + (f" {_OLDEST[tool]}+" if tool in _OLDEST else ""))
    command = [find_tool(tool), *map(str, arguments)]
    done = subprocess.run(command, input=source, text=True, capture_output=True)
    assert done.returncode == 0, done.stderr + done.stdout


@cache
def object_code(triple, source):
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch, "a.o")
        run("clang", "-target", triple, "-w", "-xc", "-c", "-", "-o", path, source=source)
        return path.read_bytes()


def defines(*names):
    return "".join(f"int {name}(void) {{ return 0; }}\n" for name in names)


def calls(*names):
    declared = "".join(f"int {name}(void);\n" for name in names)
    return declared + f"int uses(void) {{ return {' + '.join(f'{n}()' for n in names) or 0}; }}\n"


_LIBSYSTEM = """--- !tapi-tbd
tbd-version: 4
targets: [ arm64-macos, x86_64-macos, arm64-ios ]
install-name: /usr/lib/libSystem.B.dylib
exports:
  - targets: [ arm64-macos, x86_64-macos, arm64-ios ]
    symbols: [ dyld_stub_binder, _malloc ]
...
"""


def macho(path, source, *flags, rpaths=(), arch="arm64", platform=("macos", "11.0", "14.0")):
    """Link `source` and `flags` against libSystem. `platform` is a name, a minimum and an SDK."""
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch:
        code, system = Path(scratch, "a.o"), Path(scratch, "libSystem.tbd")
        code.write_bytes(object_code(f"{arch}-apple-{platform[0]}11", source))
        system.write_text(_LIBSYSTEM)
        flags += tuple(part for rpath in rpaths for part in ("-rpath", rpath))
        target = ("-arch", arch, "-platform_version", *platform)
        run("ld64.lld", *target, "--threads=1", code, *flags, system, "-o", path)
    return path


def dylib(path, source="", *flags, name=None, **options):
    """Its install name is `@rpath/` and the file's name, unless given."""
    name = name or f"@rpath/{Path(path).name}"
    return macho(path, source, "-dylib", "-install_name", name, *flags, **options)


def bundle(path, source="", *flags, **options):
    """An extension module, which leaves what it cannot find to a flat lookup."""
    source += defines(f"PyInit_{Path(path).name.partition('.')[0]}")
    return macho(path, source, "-bundle", "-undefined", "dynamic_lookup", *flags, **options)


def mac_program(path, source="", *flags, **options):
    return macho(path, source + defines("main"), *flags, **options)


def universal(path, *slices):
    run("llvm-lipo", "-create", *slices, "-output", path)
    return path


def dll(path, exports=(), imports=None, delayed=(), machine="x64", toolset=None):
    """A DLL, or for `.exe` a program.

    `exports` are as for /export: `f`, `f=other.g`, `f,@7,NONAME`. `imports` maps a DLL's name to
    lines of a .def file: `f`, `f @7 NONAME`. `toolset` is stamped in as the linker's version.
    """
    path, imports = Path(path), imports or {}
    path.parent.mkdir(parents=True, exist_ok=True)
    own = [export.partition(",")[0] for export in exports if "=" not in export]
    used = [line.split()[0] for lines in imports.values() for line in lines]
    triple, dlltool = {"x64": ("x86_64", "i386:x86-64"), "arm64": ("aarch64", "arm64")}[machine]
    with tempfile.TemporaryDirectory() as scratch:
        inputs = [Path(scratch, "a.obj")]
        source = defines(*own, "__delayLoadHelper2") + calls(*used)
        inputs[0].write_bytes(object_code(f"{triple}-pc-windows-msvc", source))
        for index, (library, lines) in enumerate(imports.items()):
            definition = Path(scratch, f"{index}.def")
            definition.write_text("\n".join([f"LIBRARY {library}", "EXPORTS", *lines]))
            inputs.append(definition.with_suffix(".lib"))
            run("llvm-dlltool", "-m", dlltool, "-d", definition, "-l", inputs[-1])
        is_program = path.suffix == ".exe"
        flags = ["/entry:uses", "/subsystem:console"] if is_program else ["/dll", "/noentry"]
        flags += [f"/export:{export}" for export in exports]
        flags += [f"/delayload:{library}" for library in delayed]
        flags += ["/opt:noref", "/threads:1", f"/implib:{scratch}/out.lib", f"/out:{path}"]
        run("lld-link", *inputs, *flags)
    if toolset:
        data = bytearray(path.read_bytes())
        start = int.from_bytes(data[0x3C:0x40], "little") + 26
        data[start : start + 2] = toolset
        path.write_bytes(data)
    return path


def patch(path, old, new):
    """Write what the linker will not, in place of bytes of the same length."""
    data = path.read_bytes()
    assert old in data
    assert len(old) == len(new)
    path.write_bytes(data.replace(old, new))


def loader(target, sysroot=None, mounts=(), **machine):
    return loader_for(Machine(files=files(sysroot, mounts), target=target, **machine))


def start(target, program=None, **machine):
    process, outcome = loader(target, **machine).start(program and str(program))
    assert outcome.error is None
    return process


def providers(process, image):
    """The name of the file that each import of `image` binds to."""
    return {
        name: Path(binding.provider.path).name
        for binding in process.bindings(image)
        for name in image.binary.imports.names(binding.imports)
    }


def resolved(outcome, name):
    """The real path of what the opened file's dependency `name` led to, or else the verdict."""
    (link,) = (link for link in outcome.links[outcome.root] if link.dependency.name == name)
    return Path(link.image.file.path) if link.image else link.via


def lacking(failure):
    return failure.requester.binary.imports.names(failure.rows)


def libraries(table):
    """The library that each symbol of a table names."""
    return {table.name(row): table.library(row) for row in range(len(table))}


def read_damaged(path, rounds):
    """What the file reads as, each time with three bytes changed that are not magic or padding."""
    sound, chance = path.read_bytes(), random.Random(1)
    used = [at for at, byte in enumerate(sound) if byte not in (0, 0xCC) and at > 3]
    for _ in range(rounds):
        damaged = bytearray(sound)
        for at in chance.sample(used, 3):
            damaged[at] = chance.randrange(256)
        path.write_bytes(damaged)
        yield read(str(path))
