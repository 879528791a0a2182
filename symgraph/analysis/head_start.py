"""Keeps this process and the workers busy at once, at the start of a survey.

Nothing here has a say in the result. It only does early what would otherwise be done on demand.
"""

import os

from symgraph.environment.discovery import Location
from symgraph.environment.filesystem import FileSystem
from symgraph.environment.interpreter import find_executable, find_python
from symgraph.environment.python import Python
from symgraph.environment.target import this_machine
from symgraph.model.options import Options


def get_head_start(location: Location, options: Options) -> None:
    files, prefix = location.files, location.prefix
    roots = location.paths or location.roots
    # The interpreter goes first, so that a worker gets ready while the folders are walked.
    if prefix and (executable := find_executable(prefix, files.filesystem)):
        files.expect([executable])
    files.expect(path for root in roots for path in files.listing(root).files)
    if prefix and prefix in roots and files.store.is_busy:
        # To look at its interpreter would be to wait, so it is taken to be for this machine.
        python = find_python(prefix, files.filesystem, options.variables, this_machine())
        if python:
            files.expect(_standard_extensions(python, files.filesystem))


def _standard_extensions(python: Python, filesystem: FileSystem) -> list[str]:
    """A virtual environment has them outside itself, and its imports load most of them."""
    return [
        os.path.join(folder, name)
        for folder in python.library_folders
        for name in filesystem.entries(folder)
        if name.endswith(python.extension_suffixes)
    ]
