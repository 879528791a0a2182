"""Finds extension modules that an import skips, because they are built for another Python."""

import os

from symgraph.environment.files import NativeFile
from symgraph.simulate.evidence import Reach, WrongAbiExtension
from symgraph.simulate.imports import Imports
from symgraph.simulate.world import Run, World


def wrong_abi_extensions(run: Run) -> list[WrongAbiExtension]:
    """The modules that the last step of `run` did not find, though a build of them is there."""
    return [
        WrongAbiExtension(file, missed.name, reach, run, missed.source)
        for missed in run.result.missed
        if missed.other_abi
        for file in run.world.environment.binaries_under([missed.other_abi])
        for reach in [Reach.CONDITIONAL if missed.swallowed else Reach.ENTRY]
    ]


def mixed_releases(
    file: NativeFile, module: str, world: World, imports: Imports
) -> WrongAbiExtension | None:
    """Detect that a package's Python code gets another release's extension instead of `file`."""
    runtime, environment = world.runtime, world.environment
    suffix = "." + os.path.basename(file.path).partition(".")[2]
    if runtime is None or suffix in runtime.python.extension_suffixes:
        return None
    path = runtime.find_module(module)
    other = environment.files.open(path) if path else None
    if not isinstance(other, NativeFile) or not imports.modules_for(file):
        return None
    own, others = environment.owner(file), environment.owner(other)
    if own is None or others is None or own.version == others.version:
        return None
    is_apart = os.path.dirname(file.path) != os.path.dirname(other.path)
    mixed = WrongAbiExtension(file, module, Reach.CONDITIONAL, None, None, substitute=other)
    return mixed if is_apart else None
