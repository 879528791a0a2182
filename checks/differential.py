"""Compare `symgraph load` with a real loader on random sets of libraries.

    python -m checks.differential --sets 1000 [--loader glibc|musl|aarch64|glibc-X.Y] [FOLDER]

musl needs musl-gcc, and aarch64 a cross compiler and qemu-user. Other releases of glibc are fetched
into FOLDER: 2.41 from Debian 13 with apt, and 2.17, 2.28, 2.34 and 2.39 from conda-forge with
micromamba. A set that disagrees is left in FOLDER, and `--first SEED --sets 1` makes it again.
"""

import re
import shutil
import sys
import tempfile
from collections import Counter
from pathlib import Path

from checks.harness import argument_parser, conda, run
from tests.loader.differential import platforms
from tests.loader.differential.build import Builder, Platform
from tests.loader.differential.compare import check

INSTALLED = {p.name: p for p in (platforms.GLIBC, platforms.MUSL, platforms.AARCH64)}
FETCHED = [f"glibc-{version}" for version in ("2.17", "2.28", "2.34", "2.39", "2.41")]


def from_conda_forge(name, folder):
    sysroot = folder / "x86_64-conda-linux-gnu/sysroot"
    if not sysroot.exists():
        conda(folder, name.replace("glibc-", "sysroot_linux-64="))
    options = [f"--sysroot={sysroot}", f"-B{sysroot}/usr/lib64"]
    options += [f"-L{sysroot}/lib64", f"-L{sysroot}/usr/lib64"]
    interpreter = f"{sysroot}/lib64/ld-linux-x86-64.so.2"
    return Platform(name, compiler=("cc", *options), interpreter=interpreter)


def from_debian(name, folder):
    """Unpack trixie's libc6, from the host's mirror, without touching the host's apt state."""
    interpreter = folder / "usr/lib/x86_64-linux-gnu/ld-linux-x86-64.so.2"
    if not interpreter.exists():
        sources = Path("/etc/apt/sources.list.d/debian.sources").read_text()
        mirror = re.search(r"^URIs:\s*(\S+)", sources, re.MULTILINE)[1]
        keyring = "/usr/share/keyrings/debian-archive-keyring.gpg"
        for part in ("lists/partial", "none"):
            (folder / part).mkdir(parents=True, exist_ok=True)
        (folder / "sources.list").write_text(f"deb [signed-by={keyring}] {mirror} trixie main\n")
        places = {"Etc::sourcelist": "sources.list", "Etc::sourceparts": "none"}
        places |= {"State::lists": "lists", "Cache": "cache"}
        apt = ["apt-get", "-qq", *(f"-oDir::{key}={folder / path}" for key, path in places.items())]
        run(*apt, "update")
        run(*apt, "download", "libc6/trixie", cwd=folder)
        run("dpkg-deb", "-x", next(folder.glob("libc6_*.deb")), folder)
    return Platform(name, interpreter=str(interpreter))


def compare(name, seeds, folder):
    """The number of sets that disagree."""
    fetch = from_debian if name == "glibc-2.41" else from_conda_forge
    platform = INSTALLED.get(name) or fetch(name, folder / name)
    work = folder / f"sets-{name}"
    shutil.rmtree(work, ignore_errors=True)
    builder, totals, disagreeing = Builder(platform, work / "stubs"), Counter(), 0
    for seed in seeds:
        differences, counts = check(seed, builder, work / str(seed))
        totals += counts
        if differences:
            disagreeing += 1
            print(f"set {seed}:", *differences, sep="\n  ", flush=True)
        else:
            shutil.rmtree(work / str(seed))
    compared = ", ".join(f"{count:,} {what.replace('_', ' ')}" for what, count in totals.items())
    print(f"{name}: {disagreeing} of {len(seeds):,} sets disagree ({compared})")
    return disagreeing


def main():
    parser = argument_parser(__doc__)
    parser.add_argument("folder", nargs="?", type=Path, help="default: a temporary one")
    parser.add_argument("--loader", choices=[*INSTALLED, *FETCHED], default="glibc")
    parser.add_argument("--sets", type=int, default=1000)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    arguments = parser.parse_args()
    seeds = range(arguments.first, arguments.first + arguments.sets)
    with tempfile.TemporaryDirectory() as temporary:
        folder = (arguments.folder or Path(temporary)).resolve()
        return 1 if compare(arguments.loader, seeds, folder) else 0


if __name__ == "__main__":
    sys.exit(main())
