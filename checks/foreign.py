"""Checks the macOS and Windows models on published wheels and conda packages.

    python -m checks.foreign FOLDER [tables] [wheels] [prefixes]

tables    imports and exports of every binary agree with LLVM's tools
wheels    `symgraph audit` finds the known faults, and no error in their sound twins
prefixes  conda prefixes scan with no error, and a deleted library is named

Needs pip, micromamba, llvm-objdump, llvm-nm and llvm-readobj, and 4 GB in FOLDER, which is reused.
"""

import re
import shutil
import subprocess
import zipfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from checks.harness import (
    Finding,
    Verdict,
    conda,
    download_wheel,
    errors,
    output_of,
    pip,
    report_of,
    run_parts,
    wheels_for,
)
from symgraph.binary import magic
from symgraph.binary.reader import read
from symgraph.binary.record import Binary, Defect, Format, Lookup, Unreadable

MAC, WINDOWS = ("3.9", "macosx_11_0_arm64"), ("3.11", "win_amd64")
WHEELS = {
    "mac torch 1.11": (*MAC, "torch==1.11.0"),
    "mac torch 1.12": (*MAC, "torch==1.12.1"),
    "mac torchvision": (*MAC, "torchvision==0.13.1"),
    "shiboken": ("3.11", "macosx_13_0_universal2", "shiboken6==6.10.0"),
    "windows torch": (*WINDOWS, "torch==2.9.1"),
    "windows torchvision 0.20": (*WINDOWS, "torchvision==0.20.1"),
    "windows torchvision 0.24": (*WINDOWS, "torchvision==0.24.1"),
    "qt": (*WINDOWS, "PyQt5-Qt5==5.15.2"),
}
# Each platform, and a library that importing numpy needs.
PREFIXES = {
    "osx-arm64": "lib/libgfortran.5.dylib",
    "osx-64": "lib/libgfortran.5.dylib",
    "win-64": "Library/bin/libcblas.dll",
}
APPLE_NAMES = {"aarch64": "arm64", "i686": "i386"}
Tables = tuple[set[tuple[str, str]], set[str]]
"""Imports as (library, symbol), and exports."""


def wheel(folder: Path, name: str) -> Path:
    python, platform, requirement = WHEELS[name]
    home = folder / "wheels" / name.replace(" ", "-")
    return download_wheel(home, *wheels_for(python, platform), requirement)


def unpacked(folder: Path, name: str) -> Path:
    archive = wheel(folder, name)
    home = archive.parent / "unpacked"
    if not home.exists():
        with zipfile.ZipFile(archive) as opened:
            opened.extractall(
                home, [n for n in opened.namelist() if not n.endswith((".h", ".lib"))]
            )
    return home


def prefix(folder: Path, platform: str) -> Path:
    home = folder / platform
    if not (home / "conda-meta").exists():
        create = partial(conda, home, "--platform", platform, "numpy", CONDA_OVERRIDE_OSX="13.0")
        try:
            create("python", "scipy")
        except subprocess.CalledProcessError:
            if platform != "osx-arm64":
                raise
            print(f"note  the channel has no scipy for {platform}, so its wheel is installed")
            shutil.rmtree(home, ignore_errors=True)
            create("python=3.11")
            site, options = home / "lib/python3.11/site-packages", ("--no-deps", "--no-compile")
            pip("install", *options, *wheels_for("3.11", "macosx_12_0_arm64"), "-t", site, "scipy")
    return home


def short_name(library: str) -> str:
    """A library as LLVM's Mach-O tools abbreviate it."""
    special: dict[str, str] = {Lookup.FLAT: "flat-namespace", Lookup.SELF: "this-image"}
    return special.get(library) or re.split(r"[._]", library.rpartition("/")[2])[0]


def macho_tables(path: Path, machine: str) -> Tables:
    arch = f"--arch={APPLE_NAMES.get(machine, machine)}"
    binds = output_of("llvm-objdump", "--macho", arch, "--bind", "--lazy-bind", path)
    imports = re.findall(r"^__\S+ +\S+ +0x\S+ +(?:pointer +\S+ +)?(\S+) +(\S+)", binds, re.M)
    if "LC_DYLD_CHAINED_FIXUPS" in output_of("llvm-objdump", "--macho", arch, "-p", path):
        # Not every llvm-objdump reads chained fixups, so these come from the symbol table.
        undefined = output_of("llvm-nm", arch, "-m", "-u", path)
        pairs = re.findall(r"external (\S+) \((?:from (\S+)|dynamically looked up)\)", undefined)
        imports = [(library or "flat-namespace", name) for name, library in pairs]
        exports = output_of("llvm-nm", arch, "-g", "-U", "-j", path).split()
    else:
        trie = output_of("llvm-objdump", "--macho", arch, "--exports-trie", path)
        exports = re.findall(r"^(?:0x\S+|\[re-export\]) +(\S+)", trie, re.M)
    return {(short_name(library), name) for library, name in imports}, set(exports)


def pe_tables(path: Path) -> Tables:
    imports, library = set(), ""
    for line in output_of("llvm-readobj", "--coff-imports", path).splitlines():
        if match := re.match(r"  Name: (.*)", line):
            library = match[1].lower()
        elif match := re.match(r" +Symbol: (.*) \((\d+)\)", line):
            imports.add((library, match[1] or f"#{match[2]}"))
    listed = output_of("llvm-readobj", "--coff-exports", path)
    exports = re.findall(r"Ordinal: (\d+)\n +Name: (.*)\n +(?!RVA: 0x0\n)\S", listed)
    return imports, {name or f"#{ordinal}" for ordinal, name in exports}


def own_tables(binary: Binary) -> Tables:
    table = binary.imports
    spell = short_name if binary.target.format is Format.MACHO else str.lower
    rows = [row for row in range(len(table)) if table.library(row) != Lookup.COALESCED]
    return {(spell(table.library(r)), table.name(r)) for r in rows}, set(binary.exports.names())


def differences(path: Path, binary: Binary) -> set[object]:
    is_macho = binary.target.format is Format.MACHO
    imports, exports = macho_tables(path, binary.target.machine) if is_macho else pe_tables(path)
    own_imports, own_exports = own_tables(binary)
    # The symbol table gives a library even for a symbol that dyld takes from any weak definition.
    coalesced = set(binary.imports.names()) - {name for _, name in own_imports}
    return {*(own_exports ^ exports), *(i for i in own_imports ^ imports if i[1] not in coalesced)}


def binaries(root: Path) -> Iterator[Path]:
    for path in sorted(root.rglob("*")):
        if path.is_file() and not path.is_symlink():
            with path.open("rb") as file:
                if magic.format_of(file.read(magic.HEAD_BYTES)) in (Format.MACHO, Format.PE):
                    yield path


def check_tables(folder: Path) -> Iterator[Verdict]:
    roots = {name: unpacked(folder, name) for name in WHEELS}
    for name, root in (roots | {name: prefix(folder, name) for name in PREFIXES}).items():
        files = symbols = 0
        for path in binaries(root):
            content = read(str(path))
            if isinstance(content, Unreadable):
                if content.defect not in (Defect.LINKER_INPUT, Defect.DEBUG_INFO):
                    yield False, f"{path} {content.reason}"
                continue
            files += 1
            for binary in (content, *content.slices):
                symbols += binary.symbol_count
                if wrong := differences(path, binary):
                    yield False, f"{path}: {len(wrong)} differ, such as {min(map(str, wrong))}"
        yield files > 0, f"{name}: compared {files} files and {symbols:,} symbols with LLVM"


def check_wheels(folder: Path) -> Iterator[Verdict]:
    def audit(name: str, companion: str) -> list[Finding]:
        return errors(report_of("audit", wheel(folder, name), "--with", wheel(folder, companion)))

    found = [
        f for f in audit("mac torchvision", "mac torch 1.11") if f["rule"] == "undefined-symbol"
    ]
    names = [symbol["demangled"] for finding in found for symbol in finding["symbols"]]
    related = [each["path"] for finding in found for each in finding["related"]]
    yield (
        any(name.startswith("c10::detail::maybe_wrap_dim_slow") for name in names)
        and any(path.endswith("libc10.dylib") for path in related),
        "macOS torchvision 0.13.1 expects maybe_wrap_dim_slow in torch 1.11.0's libc10.dylib",
    )
    yield not audit("mac torchvision", "mac torch 1.12"), "with torch 1.12.1 it has no error"
    found = audit("windows torchvision 0.20", "windows torch")
    missing = {symbol["name"] for finding in found for symbol in finding["symbols"] or ()}
    home, torch = unpacked(folder, "windows torchvision 0.20"), unpacked(folder, "windows torch")
    exports = {path.name: pe_tables(path)[1] for path in torch.glob("torch/lib/*.dll")}
    known = {
        path.name: {n for dll, n in pe_tables(path)[0] if dll in exports and n not in exports[dll]}
        for path in home.glob("torchvision/*.pyd")
    }
    yield (
        len(known["_C.pyd"]) == 4 and missing == set().union(*known.values()),
        f"Windows torchvision 0.20.1 lacks the {len(missing)} imports that LLVM shows, 4 in _C.pyd",
    )
    yield not audit("windows torchvision 0.24", "windows torch"), "0.24.1 has no error"
    report = report_of("audit", wheel(folder, "shiboken"))
    found = [f for f in errors(report) if f["rule"] == "platform-tag"]
    yield any("15.0" in f["message"] for f in found), "shiboken6 needs macOS 15.0, against its tag"


def check_prefixes(folder: Path) -> Iterator[Verdict]:
    for platform, library in PREFIXES.items():
        home = prefix(folder, platform)
        found = errors(report_of("scan", home, "--clean-env"))
        yield (
            not found,
            f"{platform} has no error {[finding['message'] for finding in found] or ''}",
        )
        path, aside = home / library, folder / "deleted"
        path.rename(aside)
        try:
            found = errors(report_of("scan", home, "--clean-env"))
        finally:
            aside.rename(path)
        named = [f for f in found if f["rule"] == "missing-library" and path.name in f["message"]]
        yield len(named) == len(found) == 1, f"{platform} without {path.name}: one error names it"


if __name__ == "__main__":
    run_parts(__doc__, tables=check_tables, wheels=check_wheels, prefixes=check_prefixes)
