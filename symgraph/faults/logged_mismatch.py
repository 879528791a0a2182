"""A log shows that a module was built for another version of a package, and the files do not.

Cython links modules to each other as they start, through Python objects. Symbol tables show neither
these links nor the version of a library that a module demands.
"""

from symgraph.environment.files import NativeFile
from symgraph.faults.base.cause import Mismatch, cause_of
from symgraph.faults.base.context import Context, library_name
from symgraph.faults.base.fault import Fault
from symgraph.faults.base.words import Wording, Words
from symgraph.simulate.evidence import Evidence, Reach


class LoggedMismatch(Fault, frozen=True):
    rule = "api-mismatch"
    order = 1

    user: NativeFile
    provider: NativeFile
    module: str
    """The name of `user` that the log is likely to have."""
    needed: str
    """The provider's module, type or library."""

    def describe(self, words: Words) -> Wording:
        who, whom = words.who(self.user), words.who(self.provider)
        user = words.owner(self.user) or who
        provider = words.owner(self.provider) or words.file(self.provider)
        is_own = user == provider
        return Wording(
            [
                f"{who}'s modules do not fit each other"
                if is_own
                else f"{who} was built for another version of {whom}",
                f"{self.module} ({user}) expects another {self.needed} than that of {provider}.",
                "The log shows this. The files alone do not, so only running it again can "
                "prove a fix.",
            ],
            related=[(self.provider, "has the other version")],
        )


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
