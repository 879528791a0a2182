"""What each processor's ELF supplement calls the relocations that change how a symbol binds."""

from collections.abc import Mapping

from symgraph.binary.symbols import Trait

_NAMES = {
    3: "i686",
    8: "mips",
    20: "ppc",
    21: "ppc64",
    22: "s390x",
    40: "armv7l",
    43: "sparc64",
    62: "x86_64",
    183: "aarch64",
    190: "NVIDIA GPU",
    224: "AMD GPU",
    243: "riscv64",
    247: "BPF",
    258: "loongarch64",
}

_CALL = Trait.LAZY | Trait.SKIPS_STUBS
_TLS = Trait.SKIPS_STUBS
_STATIC = Trait.SKIPS_STUBS | Trait.STATIC_TLS
_DESCRIPTOR = Trait.SKIPS_STUBS | Trait.TLS_DESCRIPTOR
_GOT = Trait.THROUGH_GOT
_POWER = {19: Trait.COPY, 20: _GOT, 21: _CALL, 68: _TLS, 73: _STATIC, 78: _TLS}
_RISC = {4: Trait.COPY, 5: _CALL, 6: _TLS, 7: _TLS, 8: _TLS, 9: _TLS, 10: _STATIC, 11: _STATIC}

RELOCATION_TRAITS: Mapping[int, Mapping[int, Trait]] = {
    3: {
        5: Trait.COPY,
        6: _GOT,
        7: _CALL,
        14: _STATIC,
        35: _TLS,
        36: _TLS,
        37: _STATIC,
        41: _DESCRIPTOR,
    },
    20: _POWER,
    21: _POWER,
    22: {9: Trait.COPY, 10: _GOT, 11: _CALL, 54: _TLS, 55: _TLS, 56: _STATIC},
    40: {13: _DESCRIPTOR, 17: _TLS, 18: _TLS, 19: _STATIC, 20: Trait.COPY, 21: _GOT, 22: _CALL},
    62: {5: Trait.COPY, 6: _GOT, 7: _CALL, 16: _TLS, 17: _TLS, 18: _STATIC, 36: _DESCRIPTOR},
    183: {
        1024: Trait.COPY,
        1025: _GOT,
        1026: _CALL,
        1028: _TLS,
        1029: _TLS,
        1030: _STATIC,
        1031: _DESCRIPTOR,
    },
    243: {**_RISC, 12: _DESCRIPTOR},
    258: {**_RISC, 13: _DESCRIPTOR, 14: _DESCRIPTOR},
}
"""By e_machine, then relocation type. Any other type is a plain reference to an address."""


def machine_name(machine: int, little_endian: bool) -> str:
    name = _NAMES.get(machine, f"machine {machine}")
    return "ppc64le" if name == "ppc64" and little_endian else name
