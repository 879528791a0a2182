"""The symbols that an audit found only in the stand-in for an unknown library."""

import os
from collections.abc import Collection, Iterator

from symgraph.commands.audit.staging.stage import StagedArchive
from symgraph.loader.image import Image
from symgraph.loader.process import Process
from symgraph.model.finding import Unchecked
from symgraph.model.text import listed
from symgraph.simulate.evidence import Evidence


def guessed_symbols(
    staged: StagedArchive, evidence: Evidence, reported: Collection[str]
) -> Iterator[Unchecked]:
    """`reported` are the libraries that are listed as unchecked already."""
    untried = set(evidence.files) if staged.assumed.difference(reported) else set()
    for run in evidence.runs:
        for image in (each for each in run.process.links if each.file in untried):
            untried.remove(image.file)
            for library, names in _guesses(staged, run.process, image):
                if names and library not in reported:
                    reason = f"needs {listed(names)}, which {library} may or may not have"
                    yield Unchecked(image.file.path, reason)


def _guesses(
    staged: StagedArchive, process: Process, image: Image
) -> Iterator[tuple[str, list[str]]]:
    """A symbol with a version names its library, so only the others are guessed."""
    imports = image.binary.imports
    known = [each.binary.exports for each in process.links if not staged.is_guess(each.file)]
    for binding in process.bindings(image):
        if staged.is_guess(binding.provider.file):
            names = imports.names(binding.imports[imports.libraries[binding.imports] == 0])
            unknown = [name for name in names if not any(len(e.find(name)) for e in known)]
            yield os.path.basename(binding.provider.path), unknown
