"""The world in which a real process ran."""

import os
from dataclasses import replace

from symgraph.binary.store import Store
from symgraph.commands.run.trace.processes import RealProcess
from symgraph.environment.discovery import identify, locate
from symgraph.model.options import Options
from symgraph.simulate.native.embedders import embeds_python
from symgraph.simulate.opening import build_world
from symgraph.simulate.world import World

_HOST_FOLDERS = ("/lib", "/usr/lib", "/proc/", "/dev/")


def world_of(real: RealProcess, program: str, options: Options, store: Store) -> World:
    """Use the program's environment, or else the one that the process took libraries from."""
    trace = real.trace
    mapped = dict.fromkeys(path for call in (trace.start, *trace.calls) for path in call.mapped)
    present = list(filter(os.path.isfile, mapped))
    is_python = os.path.basename(program).startswith("python")
    own = [] if is_python else [path for path in present if not path.startswith(_HOST_FOLDERS)]
    options = replace(options, exe=program, variables=real.variables)
    location = locate([program, *own], options, store)
    location.files.under([os.path.abspath(path) for path in present])  # parses them side by side
    environment, target = identify(location, options)
    has_python = is_python or embeds_python(program, location.files.binary(program))
    python = environment.python if has_python else None
    return build_world(environment, target, options, program=program, python=python)
