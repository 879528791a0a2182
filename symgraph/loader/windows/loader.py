"""The Windows loader on one machine."""

from functools import cache

from symgraph.loader.process import Loader, Machine, Outcome, Process
from symgraph.loader.program import program_image
from symgraph.loader.two_level import by_library
from symgraph.loader.windows.process import WindowsProcess
from symgraph.loader.windows.search import Search


class WindowsLoader(Loader):
    def __init__(self, machine: Machine) -> None:
        super().__init__(machine)
        self._search = Search(machine)
        self._wanted = cache(by_library)

    def start(self, program: str | None) -> tuple[Process, Outcome]:
        image, failed = program_image(self, program, "%1 is not a valid Win32 application")
        process = WindowsProcess(image, self._search, self._wanted)
        outcome = process.launch()
        return process, failed or outcome

    def describe(self) -> dict[str, str]:
        return {"loader": "Windows"}

    def variables_used(self) -> dict[str, str]:
        return dict(self._search.variables_used)
