"""Turns a scenario into files, by way of assembly, as a C compiler would take ten times as long."""

import os
import shlex
import subprocess
from dataclasses import dataclass
from pathlib import Path

from tests.loader.differential.scenario import (
    FOLDERS,
    FUNCTIONS,
    THREAD_LOCALS,
    VARIABLES,
    VERSIONS,
    Definition,
    File,
)

INSTRUCTIONS = {
    "x86_64": {
        "call": "jmp {0}@PLT",
        "got": "pushq {0}@GOTPCREL(%rip)",
        "address": "mov ${0}, %eax",
        "static_tls": "mov {0}@gottpoff(%rip), %rax",
        "dynamic_tls": "lea {0}@tlsgd(%rip), %rdi",
        "tls_descriptor": "lea {0}@tlsdesc(%rip), %rax; call *{0}@tlscall(%rax)",
        "resolver": "lea 1f(%rip), %rax; 1: ret",
    },
    "aarch64": {
        "call": "b {0}",
        "got": "adrp x0, :got:{0}; ldr x0, [x0, :got_lo12:{0}]",
        "address": "adrp x0, {0}; add x0, x0, :lo12:{0}",
        "static_tls": "adrp x0, :gottprel:{0}; ldr x0, [x0, :gottprel_lo12:{0}]",
        "dynamic_tls": "adrp x0, :tlsgd:{0}; add x0, x0, :tlsgd_lo12:{0}",
        "tls_descriptor": "adrp x0, :tlsdesc:{0}; ldr x1, [x0, :tlsdesc_lo12:{0}]",
        "resolver": "adr x0, 1f; 1: ret",
    },
}
DT_FLAGS, DF_SYMBOLIC = 30, 2


@dataclass(frozen=True)
class Platform:
    """A real loader, and how to make and run programs for it."""

    name: str
    machine: str = "x86_64"
    compiler: tuple[str, ...] = ("cc",)
    binutils: str = ""
    interpreter: str | None = None
    """For a C library that is not installed: its loader, with the rest of it in the same folder."""
    emulator: str | None = None

    @property
    def leaks_failed_loads(self):
        """Before 2.31 a failed dlopen can leave a half-relocated library behind."""
        return self.name.startswith("glibc-") and self.name < "glibc-2.31"


class Builder:
    def __init__(self, platform, folder):
        self.platform = platform
        self.folder = Path(folder)
        self.folder.mkdir(parents=True, exist_ok=True)
        self.stubs = {}
        self.driver = self.folder / "driver.o"
        source = Path(__file__).with_name("driver.c")
        run([*platform.compiler, "-std=gnu11", "-fPIC", "-c", source, "-o", self.driver])

    def build(self, scenario, root):
        for folder in (*FOLDERS, "bin"):
            (root / folder).mkdir(parents=True)
        for library in scenario.libraries:
            self.library(library, root)
        self.program(scenario.program, root)
        for path, target in scenario.links.items():
            (root / path).symlink_to(target)
        sound = (root / scenario.libraries[0].path).read_bytes()
        spoiled = {
            "text": b"Not a library.\n" * 9,
            "short": b"libp0.so.1",
            "machine": sound[:18] + b"\x16\0" + sound[20:],
            "class": sound[:4] + b"\1" + sound[5:],
        }
        for path, kind in scenario.spoiled.items():
            (root / path).write_bytes(spoiled[kind])

    def library(self, file, root):
        path = root / file.path
        options = ["-shared", "-znoexecstack", *self.options(file, root)]
        if file.soname:
            options.append(f"-soname={file.soname}")
        if file.versions:
            script = self.folder / "versions.map"
            script.write_text("".join(f"{version} {{}};" for version in file.versions))
            options.append(f"--version-script={script}")
        if symbolic := "-zsymbolic" in options:
            options[options.index("-zsymbolic")] = "-znow"
        run([self.platform.binutils + "ld", self.assemble(file), *options, "-o", path])
        if symbolic:
            make_symbolic(path)

    def program(self, file, root):
        mode = [flag for flag in file.flags if flag.endswith("pie")]
        options = [option for option in self.options(file, root) if option not in mode]
        if interpreter := self.platform.interpreter:
            options += [f"--dynamic-linker={interpreter}", f"-rpath={os.path.dirname(interpreter)}"]
        options = ["--no-as-needed", "--export-dynamic", "-znoexecstack", *options]
        passed = [word for option in options for word in ("-Xlinker", option)]
        inputs = [self.driver, self.assemble(file)]
        run([*self.platform.compiler, *mode, *inputs, *passed, "-ldl", "-o", root / file.path])

    def options(self, file, root):
        options = [*file.flags, *(self.stub(n, n == file.versions_from) for n in file.needs)]
        if file.run_path:
            options.append("-rpath=" + ":".join(file.run_path).replace("{root}", str(root)))
        return options

    def stub(self, name, versioned):
        """A library to link against, which defines every symbol, in every version if asked."""
        if (name, versioned) not in self.stubs:
            versions = list(VERSIONS) * versioned
            definitions = [
                Definition(symbol, version=version)
                for symbol in FUNCTIONS + VARIABLES
                for version in ["", *(f"@{version}" for version in versions)]
            ]
            stub = File(
                f"stub{len(self.stubs)}.so", name, versions=versions, definitions=definitions
            )
            self.library(stub, self.folder)
            self.stubs[name, versioned] = str(self.folder / stub.path)
        return self.stubs[name, versioned]

    def assemble(self, file):
        output = self.folder / "file.o"
        run([self.platform.binutils + "as", "-o", output], assembly(file, self.platform.machine))
        return output


def assembly(file, machine):
    instructions, lines, calls = INSTRUCTIONS[machine], [], []
    hidden = {}
    for definition in file.definitions:
        lines += define(definition, instructions)
        if definition.version and not definition.version.startswith("@@"):
            hidden[definition.symbol] = label_of(definition)
    for number, reference in enumerate(file.references):
        name = hidden.get(reference.symbol, reference.symbol)
        if reference.version:
            name = f"needed_{name}"
            lines.append(f".symver {name}, {reference.symbol}@{reference.version}")
        if reference.weak:
            lines.append(f".weak {name}")
        if reference.use == "pointer":
            lines.append(f".data; .quad {name}")
        else:
            lines.append(f".text; use{number}: " + instructions[reference.use].format(name))
            calls += [f"use{number}"] * (reference.use == "call")
    lines.append('.data; .balign 8; .ascii "@@calls@"; .quad ' + ", ".join([*calls, "0"]))
    return "\n".join(dict.fromkeys(lines)) + "\n"


def label_of(definition):
    return definition.symbol + definition.version.replace("@", "_")


def define(definition, instructions):
    name, binding = label_of(definition), definition.binding
    if definition.symbol in FUNCTIONS:
        indirect = binding == "indirect"
        kind = "gnu_indirect_function" if indirect else "function"
        body = f".text; {name}: " + (instructions["resolver"] if indirect else "ret")
    elif definition.symbol in THREAD_LOCALS:
        kind = "tls_object"
        body = f'.section .tbss,"awT",%nobits; .balign 8; {name}: .zero {definition.size}'
    else:
        kind = "gnu_unique_object" if binding == "unique" else "object"
        body = f".data; .balign 8; {name}: .quad ."
    lines = [body, f".weak {name}" if binding == "weak" else f".globl {name}"]
    lines += [f".type {name}, %{kind}", f".size {name}, {definition.size}"]
    if binding == "protected":
        lines.append(f".protected {name}")
    if definition.version:
        lines.append(f".symver {name}, {definition.symbol}{definition.version}")
    return lines


def make_symbolic(path):
    """Set the flag afterwards: with -Bsymbolic the linker would leave the loader nothing to do."""
    data = bytearray(path.read_bytes())
    bind_now = DT_FLAGS.to_bytes(8, "little") + (8).to_bytes(8, "little")
    position = data.rfind(bind_now)
    if position < 0:  # the older tags: DT_BIND_NOW, which becomes DT_SYMBOLIC
        position = data.rfind((24).to_bytes(8, "little") + bytes(8))
        data[position] = 16
    else:
        data[position + 8] |= DF_SYMBOLIC
    path.write_bytes(data)


def run(command, text=""):
    done = subprocess.run(command, input=text, text=True, capture_output=True)
    if done.returncode:
        raise RuntimeError(f"{shlex.join(map(str, command))}\n{text}\n{done.stderr}")
