"""Every copy of a library, who needs each, and how each process comes to load it."""

import ntpath
import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterable

from symgraph.commands.shared.process_names import all_runs, process_name
from symgraph.commands.why.result import Chain, Dependent, LibraryUse
from symgraph.commands.why.search import glob, is_glob
from symgraph.environment.files import NativeFile
from symgraph.loader.image import Image
from symgraph.simulate.evidence import Evidence
from symgraph.simulate.world import Run

# auditwheel and delvewheel put a hash into the name of each library that they bundle.
_BUNDLING_HASH = re.compile(r"(?:-[0-9a-f]{8,32})+(?=\.)")

Copy = NativeFile | str
"""A file, or a name that leads to none."""


def library_uses(query: str, files: Iterable[NativeFile], evidence: Evidence) -> list[LibraryUse]:
    environment, fits = evidence.environment, _matcher(query)
    linked = [
        path for n in environment.library_names() if fits(n) for path in environment.paths_named(n)
    ]
    targets = set(map(environment.files.open, linked))
    copies: dict[Copy, dict[NativeFile, Dependent]] = {
        file: {}
        for file in files
        if file in targets or fits(file.path) or (file.binary and fits(file.binary.soname or ""))
    }
    chains: dict[Copy, dict[str, Chain]] = defaultdict(dict)
    for run in all_runs(evidence):
        for image, links in (p for load in run.result.loads for p in load.outcome.links.items()):
            if image.file in copies:
                chains[image.file].setdefault(_entry_point(run), _chain(image, run))
            for link in links:
                copy: Copy = link.image.file if link.image else link.dependency.name
                if copy in copies or fits(link.dependency.name):
                    file = image.file
                    use = Dependent(path=file.path, package=environment.owner(file), via=link.via)
                    copies.setdefault(copy, {}).setdefault(file, use)
                    if link.image is None:
                        chains[copy].setdefault(_entry_point(run), _chain(image, run))
    uses = [
        LibraryUse(
            name=copy if isinstance(copy, str) else os.path.basename(copy.path),
            path=None if isinstance(copy, str) else copy.path,
            package=None if isinstance(copy, str) else environment.owner(copy),
            needed_by=tuple(dependents.values()),
            chains=tuple(chain for entry, chain in chains[copy].items() if entry),
        )
        for copy, dependents in copies.items()
    ]
    return sorted(uses, key=lambda use: (-len(use.needed_by), use.path or use.name))


def unbundled(name: str) -> str:
    return _BUNDLING_HASH.sub("", name)


def _matcher(query: str) -> Callable[[str], bool]:
    """`libz` and `libz.so` stand for libz.so.1, and for a wheel's libz-1a2b3c4d.so.1.3."""
    wanted = ntpath.basename(query).lower()
    pattern = glob(wanted if is_glob(wanted) else f"{wanted}.*")
    answers: dict[str, bool] = {}

    def fits(path: str) -> bool:
        if path not in answers:
            name = ntpath.basename(path).lower()
            names = (name, unbundled(name))
            answers[path] = bool(name) and (wanted in names or any(map(pattern, names)))
        return answers[path]

    return fits


def _entry_point(run: Run) -> str:
    """The run's top-level package or program, each of which gets one chain.

    Empty for a file that is opened alone.
    """
    if not run.steps:
        return run.action
    modules = [step.name.partition(".")[0] for step in run.steps]
    return " ".join(dict.fromkeys(modules)) if run.steps[-1].is_module else ""


def _chain(image: Image, run: Run) -> Chain:
    mapped_with = next(x.outcome.links for x in run.result.loads if image in x.outcome.links)
    images = [image]
    while (parent := images[-1].parent) in mapped_with and parent:
        images.append(parent)
    return Chain(process_name(run), tuple(each.file.path for each in reversed(images)))
