"""The settings that mean the same on every command."""

import os
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from symgraph.model.errors import SymgraphError


@dataclass(frozen=True, kw_only=True)
class Options:
    prefix: str | None = None
    """The environment. By default the one that holds the file named, or else the active one."""
    exe: str | None = None
    """The program of the simulated process. By default the environment's Python."""
    variables: Mapping[str, str] = field(default_factory=lambda: dict(os.environ))
    """The environment variables of the simulated process."""
    set_variables: Mapping[str, str] = field(default_factory=dict)
    """The variables that the user set explicitly. Only these apply in an image."""
    sysroot: str | None = None
    glibc: tuple[int, ...] | None = None
    cache: bool = True
    jobs: int | None = None
    """Worker processes. By default one for each core; with 0, files are parsed in this process."""
    progress: Callable[[str, int, int], None] | None = None
    """Called with a stage's name, the work done in it, and its total."""


def parse_glibc(text: str | None) -> tuple[int, ...] | None:
    if text is not None and not re.fullmatch(r"2(\.[0-9]{1,3}){1,2}", text):
        raise SymgraphError(f"{text!r} is not a glibc version such as 2.17")
    return tuple(map(int, text.split("."))) if text else None
