"""Random sets: a package of DLLs in several folders, and modules that load them one by one.

Every file of a set has its seed in its name, so that one process can try many sets in turn.
"""

import random
from pathlib import Path
from textwrap import indent

from checks.wine.dlls import dll

FOLDERS = ("one", "two", "three")
_HEADER = """import ctypes, os
from . import handles
HERE = os.path.dirname(__file__)
kernel32 = ctypes.WinDLL("kernel32")
load_ex = kernel32.LoadLibraryExW
kernel32.LoadLibraryW.restype = load_ex.restype = ctypes.c_void_p
"""
_FLAGS_FOR_A_NAME = (0, 0, 0x200, 0x400, 0x600, 0x1000)
_FLAGS_FOR_A_PATH = (*_FLAGS_FOR_A_NAME, 0x8, 0x8, 0x100, 0x500, 0x1100)


class RandomSet:
    def __init__(self, seed: int, site: Path, program_folder: Path, on_path: Path, python: str):
        self.name = f"set{seed}"
        self.steps: list[str] = []
        self._chance = chance = random.Random(seed)
        self._package, self._python = site / self.name, python
        self._names = [f"{self.name}_{letter}" for letter in "abcdef"[: chance.randint(3, 6)]]
        self._copies: list[Path] = []
        own = [self._package / folder for folder in ("", *FOLDERS)]
        for folder in own:
            folder.mkdir(parents=True)
        (self._package / "__init__.py").write_text("handles = []\n")
        for index, name in enumerate(self._names):
            count = chance.choice([1, 2, 2, 3, 3, 4])
            for folder in chance.sample([*own, program_folder, on_path], count):
                self._library(folder / f"{self._in_any_case(name)}.dll", self._names[index + 1 :])
        for number in range(chance.randint(3, 6)):
            changes = [self._change() for _ in range(chance.choice([0, 1, 1, 2]))]
            # In one statement, as the model goes on to the next after some exceptions.
            body = indent("\n".join([*changes, self._load(number)]), "    ")
            source = f"{_HEADER}def step():\n{body}\nstep()\n"
            (self._package / f"step{number}.py").write_text(source)
            self.steps.append(f"{self.name}.step{number}")

    def _library(self, path, later):
        chance = self._chance
        exports = {"f": None, "g": f"{chance.choice(later)}.f" if later else None}
        if chance.random() < 0.97:
            exports["h"] = None
        machine = self._pick((94, "x64"), (4, "x86"), (2, "arm64"))
        path.write_bytes(dll(exports, self._imports(later, [0, 0, 1, 1, 2]), machine=machine))
        if path.is_relative_to(self._package):
            self._copies.append(path.relative_to(self._package))

    def _imports(self, names, counts):
        chance = self._chance
        chosen = chance.sample(names, min(len(names), chance.choice(counts)))
        return {f"{self._in_any_case(n)}.dll": [chance.choice(["f", "g", "h", 1])] for n in chosen}

    def _in_any_case(self, name):
        return name.upper() if self._chance.random() < 0.15 else name

    def _folder(self):
        return f"os.path.join(HERE, {self._in_any_case(self._chance.choice(FOLDERS))!r})"

    def _change(self):
        folder = self._folder()
        return self._pick(
            (8, f"handles.append(os.add_dll_directory({folder}))"),
            (2, "if handles: handles.pop().close()"),
            (3, f"os.environ['PATH'] = {folder} + os.pathsep + os.environ['PATH']"),
            (2, f"os.environ['PATH'] += os.pathsep + {folder}"),
            (2, f"kernel32.SetDllDirectoryW({folder})"),
            (1, "kernel32.SetDllDirectoryW(None)"),
            (0.3, "os.add_dll_directory(os.path.join(HERE, 'absent'))"),
            (0.3, "os.add_dll_directory('one')"),
        )

    def _load(self, number):
        chance = self._chance
        if chance.random() < 0.25:
            module = f"{self.name}_module{number}"
            contents = dll({}, self._imports(self._names, [1, 1, 2]), module, self._python)
            (self._package / f"{module}.pyd").write_bytes(contents)
            load = f"from . import {module}"
        else:
            if self._copies and chance.random() < 0.5:
                parts = ", ".join(map(repr, chance.choice(self._copies).parts))
                what, flags = f"os.path.join(HERE, {parts})", chance.choice(_FLAGS_FOR_A_PATH)
            else:
                name = self._in_any_case(chance.choice(self._names)) + chance.choice([".dll", ""])
                what, flags = repr(name), chance.choice(_FLAGS_FOR_A_NAME)
            load = self._pick(
                (3, f"ctypes.CDLL({what})"),
                (1, f"ctypes.windll.LoadLibrary({what})"),
                (3, f"ctypes.CDLL({what}, winmode={flags:#x})"),
                (2, f"if not kernel32.LoadLibraryW({what}): raise ctypes.WinError()"),
                (
                    2,
                    f"if not load_ex({what}, None, {flags}): raise ctypes.WinError()",
                ),
            )
        if chance.random() < 0.25:
            return f"with os.add_dll_directory({self._folder()}):\n    {load}"
        return load

    def _pick(self, *options):
        weights, texts = zip(*options, strict=True)
        return self._chance.choices(texts, weights)[0]
