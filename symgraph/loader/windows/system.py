"""The parts of Windows that are not on this disk."""

import fnmatch
from dataclasses import dataclass
from re import Pattern

from symgraph.binary.record import Binary
from symgraph.model.known import any_of, read_table

_KNOWN = read_table(__package__, "system.toml")


def _dlls(*groups: str) -> Pattern[str]:
    names = [name for group in groups for name in _KNOWN[group]["names"]]
    return any_of([name if "." in name else f"{name}.dll" for name in names])


API_SETS = any_of(_KNOWN["api_sets"]["names"])
KNOWN_DLLS = _dlls("known")
PART_OF_WINDOWS = _dlls("windows")
OFTEN_INSTALLED = _dlls("redistributable", "drivers")
OWN_FOLDER_FIRST = any_of(_KNOWN["own_folder_first"]["names"])
CONDA_FOLDERS: tuple[str, ...] = tuple(_KNOWN["conda"]["names"])


@dataclass(frozen=True)
class ToolsetFloor:
    """Code from a newer toolset that an older copy of a runtime library cannot serve."""

    library: str
    toolset: tuple[int, ...]
    imports: str
    unless: str
    effect: str

    def is_broken(self, requester: Binary, name: str, provider: Binary) -> bool:
        return (
            provider.pe.linker < self.toolset <= requester.pe.linker
            and fnmatch.fnmatchcase(name.lower(), self.library)
            and len(requester.imports.find(self.imports)) > 0
            and len(requester.imports.find(self.unless)) == 0
        )


TOOLSET_FLOORS = tuple(
    ToolsetFloor(
        row["library"], tuple(row["toolset"]), row["imports"], row["unless"], row["effect"]
    )
    for row in _KNOWN["toolset_floor"]
)
