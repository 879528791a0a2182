"""The real loaders that the models are compared with."""

import shutil

from tests.loader.differential.build import Platform

GLIBC = Platform("glibc")
MUSL = Platform("musl", compiler=("musl-gcc",))
AARCH64 = Platform(
    "aarch64",
    machine="aarch64",
    compiler=("aarch64-linux-gnu-gcc",),
    binutils="aarch64-linux-gnu-",
    interpreter="/usr/aarch64-linux-gnu/lib/ld-linux-aarch64.so.1",
    emulator=shutil.which("qemu-aarch64") or "qemu-aarch64",
)
