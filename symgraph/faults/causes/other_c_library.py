"""The file was built for musl and the system has glibc, or the other way round."""

import re

from symgraph.environment.files import NativeFile
from symgraph.faults.base.cause import Cause, MissingLibrary, explains, restore
from symgraph.faults.base.words import Wording, Words
from symgraph.faults.causes.stated import OtherMachine

_C_LIBRARIES = {
    "musl": re.compile(r"(libc\.|ld-)musl-\w+\.so\.1"),
    "glibc": re.compile(r"ld-linux[-\w]*\.so\.\d"),
}


class OtherCLibrary(OtherMachine, frozen=True):
    file: NativeFile
    system: str

    def describe(self, words: Words) -> Wording:
        who = words.who(self.file)
        systems = "musl systems, such as Alpine" if self.system == "musl" else "glibc systems"
        return Wording(
            [f"It is the C library of {systems}, so {who} was built for those."],
            words.by(f"install a build of {who} that is made for this system", self.actions[0]),
        )


@explains(MissingLibrary, rank=200)
def _other_c_library(missing: MissingLibrary) -> Cause | None:
    for system, pattern in _C_LIBRARIES.items():
        if missing.user and pattern.fullmatch(missing.name):
            actions = restore(missing.package, missing.user.path)
            return OtherCLibrary(missing.user, system, package=missing.package, actions=actions)
    return None
