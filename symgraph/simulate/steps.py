"""One thing that a process does: import a module, open a library, or run a script."""

import os
import re
from dataclasses import dataclass
from typing import Self

from symgraph.environment.filesystem import FileSystem
from symgraph.environment.names import is_library_name
from symgraph.loader.process import Mode
from symgraph.model.errors import SymgraphError
from symgraph.python.scripts.script import Script, is_script, read_script

_PREFIXES = {"global": Mode.GLOBAL, "lazy": Mode.LAZY, "deepbind": Mode.DEEPBIND}


@dataclass(frozen=True)
class Step:
    name: str
    is_module: bool = False
    mode: Mode = Mode.NOW
    script: Script | None = None

    @classmethod
    def parse(cls, text: str) -> Self:
        """Read `torch.nn`, `./liba.so`, `train.py` or `global:lazy:libb.so.1`."""
        name, mode = text, Mode.NOW
        while (prefix := name.partition(":")[0]) in _PREFIXES and ":" in name:
            mode |= _PREFIXES[prefix]
            name = name.removeprefix(f"{prefix}:")
        if is_script(name, FileSystem()):
            return cls(name, mode=mode, script=read_script(name, FileSystem()))
        is_module = not ("/" in name or os.sep in name or is_library_name(name))
        if is_module and not re.fullmatch(r"\w+(\.\w+)*", name):
            advice = "Give a module by the name that follows `import`, which may not be pip's name"
            if ":" in name:
                advice = "Only global:, lazy: or deepbind: may come before it"
            raise SymgraphError(f"{text}: a step is a module or a library, or a script. {advice}")
        return cls(name, is_module, mode)

    @property
    def flags(self) -> list[str]:
        """Which of `global`, `lazy` and `deepbind` the step uses."""
        return [prefix for prefix, mode in _PREFIXES.items() if mode in self.mode]

    def __str__(self) -> str:
        return ":".join([*self.flags, self.name])
