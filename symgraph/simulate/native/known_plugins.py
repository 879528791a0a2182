"""The plugins and drivers that compiled code is known to open."""

import os
from collections.abc import Iterable, Mapping
from fnmatch import fnmatchcase
from functools import cache

import msgspec

from symgraph.environment.files import NativeFile
from symgraph.model.known import read_table


class PluginChoice(msgspec.Struct, frozen=True):
    variable: str
    default: str


class Plugin(msgspec.Struct, frozen=True):
    task: str
    host: str
    files: tuple[str, ...]
    choice: PluginChoice
    folder_variable: str = ""
    is_linked: bool = True
    """True if the plugin lists its host library as a dependency."""

    def is_host(self, file: NativeFile) -> bool:
        return fnmatchcase(os.path.basename(file.path), self.host)

    def among(self, files: Iterable[NativeFile], variables: Mapping[str, str]) -> list[NativeFile]:
        # Options may follow the name. In a list of fallbacks, the last one has to work.
        chosen = variables.get(self.choice.variable) or self.choice.default
        name = chosen.rpartition(";")[2].partition(":")[0].lower()
        globs = [glob.replace("{choice}", name) for glob in self.files]
        return [file for file in files if any(fnmatchcase(file.path, glob) for glob in globs)]


class Driver(msgspec.Struct, frozen=True):
    task: str
    front: str
    """The host library whose folder holds the driver's files."""
    files: tuple[str, ...]


class _PluginTable(msgspec.Struct):
    plugin: list[Plugin]
    driver: list[Driver]


def plugins() -> list[Plugin]:
    return _table().plugin


def drivers() -> list[Driver]:
    return _table().driver


@cache
def _table() -> _PluginTable:
    return msgspec.convert(read_table(__package__, "known_plugins.toml"), _PluginTable)
