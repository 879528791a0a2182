import random
import shutil
import subprocess
from pathlib import Path

import pytest

from symgraph.loader.glibc.cache import LibraryCache
from tests.loader.differential.bench import agreed
from tests.toolchain import library

X86_64 = 0x303
LDCONFIG = shutil.which("ldconfig") or "/sbin/ldconfig"


def made_by_ldconfig(root, layout):
    """The cache of a system whose libraries are in `root`/opt."""
    command = [LDCONFIG, "-r", root, "-c", layout, "-C", "/ld.so.cache", "/opt"]
    subprocess.run(command, check=True, capture_output=True)
    return (root / "ld.so.cache").read_bytes()


@pytest.mark.parametrize("layout", ["new", "compat"])
def test_the_best_supported_subfolder_wins(tmp_path, layout):
    levels = [f"glibc-hwcaps/x86-64-v{level}/" for level in (4, 3, 2)]
    for subfolder in ("", levels[0], levels[2]):
        library(tmp_path / "opt" / subfolder / "libfast.so.1")
    data = made_by_ldconfig(tmp_path, layout)
    for supported, expected in ((levels, levels[0]), (levels[1:], levels[2]), ([], "")):
        cache = LibraryCache(data, X86_64, tuple(supported))
        assert cache.get("libfast.so.1") == f"/opt/{expected}libfast.so.1"
    assert LibraryCache(data, 0xA03, ()).get("libfast.so.1") is None


def test_digits_in_a_name_compare_as_numbers(plain):
    (outcome,) = agreed(plain, "libm.so.06").outcomes
    assert outcome.root.binary.soname == "libm.so.6"


def test_a_damaged_cache_never_raises():
    sound, generator = Path("/etc/ld.so.cache").read_bytes(), random.Random(0)
    assert LibraryCache(sound, X86_64, ()).get("libc.so.6")
    for _ in range(150):
        start = generator.choice([b"", b"", b"ld.so-1.7.0\0"])
        data = bytearray(start + sound[: generator.choice([3, 30, 500, len(sound), len(sound)])])
        for _ in range(generator.randint(0, 20)):
            position = min(int(generator.expovariate(1 / 200)), len(data) - 1)
            data[position] = generator.randrange(256)
        found = LibraryCache(bytes(data), X86_64, ("tls/",)).get("libc.so.6")
        assert found is None or "\0" not in found
