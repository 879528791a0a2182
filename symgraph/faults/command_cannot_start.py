"""The kernel will not start an image's command, so the loader is never asked."""

from collections.abc import Iterator

from symgraph.environment.images.image import FailedStart
from symgraph.faults.base.cause import Cause
from symgraph.faults.base.context import Context
from symgraph.faults.base.fault import Fault
from symgraph.faults.base.words import Wording, Words
from symgraph.model.action import manual
from symgraph.simulate.evidence import Reach


class WrongCommand(Cause, frozen=True):
    kind = "wrong-path"


class CommandCannotStart(Fault, frozen=True):
    rule = "unloadable-file"
    order = 3

    start: FailedStart

    def describe(self, words: Words) -> Wording:
        path, reason, may_be_mounted = self.start
        fix = "save it with Unix line ends, make it executable, and build the image again"
        return Wording(
            ["The image's command cannot start", f"{path} {reason}."],
            "copy it into the image, or mount it as the container starts"
            if may_be_mounted
            else fix,
        )


def find(context: Context) -> Iterator[Fault]:
    for start in context.evidence.failed_starts:
        yield CommandCannotStart(
            start,
            subject=start.path,
            reach=Reach.CONDITIONAL if start.may_be_mounted else Reach.ENTRY,
            cause=WrongCommand(actions=(manual("correct-path", start.path),)),
        )
