"""Writes tiny x64 DLLs directly: a linker would take minutes for the thousands that are needed."""

import struct

_SECTION = 0x1000
_MACHINES = {"x64": 0x8664, "x86": 0x14C, "arm64": 0xAA64}


class _Section(bytearray):
    def put(self, data):
        """Append it, and give its address."""
        self.extend(bytes(-len(self) % 8))
        self.extend(data)
        return _SECTION + len(self) - len(data)

    def text(self, text):
        return self.put(text.encode() + b"\0")

    def numbers(self, kind, *values):
        return self.put(struct.pack(f"<{len(values)}{kind}", *values))

    @property
    def end(self):
        return _SECTION + len(self)


def dll(exports, imports, module=None, python=None, machine="x64"):
    """`exports` maps a name to None, or to the `dll.name` that it is forwarded to.

    `imports` maps a DLL to names and ordinals. With `module`, it is an extension for `python`.
    """
    section = _Section()
    imports = {} if machine == "x86" else imports  # the tables below are those of 64 bits
    addresses = dict.fromkeys(exports, section.put(b"\xc3"))
    imports = imports | ({python: ["PyModuleDef_Init"]} if module else {})
    descriptors, slots = [], {}
    for library, wanted in imports.items():
        thunks = [1 << 63 | w if isinstance(w, int) else section.text(f"\0\0{w}") for w in wanted]
        lookup, slots[library] = (section.numbers("Q", *thunks, 0) for _ in range(2))
        descriptors += [lookup, 0, 0, section.text(library), slots[library]]
    import_table = section.numbers("I", *descriptors, *[0] * 5), 4 * len(descriptors) + 20
    if module:
        definition, start = section.put(bytes(256)), section.end
        # lea rcx, [definition]; jmp [PyModuleDef_Init]
        offsets = definition - start - 7, slots[python] - start - 13
        code = struct.pack("<3si2si", b"\x48\x8d\x0d", offsets[0], b"\xff\x25", offsets[1])
        addresses[f"PyInit_{module}"] = section.put(code)
    export_table = _exports(section, addresses, exports)
    section.extend(bytes(-len(section) % 0x200))
    return _headers(machine, len(section), export_table, import_table) + section


def _exports(section, addresses, forwards):
    """An address inside this table is that of a forwarder's text. Ordinals start at 1."""
    start, names = section.put(bytes(40)), sorted(addresses)
    targets = [section.text(forwards[n]) if forwards.get(n) else addresses[n] for n in names]
    tables = (
        section.numbers("I", *targets),
        section.numbers("I", *map(section.text, names)),
        section.numbers("H", *range(len(names))),
    )
    counts = (1, len(names), len(names))
    struct.pack_into("<12x7I", section, start - _SECTION, section.text("x.dll"), *counts, *tables)
    return start, section.end - start


def _headers(machine, size, exports, imports):
    image = _SECTION + size + -size % 0x1000
    if machine == "x86":
        kind, word, start = 0x2102, "I", struct.pack("<H26xI", 0x10B, 0x10000000)
    else:
        kind, word, start = 0x2022, "Q", struct.pack("<H22xQ", 0x20B, 0x180000000)
    optional = b"".join(
        [
            start,
            struct.pack("<IIH6xH6xII4xHH", 0x1000, 0x200, 6, 6, image, 0x200, 3, 0x100),
            struct.pack(f"<4{word}4xI", 1 << 20, 0x1000, 1 << 20, 0x1000, 16),
            struct.pack("<4I112x", *exports, *imports),
        ]
    )
    headers = b"".join(
        [
            struct.pack("<2s58xI4s", b"MZ", 64, b"PE"),
            struct.pack("<HH12xHH", _MACHINES[machine], 1, len(optional), kind),
            optional,
            struct.pack("<8s4I12xI", b".all", size, _SECTION, size, 0x200, 0xE0000060),
        ]
    )
    return headers.ljust(0x200, b"\0")
