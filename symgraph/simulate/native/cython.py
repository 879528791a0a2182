"""The extension modules that a Cython module imports as it starts.

If a string in the module is the dotted name of an installed extension module, that module is nearly
always imported at start-up. But the import may be inside a function, so its failure is never
certain.
"""

from dataclasses import replace
from functools import cache

from symgraph.binary.record import Binary
from symgraph.environment.names import is_library_name
from symgraph.python.loads import StepResult
from symgraph.python.runtime import PythonRuntime
from symgraph.python.session import PythonSession


class CythonImports:
    def __init__(self, runtime: PythonRuntime) -> None:
        self._find = cache(runtime.find_module)
        self._is_package = cache(self._is_package_uncached)
        self._modules: dict[Binary, list[str]] = {}

    def follow(self, session: PythonSession, result: StepResult) -> StepResult:
        """Import what the modules of a step import, and add those loads to its result."""
        if result.error:
            return result
        loads, unchecked, tried = list(result.loads), list(result.unchecked), set()
        for load in loads:
            root = None if load.outcome.failures else load.outcome.root
            for module in self._named_in(root.binary) if root else ():
                if module in tried or session.has_imported(module):
                    continue
                tried.add(module)
                more = session.import_module(module)
                unchecked += more.unchecked
                loads += (
                    replace(
                        each,
                        source=each.source or load.source,
                        certain=each.certain and load.certain and not each.outcome.failures,
                    )
                    for each in more.loads
                )
        return replace(result, loads=tuple(loads), unchecked=tuple(unchecked)) if tried else result

    def _named_in(self, binary: Binary) -> list[str]:
        if binary not in self._modules:
            self._modules[binary] = [*filter(self._is_extension, binary.texts.dotted_names)]
        return self._modules[binary]

    def _is_extension(self, name: str) -> bool:
        # Most dotted strings name a function or method. A cached test of the parent rejects them
        # fast.
        parent = name.rpartition(".")[0]
        return (not parent or self._is_package(parent)) and is_library_name(self._find(name) or "")

    def _is_package_uncached(self, name: str) -> bool:
        parent = name.rpartition(".")[0]
        if parent and not self._is_package(parent):
            return False
        path = self._find(name)
        return path is not None and not is_library_name(path)
