"""The file was built for musl and the system has glibc, or the other way round."""

import re

from symgraph.environment.files import NativeFile
from symgraph.faults.cause import Cause, MissingLibrary, explains, restore

_C_LIBRARIES = {
    "musl": re.compile(r"(libc\.|ld-)musl-\w+\.so\.1"),
    "glibc": re.compile(r"ld-linux[-\w]*\.so\.\d"),
}


class OtherCLibrary(Cause, frozen=True):
    file: NativeFile
    system: str


@explains(MissingLibrary, rank=200)
def _other_c_library(missing: MissingLibrary) -> Cause | None:
    for system, pattern in _C_LIBRARIES.items():
        if missing.user and pattern.fullmatch(missing.name):
            actions = restore(missing.package, missing.user.path)
            return OtherCLibrary(
                missing.user, system, kind="other-machine", package=missing.package, actions=actions
            )
    return None
