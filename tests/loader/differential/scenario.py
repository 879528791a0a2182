"""Random sets of tiny libraries, with a program and the steps that it takes.

Names of files and symbols come from small pools, so that they collide often. Most needs can be met,
so that most loads get as far as binding.
"""

import random
from dataclasses import dataclass, field, replace

FOLDERS = ("a", "b", "c")
NAMES = tuple(f"libp{number}.so" for number in range(7))
VERSIONS = ("V1", "V2", "V3")
FUNCTIONS = ("fn0", "fn1", "fn2", "fn3")
VARIABLES = ("var0", "var1", "var2")
THREAD_LOCALS = ("tls0", "tls1")
SYMBOLS = FUNCTIONS + VARIABLES + THREAD_LOCALS


@dataclass(frozen=True)
class Definition:
    symbol: str
    binding: str = "global"
    """Or `weak`, `unique`, `protected`, `indirect`."""
    version: str = ""
    """`@V1`, `@@V1` or none."""
    size: int = 8


@dataclass(frozen=True)
class Reference:
    symbol: str
    use: str
    """A key of an architecture's instructions in build.py, or `pointer`."""
    weak: bool = False
    version: str = ""


@dataclass
class File:
    path: str
    soname: str | None = None
    needs: list[str] = field(default_factory=list)
    versions_from: str | None = None
    """The one of `needs` that its versioned references name."""
    versions: list[str] = field(default_factory=list)
    definitions: list[Definition] = field(default_factory=list)
    references: list[Reference] = field(default_factory=list)
    run_path: list[str] = field(default_factory=list)
    flags: list[str] = field(default_factory=list)


@dataclass
class Scenario:
    """Paths are relative to the set's folder, which `{root}` stands for."""

    libraries: list[File]
    program: File
    links: dict[str, str]
    spoiled: dict[str, str]
    """Files that are no use: `text`, `short`, `machine` or `class`."""
    variables: dict[str, str]
    steps: list[str]


class Generator(random.Random):
    def __init__(self, seed, loader):
        super().__init__(seed)
        self.loader = loader
        self.musl = loader == "musl"
        # glibc 2.17 sorts cycles by uninitialised memory, never relocates the target of a filter
        # that dlopen names, and binds TLS descriptors lazily.
        self.modern = loader != "glibc-2.17"
        self.tls_uses = ["dynamic_tls", "static_tls"] + ["tls_descriptor"] * self.modern

    def scenario(self):
        self.names = NAMES[: self.randint(3, len(NAMES))]
        self.versioned = self.chance(0.5)
        self.symbols = SYMBOLS if self.chance(0.3) else FUNCTIONS + VARIABLES
        paths = [
            f"{folder}/{name}"
            for name in self.names
            for folder in self.sample(FOLDERS, self.choice([1, 1, 1, 2, 2, 3]))
        ]
        self.libraries = [self.library(path) for path in paths]
        for library in self.libraries:
            self.add_references(library, self.randint(2, 7), risk=0.05)
        if self.modern and self.chance(0.25):  # Only one, as glibc crashes on a cycle of filters.
            kind = self.choice(["filter", "auxiliary"])
            self.choice(self.libraries).flags.append(f"--{kind}={self.choice(self.names)}")
        free = [f"{f}/{name}" for f in FOLDERS for name in self.names if f"{f}/{name}" not in paths]
        self.shuffle(free)
        links = {path: self.link_target(path, paths) for path in free[:2] if self.chance(0.2)}
        kinds = ["text", "short"] + ["machine", "class"] * (not self.musl)
        spoiled = {path: self.choice(kinds) for path in free[2:4] if self.chance(0.1)}
        steps = [self.step([*paths, *links]) for _ in range(self.randint(3, 8))]
        return Scenario(
            self.libraries, self.program(), links, spoiled, self.variables(paths), steps
        )

    def chance(self, probability):
        return self.random() < probability

    def link_target(self, link, paths):
        alike = [path for path in paths if path[1:] == link[1:]]
        return "../" + self.choice(paths if self.modern else alike)

    def library(self, path):
        name = path.partition("/")[2]
        library = File(
            path, self.choices([name, None, self.choice(self.names)], [8, 1, self.modern])[0]
        )
        later = self.names[self.names.index(name) + 1 :]
        pool = self.names if self.modern and self.chance(0.15) else later
        library.needs = self.sample(pool, min(len(pool), self.randint(0, 3)))
        if self.chance(0.03):
            library.needs.append(self.choice(["libabsent.so", f"$ORIGIN/../a/{self.names[-1]}"]))
        if self.versioned and self.chance(0.85):
            library.versions = list(VERSIONS[: self.choice([1, 2, 3, 3, 3, 3, 3, 3])])
        for symbol in self.sample(self.symbols, self.randint(2, 6)):
            library.definitions += self.definitions(symbol, library.versions)
        self.add_run_path(library, 0.8)
        options = {"-znow": 0.15, "-zsymbolic": 0.12, "--hash-style=sysv": 0.1, "-znodlopen": 0.01}
        options |= {"-zexecstack": 0.02}
        if self.musl:  # It crashes on filling in a put-off reference in read-only memory.
            library.flags.append("-znorelro")
        library.flags += [flag for flag, probability in options.items() if self.chance(probability)]
        return library

    def definitions(self, symbol, versions):
        if symbol in THREAD_LOCALS:
            return [Definition(symbol, size=self.choice([8, 200, 400, 900, 1600]))]
        special = ["unique"] * 6 if symbol in VARIABLES else ["indirect"]
        binding = self.choice(["global"] * 5 + ["weak", "weak", "protected", *special])
        if not versions or self.chance(0.2):
            return [Definition(symbol, binding)]
        chosen = self.sample(versions, self.randint(1, min(2, len(versions))))
        marks = [self.choice(["@@", "@@", "@"]), "@"]
        return [Definition(symbol, binding, m + v) for m, v in zip(marks, chosen, strict=False)]

    def add_run_path(self, file, probability):
        if not self.chance(probability):
            return
        forms = ["$ORIGIN/../{}", "$ORIGIN/../{}/", "${{ORIGIN}}/../{}", "{{root}}/{}", "{}"]
        folders = self.sample(FOLDERS, self.choice([1, 2, 3, 3, 3, 3, 3, 3]))
        file.run_path = [self.choice(forms).format(folder) for folder in folders]
        if self.chance(0.3):
            extra = self.choice(["$ORIGIN"] * 8 + ["{root}/absent", "$ORIGIN/$LIB"])
            file.run_path.insert(self.randint(0, len(folders)), extra)
        file.flags.append(self.choice(["--enable-new-dtags", "--disable-new-dtags"]))

    def add_references(self, file, count, risk):
        """What it or its dependencies may define, and with chance `risk` anything."""
        nearby = [other for other in self.libraries if other.path.partition("/")[2] in file.needs]
        likely = [d for other in (file, *nearby) for d in other.definitions]
        own = {definition.symbol for definition in file.definitions}
        named = [name for name in file.needs if name in self.names]
        file.versions_from = self.choice(named) if named and self.versioned else None
        for symbol in self.sample(self.symbols, count):
            known = [definition for definition in likely if definition.symbol == symbol]
            if symbol in THREAD_LOCALS:
                if known:
                    file.references.append(Reference(symbol, self.choice(self.tls_uses)))
                continue
            weak = symbol not in own and not self.chance(0.7 if known else risk)
            version = ""
            if file.versions_from and symbol not in own and self.chance(0.5):
                version = self.choice([d.version.lstrip("@") for d in known] or VERSIONS)
            uses = ["got", "pointer"] + ["call", "call"] * (symbol in FUNCTIONS)
            chosen = self.choices(uses, k=self.randint(1, 2))
            indirect = any(d.symbol == symbol and d.binding == "indirect" for d in file.definitions)
            by_address = indirect or ("pointer" in chosen and symbol in FUNCTIONS)
            if self.loader == "aarch64" and by_address:
                chosen.append("call")  # The linker makes a PLT entry, which only a call shows.
            for use in dict.fromkeys(chosen):
                file.references.append(Reference(symbol, use, weak, version))

    def program(self):
        program = File(
            "bin/driver", needs=self.sample(self.names[-2:], self.choice([0, 0, 1, 1, 2]))
        )
        plain = FUNCTIONS + VARIABLES
        program.definitions = [Definition(s) for s in self.sample(plain, self.randint(0, 2))]
        self.add_run_path(program, 0.95 if program.needs else 0.6)
        fixed = self.chance(0.5)
        program.flags.append("-no-pie" if fixed else "-pie")
        if program.needs:
            self.add_references(program, 2, risk=0.02)
            references = [r for r in program.references if r.symbol in plain]
            # Taking an address outright gives a copy relocation or a canonical PLT entry.
            taken = [r for r in references if fixed and not r.weak]
            references += [replace(r, use="address") for r in taken]
            references += [replace(r, use="call") for r in taken if r.symbol in FUNCTIONS]
            program.references = references
        return program

    def variables(self, paths):
        variables = {}
        if self.chance(0.45):
            forms = ["{{root}}/{}"] * 4 + ["$ORIGIN/../{}", "./{}"]
            folders = [
                self.choice(forms).format(f) for f in self.sample(FOLDERS, self.randint(1, 3))
            ]
            variables["LD_LIBRARY_PATH"] = self.choice("::::;").join(folders)
        if self.chance(0.12):
            variables["LD_PRELOAD"] = self.choice(": ").join(
                map(self.name, self.sample(paths[-3:], self.randint(1, 2)))
            )
        if self.chance(0.1):
            variables[self.choice(["LD_BIND_NOW", "LD_DYNAMIC_WEAK"][: 1 + self.modern])] = "1"
        return variables

    def step(self, paths):
        prefixes = {"global:": 0.35, "lazy:": 0.3, "deepbind:": 0.15}
        chosen = [prefix for prefix, probability in prefixes.items() if self.chance(probability)]
        return "".join(chosen) + self.name(self.choice(paths))

    def name(self, path):
        return path.partition("/")[2] if self.chance(0.25) else "{root}/" + path
