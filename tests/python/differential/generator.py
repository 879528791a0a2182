"""Makes a site folder of random packages, which import each other, from a seed."""

import itertools
import posixpath
import random
import re
import textwrap
from dataclasses import dataclass, field
from importlib.machinery import EXTENSION_SUFFIXES

from tests.python.differential.binaries import MODULE_NAMES
from tests.python.differential.grammar import IDIOMS

PACKAGES = 10
"""In each site folder."""
OPAQUE_SHARE = 0.04
"""Of packages, those with a statement that only a run can decide."""
KINDS = {"good": 88, "giver": 4, "missing": 4, "needy": 2, "dependent": 2}
STANDARD_MODULES = """abc atexit collections contextlib ctypes dataclasses enum functools glob
    importlib importlib.machinery importlib.resources importlib.util logging os pathlib platform
    random re struct subprocess sys threading time typing warnings""".split()  # noqa: SIM905
_STANDARD_NAMES = {"Path": "pathlib", "CDLL": "ctypes"}
_BLANK = re.compile(r"(?m)^( *)\$(BODY\d?|PADDING)$|\$([a-z]+(?:_[a-z]+)?\d?)")


@dataclass
class Site:
    sources: dict[str, str] = field(default_factory=dict)
    binaries: dict[str, str] = field(default_factory=dict)
    """The kind of file at each path."""
    variables: dict[str, str] = field(default_factory=dict)
    trials: list[list[str]] = field(default_factory=list)
    """For each package, the imports of one process. The package's own is the last."""

    def write(self, folder, compiled):
        contents = {path: text.encode() for path, text in self.sources.items()}
        contents |= {path: compiled[kind] for path, kind in self.binaries.items()}
        for path, content in contents.items():
            (folder / path).parent.mkdir(parents=True, exist_ok=True)
            (folder / path).write_bytes(content)


@dataclass
class Module:
    folder: str
    """That of its package."""
    statements: list[str] = field(default_factory=list)


def generate(seed):
    return _Generator(seed).site


class _Generator:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.site = Site()
        self.numbers = itertools.count(1)
        self.names = [f"pkg{number}" for number in range(PACKAGES)]
        for number in range(PACKAGES):
            self.package(number)
        self.start_up()

    def chance(self, share):
        return self.random.random() < share

    def package(self, number):
        name = self.names[number]
        # Most imports lead to earlier packages. The rest make cycles.
        self.others = self.names if self.chance(0.1) else self.names[:number] or [name]
        self.extensions = iter(MODULE_NAMES)
        self.room = self.random.randint(6, 18)
        kinds = [None] * self.random.randint(2, 5) + ["opaque"] * self.chance(OPAQUE_SHARE)
        self.random.shuffle(kinds)
        self.module(name, "__init__", kinds)
        before = [self.random.choice(self.names)] if self.chance(0.15) else []
        self.site.trials.append([*(other for other in before if other != name), name])

    def start_up(self):
        for _ in range(self.random.randint(0, 2)):
            name, value = (self.expand(kind, None).strip('"') for kind in ("variable", "value"))
            self.site.variables[name] = value
        if self.chance(0.4):
            self.site.sources["settings.pth"] = f"import os, sys; {self.expand('start', None)}\n"
        if self.chance(0.2):
            self.site.sources["hook.pth"] = "# A folder, then code\nhooks\nimport start_hook\n"
            self.save("hooks/start_hook.py", [self.expand("start", None)])
        if self.chance(0.2):
            self.save("sitecustomize.py", [self.expand("start", None)])

    def module(self, folder, name, kinds):
        module = Module(folder, ['VERSION = "1.0"'])
        for kind in kinds:
            if self.chance(0.3):
                module.statements.append(self.expand("plain", module))
            module.statements.append(self.expand(kind or self.statement_kind(), module))
        self.save(f"{folder}/{name}.py", module.statements)

    def save(self, path, statements):
        text = "\n".join(statements)
        header = [f"import {n}" for n in STANDARD_MODULES if re.search(rf"(?<![\w.]){n}[.,]", text)]
        header += [
            f"from {module} import {name}"
            for name, module in _STANDARD_NAMES.items()
            if re.search(rf"(?<![\w.]){name}\(", text)
        ]
        self.site.sources[path] = "\n".join([*header, text.strip(), ""])

    def statement_kind(self):
        self.room -= 1
        return "structure" if self.room > 0 and self.chance(0.6) else "load"

    def expand(self, kind, module):
        """The text of a random idiom. What it needs beside that is added to the site."""
        idioms = IDIOMS[kind]
        if kind == "load" and self.room < 0:
            idioms = [i for i in idioms if not re.search(r"\$(BODY|module|subpackage)", repr(i))]
        (idiom,) = self.random.choices(idioms, [idiom.weight for idiom in idioms])
        blanks = {}
        for section, name, text in idiom.sections:
            if section == "top":
                self.define(text, module, blanks)
                continue
            path = posixpath.join(module.folder, self.fill(name, module, blanks)).lstrip("/")
            if section == "library":
                self.site.binaries[path] = self.kind()
            else:
                other = Module(module.folder)
                other.statements.append(self.fill(text, other, blanks))
                self.save(path, other.statements)
        return self.fill(idiom.text, module, blanks)

    def define(self, text, module, blanks):
        home = Module(module.folder) if self.chance(0.3) else module
        definitions = self.fill(text.strip(), home, blanks)
        home.statements.append(definitions)
        if home is not module:
            helper = f"_helpers{next(self.numbers)}"
            self.save(f"{module.folder}/{helper}.py", home.statements)
            names = re.findall(r"(?m)^(?:def |class |(?=\w+ =))(\w+)", definitions)
            module.statements.append(f"from .{helper} import {', '.join(names)}")

    def fill(self, text, module, blanks):
        def replacement(match):
            name = match[2] or match[3]
            if name not in blanks:
                blanks[name] = self.value(name.rstrip("0123456789"), module)
            return textwrap.indent(blanks[name], match[1] or "")

        return _BLANK.sub(replacement, text)

    def value(self, blank, module):  # noqa: C901
        number = next(self.numbers)
        match blank.split("_"):
            case ["n"]:
                return str(number)
            case ["BODY"]:
                count = 1 + self.chance(0.2)
                return "\n".join(self.expand(self.statement_kind(), module) for _ in range(count))
            case ["PADDING"]:
                lines = range(self.random.choice([30, 100, 400]))
                return "\n".join(f"option{line} = str({line}).zfill(4)" for line in lines)
            case ["package"]:
                return module.folder.replace("/", ".")
            case ["other"]:
                return self.random.choice(self.others)
            case ["module"]:
                self.module(module.folder, f"part{number}", [None] * self.random.randint(1, 2))
                return f"part{number}"
            case ["subpackage"]:
                self.module(f"{module.folder}/sub{number}", "__init__", [None])
                return f"sub{number}"
            case ["hidden", "import"]:
                statement = f"import {self.value('package', module)}.{self.value('ext', module)}"
                return statement.encode().hex()
            case ["ext", *kind]:
                name = next(self.extensions)
                self.site.binaries[f"{module.folder}/{name}{EXTENSION_SUFFIXES[0]}"] = self.kind(
                    *kind
                )
                return name
            case ["stem"]:
                return self.value("ext", module).removeprefix("_")
            case ["lib", "nested"]:
                return self.value("lib", Module(f"{module.folder}/lib"))
            case ["lib", *kind]:
                self.site.binaries[f"{module.folder}/libcore{number}.so"] = self.kind(*kind)
                return f"libcore{number}.so"
            case ["libstem"]:
                return self.value("lib", module).removeprefix("lib").removesuffix(".so")
        return self.expand(blank, module)

    def kind(self, wanted=None):
        return wanted or self.random.choices(list(KINDS), list(KINDS.values()))[0]
