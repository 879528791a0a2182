"""The glibc loader's entry point."""

import os

from symgraph.loader.glibc.host import LIBC, read_host
from symgraph.loader.glibc.installation import GlibcInstallation
from symgraph.loader.glibc.process import GlibcProcess
from symgraph.loader.image import Image
from symgraph.loader.linux import GLIBC
from symgraph.loader.startup import LinuxLoader
from symgraph.model.text import dotted


class GlibcLoader(LinuxLoader[GlibcInstallation]):
    libc = GLIBC
    libc_soname = LIBC
    variables = (
        "LD_LIBRARY_PATH",
        "LD_PRELOAD",
        "LD_BIND_NOW",
        "LD_DYNAMIC_WEAK",
        "GLIBC_TUNABLES",
    )

    def install(self, interpreter: Image | None) -> GlibcInstallation:
        return GlibcInstallation(read_host(self.machine, interpreter))

    def process(self, program: Image, installation: GlibcInstallation) -> GlibcProcess:
        return GlibcProcess(program, installation)

    def expand(self, folder: str, image: Image) -> str | None:
        return self.system.search.expand(folder, image) or os.curdir

    def describe(self) -> dict[str, str]:
        host = self.system.host
        facts = {"loader": GLIBC, "machine": self.machine.target.machine}
        if version := self.machine.system_version or host.installed:
            facts["version"] = dotted(version)
        if host.installed and host.installed != version:
            facts["installed"] = dotted(host.installed)
        if host.interpreter:
            facts["interpreter"] = host.interpreter.path
        if host.cpu.level:
            facts["cpu"] = f"x86-64-v{host.cpu.level}"
        return facts
