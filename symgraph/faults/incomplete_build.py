"""An archive lacks one of its own modules, or the function that starts it."""

from collections.abc import Iterator

from symgraph.faults.base.context import Context
from symgraph.faults.base.fault import Fault
from symgraph.faults.base.words import Wording, Words
from symgraph.faults.causes.stated import Packaging
from symgraph.model.action import manual
from symgraph.simulate.evidence import Reach


class BuildIncomplete(Fault, frozen=True):
    rule = "missing-library"
    order = 5

    error: str

    def describe(self, words: Words) -> Wording:
        assert self.run
        return Wording(
            [f"{self.run.action} fails", f"{words.path(self.subject)}: {self.error}."],
            "check that the build makes that module, exports its PyInit_ function, and packs it",
        )


def find(context: Context) -> Iterator[Fault]:
    for run, path, error in audit.failed_imports if (audit := context.evidence.audit) else ():
        package = context.ownership.owner(path)
        cause = Packaging(package=package, actions=(manual("rebuild", path),))
        yield BuildIncomplete(
            error, subject=path, reach=Reach.ENTRY, cause=cause, identity=(run.name,), run=run
        )
