"""Finds the false alarms among the lines of `ldd -r`.

A line is a false alarm only if the process that really loads the file has what `ldd` missed. A line
about a file that no simulation loaded stays unconfirmed.
"""

from collections import ChainMap
from collections.abc import Iterator
from dataclasses import replace

from symgraph.binary.demangle import demangle
from symgraph.commands.explain.result import LogMessage, Status
from symgraph.commands.explain.simulations import Simulations
from symgraph.commands.shared.process_names import process_name
from symgraph.environment.files import NativeFile
from symgraph.loader.image import Image
from symgraph.loader.process import breadth_first
from symgraph.simulate.world import Run


class Alarms:
    def __init__(self, simulations: Simulations) -> None:
        self._simulations = simulations
        self._loads = simulations.scan.evidence.first_loads
        self._imports: dict[NativeFile, dict[str, str]] = {}

    def check(self, message: LogMessage, subjects: list[NativeFile]) -> LogMessage:
        """Return `message`, marked as a false alarm if it is one.

        A "not found" line does not say which file needs the library. `subjects` are the candidates.
        """
        found = self._symbol(message) if message.symbol else self._library(message, subjects)
        for provider, run in found:
            return replace(
                message,
                status=Status.FALSE_ALARM,
                resolved_by=provider.file.path,
                process=process_name(run),
            )
        return message

    def _symbol(self, message: LogMessage) -> Iterator[tuple[Image, Run]]:
        file = self._simulations.locate(message.file or "")
        if file is None or file not in self._loads or message.symbol is None:
            return
        image, _, run = self._loads[file]
        if file not in self._imports:  # the paste may have been through c++filt
            names = image.binary.imports.names()
            self._imports[file] = {text: n for n in names for text in (n, demangle(n))}
        name = self._imports[file].get(message.symbol.name)
        links = ChainMap(run.process.links, *(dict(x.outcome.links) for x in run.result.loads))
        for other in (*run.process.global_images(), *breadth_first(image, links), *links):
            exports = other.binary.exports
            versions = {exports.version(row) for row in exports.find(name)} if name else set()
            is_in_scope = image in run.process.links or other in run.process.links
            if versions and is_in_scope and (not message.version or message.version in versions):
                yield other, run

    def _library(
        self, message: LogMessage, subjects: list[NativeFile]
    ) -> Iterator[tuple[Image, Run]]:
        named = [self._loads[file] for file in subjects if file in self._loads]
        for loads in (named, self._loads.values()):
            uses = [
                (link.image, run)
                for _, links, run in loads
                for link in links
                if link.dependency.name == message.library
            ]
            if uses:
                if all(image for image, _ in uses):
                    yield from ((image, run) for image, run in uses if image)
                return
