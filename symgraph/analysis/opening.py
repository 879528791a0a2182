"""From what a command was given to the world in which it simulates processes."""

import os
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager

from symgraph.analysis.head_start import get_head_start
from symgraph.analysis.world import World
from symgraph.binary.cache import users_cache
from symgraph.binary.store import Store
from symgraph.environment.discovery import identify, locate
from symgraph.environment.environment import Environment
from symgraph.environment.filesystem import is_under
from symgraph.loader.process import Machine
from symgraph.loader.select import loader_for
from symgraph.model.options import Options
from symgraph.runtime.python.runtime import PythonRuntime


def open_store(options: Options) -> closing[Store]:
    """The parsers and their cache, for the length of one command."""
    return closing(Store(users_cache(options.cache), options.jobs))


@contextmanager
def open_world(
    paths: Sequence[str], options: Options, *, imports: bool = False, surveys: bool = False
) -> Iterator[World]:
    """The world of a command that names `paths`.

    With `imports` it is sure to need a Python, and with `surveys` every binary under `paths`.
    """
    with open_store(options) as store:
        location = locate(paths, options, store)
        if surveys:
            get_head_start(location, options)
        environment, target = identify(location, options, imports)
        files, python, real = environment.files, environment.python, environment.filesystem.real
        executable = python.executable if python else None
        program = os.path.abspath(options.exe) if options.exe else executable
        runtime = None
        if python and (program is None or (executable and real(program) == real(executable))):
            folders = _import_folders(environment) if paths else []
            runtime = PythonRuntime(
                python, options.variables, files.filesystem, store.cache, folders
            )
            editable = _editable_modules(runtime, environment)
            environment = Environment(
                files, environment.prefix, python, environment.roots, editable
            )
        machine = Machine(
            files=files,
            target=target,
            variables=options.variables,
            system_version=options.glibc,
            is_host_file=environment.is_host_file,
        )
        loader = loader_for(machine, files.binary(program) if program else None)
        yield World(environment=environment, loader=loader, program=program, runtime=runtime)
        if runtime:
            runtime.save()


def _import_folders(environment: Environment) -> list[str]:
    """Folders named by the user that hold modules, as those of `pip install --target` do."""
    filesystem = environment.filesystem
    roots = [root for root in environment.roots if root != environment.prefix]
    folders = []
    for root in filter(filesystem.is_dir, roots):
        is_package = "__init__.py" in filesystem.entries(root)
        own = os.path.dirname(root) if is_package else root
        folders += environment.files.listing(root).site_folders or [own]
    return folders


def _editable_modules(runtime: PythonRuntime, environment: Environment) -> list[str]:
    """The modules that the environment installs from folders outside itself."""
    if environment.prefix not in environment.roots:
        return []
    shared = (*runtime.leading_folders, *runtime.python.site_folders)
    folders = list(filter(None, map(environment.filesystem.real, shared)))
    # A module that is itself a link into the environment is found there by the walk.
    places = map(os.path.split, runtime.top_level_modules().values())
    paths = (os.path.join(environment.root_for(folder), name) for folder, name in places)
    return [
        path
        for path in paths
        if not environment.contains(path) and not any(is_under(path, f) for f in folders)
    ]
