"""A log shows that a module was built for another version of a package, and the files do not.

Cython links modules to each other as they start, through Python objects. No symbol table has that,
nor the version that a module demands of a library.
"""

from symgraph.environment.files import NativeFile
from symgraph.faults.cause import Mismatch, cause_of
from symgraph.faults.context import Context, library_name
from symgraph.faults.fault import Fault
from symgraph.simulate.evidence import Evidence, Reach


class LoggedMismatch(Fault, frozen=True):
    user: NativeFile
    provider: NativeFile
    module: str
    """The name of `user` that the log is likely to have."""
    needed: str
    """The provider's module, type or library."""


def logged_mismatch(
    evidence: Evidence, user: NativeFile, provider: NativeFile, module: str, needed: str
) -> LoggedMismatch:
    question = Mismatch(Context(evidence), user, provider, library_name(provider), lambda _: False)
    return LoggedMismatch(
        user,
        provider,
        module,
        needed,
        subject=user,
        reach=Reach.NAMED,
        cause=cause_of(question),
        identity=(needed.partition(".")[0],),
    )


def find(_: Context) -> list[Fault]:
    return []
