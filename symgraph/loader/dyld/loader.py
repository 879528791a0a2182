"""dyld on one machine."""

from types import MappingProxyType

from symgraph.binary.record import Kind
from symgraph.environment.files import NativeFile
from symgraph.loader.dyld import search, system
from symgraph.loader.dyld.binding import LookupCache
from symgraph.loader.dyld.process import DyldProcess
from symgraph.loader.emulation import EmulatingLoader
from symgraph.loader.image import Image
from symgraph.loader.process import Machine, Outcome, Process
from symgraph.model.text import dotted

# System Integrity Protection strips the DYLD_ variables from programs in these folders.
_PROTECTED = ("/bin/", "/sbin/", "/usr/bin/", "/usr/sbin/", "/usr/libexec/", "/System/")


class DyldLoader(EmulatingLoader):
    ORIGIN = "@loader_path"
    EMULATES = MappingProxyType({"aarch64": ("x86_64",)})
    REFUSAL = "Bad CPU type in executable"
    SYSTEM_FOLDER = "/usr/lib"

    def __init__(self, machine: Machine) -> None:
        super().__init__(machine)
        self._version = system.version_of(machine)
        self._lookups = LookupCache()

    def launch(self, program: Image) -> tuple[Process, Outcome]:
        variables = {} if self._ignores_variables(program) else self.variables_used()
        process = DyldProcess(program, self.machine, self._version, variables, self._lookups)
        return process, process.launch()

    def describe(self) -> dict[str, str]:
        version = {"version": dotted(self._version)} if self._version else {}
        return {"loader": "dyld", "machine": self.machine.target.machine, **version}

    def mismatch(self, file: NativeFile) -> str | None:
        refusal = search.foreign(file, self.machine)
        return refusal.reason if refusal else None

    def expand(self, folder: str, image: Image) -> str | None:
        filesystem = self.machine.files.filesystem
        program = image
        while program.parent is not None:
            program = program.parent
        known = program if program.binary.kind is Kind.PROGRAM else None
        path = search.expand(filesystem, folder, image, known)
        return None if path is None or search.in_system(path) else filesystem.locate(path)

    def variables_used(self) -> dict[str, str]:
        variables = self.machine.variables
        return {name: variables[name] for name in search.VARIABLES if name in variables}

    def _ignores_variables(self, program: Image) -> bool:
        protected = tuple(map(self.machine.files.filesystem.locate, _PROTECTED))
        return program.binary.macho.restricted or program.file.path.startswith(protected)
