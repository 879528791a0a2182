"""The Windows loader on one machine."""

from functools import cache
from types import MappingProxyType

from symgraph.loader.emulation import EmulatingLoader
from symgraph.loader.image import Image
from symgraph.loader.process import Machine, Outcome, Process
from symgraph.loader.two_level import by_library
from symgraph.loader.windows.process import WindowsProcess
from symgraph.loader.windows.search import WindowsSearch


class WindowsLoader(EmulatingLoader):
    EMULATES = MappingProxyType({"x86_64": ("i686",), "aarch64": ("x86_64", "i686")})
    REFUSAL = "%1 is not a valid Win32 application"
    SYSTEM_FOLDER = "C:\\Windows\\System32"

    def __init__(self, machine: Machine) -> None:
        super().__init__(machine)
        self._search = WindowsSearch(machine)
        self._wanted = cache(by_library)

    def launch(self, program: Image) -> tuple[Process, Outcome]:
        process = WindowsProcess(program, self._search, self._wanted)
        return process, process.launch()

    def describe(self) -> dict[str, str]:
        return {"loader": "Windows", "machine": self.machine.target.machine}

    def variables_used(self) -> dict[str, str]:
        return dict(self._search.variables_used)
