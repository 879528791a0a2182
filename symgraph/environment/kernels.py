"""The environment that a Jupyter kernel runs in."""

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import NamedTuple

import msgspec

from symgraph.environment.filesystem import FileSystem
from symgraph.environment.prefix import prefix_holding
from symgraph.environment.projects import named_environment
from symgraph.model.errors import SymgraphError

_NAME = re.compile(r"\w[\w.-]*")
_PYTHON = re.compile(r".*[/\\](?:python|pypy)[\w.]*")
_OF_CONDA = re.compile(r"conda-env-(.+)-py")  # nb_conda_kernels makes these up, with no file


class Kernel(NamedTuple):
    prefix: str
    variables: Mapping[str, str]


class _KernelSpec(msgspec.Struct):
    argv: list[str]
    env: dict[str, str] = {}


def find_kernel(name: str, shell: Mapping[str, str]) -> Kernel | None:
    """None if it is not installed here, or if it takes the Python of the Jupyter that starts it."""
    disk = FileSystem()
    for folder in _data_folders(shell) if _NAME.fullmatch(name) else ():
        path = os.path.join(folder, "kernels", name.lower(), "kernel.json")
        if disk.is_file(path):
            try:
                spec = msgspec.json.decode(disk.read_bytes(path), type=_KernelSpec)
            except (OSError, msgspec.DecodeError) as error:
                raise SymgraphError(f"{path}: is no valid kernel: {error}") from None
            # A wrapper such as `conda run` is in another environment than the kernel.
            programs = filter(_PYTHON.fullmatch, filter(os.path.isabs, spec.argv[:1]))
            prefix = next((prefix_holding(program, disk) for program in programs), None)
            variables = {key: os.path.expandvars(value) for key, value in spec.env.items()}
            return Kernel(prefix, variables) if prefix else None
    if named := _OF_CONDA.fullmatch(name):
        # The name may start with that of the folder which holds the environments.
        for environment in (named[1], named[1].partition("-")[2]):
            with suppress(SymgraphError):
                return Kernel(named_environment(environment, shell), {})
    return None


def _data_folders(shell: Mapping[str, str]) -> Iterator[str]:
    """In Jupyter's order."""
    yield from filter(None, shell.get("JUPYTER_PATH", "").split(os.pathsep))
    for active in filter(None, map(shell.get, ("VIRTUAL_ENV", "CONDA_PREFIX"))):
        yield os.path.join(active, "share", "jupyter")
    yield from filter(None, [shell.get("JUPYTER_DATA_DIR")])
    yield os.path.join(
        shell.get("XDG_DATA_HOME") or os.path.expanduser("~/.local/share"), "jupyter"
    )
    yield os.path.expanduser("~/Library/Jupyter")
    yield from (os.path.join(home, "jupyter") for home in filter(None, [shell.get("APPDATA")]))
    yield from ("/usr/local/share/jupyter", "/usr/share/jupyter")
