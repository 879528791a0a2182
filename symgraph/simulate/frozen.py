"""The process of a PyInstaller app.

The program opens libpython with RTLD_GLOBAL. The imports that follow are bytecode in an archive,
which we do not read. But PyInstaller bundles only the extension modules that the app can import, so
each of them is an entry point.
"""

import os
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from symgraph.environment.files import NativeFile
from symgraph.environment.frozen import FrozenApp
from symgraph.loader.process import Mode
from symgraph.simulate.steps import Step
from symgraph.simulate.world import Run, World


@dataclass(frozen=True, eq=False, kw_only=True)
class FrozenWorld(World):
    app: FrozenApp

    @cached_property
    def start(self) -> Run:
        started = self.running(self.program).start
        if started.result.error:
            return replace(started, world=self)
        opened = started.then(Step(self.app.python_library, mode=Mode.NOW | Mode.GLOBAL))
        result = replace(opened.result, loads=started.result.loads + opened.result.loads)
        return replace(started, world=self, process=opened.process, result=result)

    def with_machine(self, **changes: Any) -> World:
        return replace(self, loader=super().with_machine(**changes).loader)

    def is_module(self, file: NativeFile) -> bool:
        name = os.path.basename(self.environment.found_at(file))
        is_tagged = name.endswith((".abi3.so", ".pyd")) or ".cpython-" in name
        return is_tagged or bool(file.binary and b"\0PyInit_" in file.binary.exports.strings)
