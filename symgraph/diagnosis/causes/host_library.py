"""Nothing in the environment has the library, so the host must provide it."""

import os
from fnmatch import fnmatch

from symgraph.diagnosis.cause import Cause, MissingLibrary, explains
from symgraph.model.action import host_install, manual
from symgraph.model.known import read_table

_OPTIONAL: dict[str, list[str]] = read_table("symgraph.diagnosis", "host_libraries.toml")


class HostLibrary(Cause, frozen=True):
    name: str
    comes_with: str | None
    """The driver or the cluster software that has it, if working machines may lack it."""


def comes_with(name: str) -> str | None:
    name = os.path.basename(name).lower()
    found = (
        who for who, globs in _OPTIONAL.items() if any(fnmatch(name, g.lower()) for g in globs)
    )
    return next(found, None)


@explains(MissingLibrary, rank=650)
def _optional(missing: MissingLibrary) -> Cause | None:
    if supplier := comes_with(missing.name):
        return HostLibrary(
            missing.name, supplier, kind="host-library", actions=(manual("install-driver"),)
        )
    return None


@explains(MissingLibrary, rank=1000)
def _unknown(missing: MissingLibrary) -> Cause:
    return HostLibrary(
        missing.name, None, kind="host-library", actions=(host_install(missing.name),)
    )
