"""The world in which a real process ran."""

import os
from dataclasses import replace

from symgraph.analysis.embedders import embeds_python
from symgraph.analysis.opening import build_world
from symgraph.analysis.world import World
from symgraph.binary.store import Store
from symgraph.environment.discovery import identify, locate
from symgraph.environment.files import Files
from symgraph.model.options import Options
from symgraph.runtime.trace.calls import Call
from symgraph.runtime.trace.processes import RealProcess

_HOST_FOLDERS = ("/lib", "/usr/lib", "/proc/", "/dev/")


def world_of(real: RealProcess, program: str, options: Options, store: Store) -> World:
    """Its environment is the program's, or else the one that it took libraries from."""
    trace = real.trace
    mapped = dict.fromkeys(path for call in (trace.start, *trace.calls) for path in call.mapped)
    present = list(filter(os.path.isfile, mapped))
    is_python = os.path.basename(program).startswith("python")
    own = [] if is_python else [path for path in present if not path.startswith(_HOST_FOLDERS)]
    options = replace(options, exe=program, variables=real.variables)
    location = locate([program, *own], options, store)
    location.files.under([os.path.abspath(path) for path in present])  # parses them side by side
    options = replace(options, variables=_variables(real, program, location.files))
    environment, target = identify(location, options)
    has_python = is_python or embeds_python(program, location.files.binary(program))
    python = environment.python if has_python else None
    return build_world(environment, target, options, program=program, python=python)


def _variables(real: RealProcess, program: str, files: Files) -> dict[str, str]:
    if real.has_own_variables:
        return real.variables
    binary = files.binary(program)
    needed = [dependency.name for dependency in binary.dependencies] if binary else []
    shown = {
        "LD_LIBRARY_PATH": ":".join(each or os.curdir for each in real.trace.library_path or ()),
        "LD_PRELOAD": ":".join(_preloads(real.trace.start, needed)),
    }
    return {k: v for k, v in (real.variables | shown).items() if v or k not in shown}


def _preloads(start: Call, needed: list[str]) -> list[str]:
    """The trace shows them as needed by the program, before those that really are."""
    names = [request.name for request in start.requests if request.requester == start.name]
    while names and names[-1] in needed:
        needed = needed[: needed.index(names.pop())]
    return names
