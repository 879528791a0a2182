"""The musl loader's entry point."""

from symgraph.loader.image import Image
from symgraph.loader.linux import MUSL
from symgraph.loader.musl.host import read_host
from symgraph.loader.musl.process import MuslInstallation, MuslProcess
from symgraph.loader.musl.search import MuslSearch
from symgraph.loader.startup import LinuxLoader
from symgraph.model.text import dotted


class MuslLoader(LinuxLoader[MuslInstallation]):
    libc = MUSL
    libc_soname = "libc.so"
    variables = ("LD_LIBRARY_PATH", "LD_PRELOAD")

    def install(self, interpreter: Image | None) -> MuslInstallation:
        host = read_host(self.machine, interpreter)
        return MuslInstallation(host, MuslSearch(host))

    def process(self, program: Image, installation: MuslInstallation) -> MuslProcess:
        return MuslProcess(program, installation)

    def expand(self, folder: str, image: Image) -> str | None:
        return self.system.search.expand(folder, image)

    def describe(self) -> dict[str, str]:
        host = self.system.host
        facts = {"loader": MUSL, "machine": self.machine.target.machine}
        if host.version:
            facts["version"] = dotted(host.version)
        if host.interpreter:
            facts["interpreter"] = host.interpreter.path
        return facts
