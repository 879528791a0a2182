"""The kernel will not start an image's command, so the loader is never asked."""

from collections.abc import Iterator

from symgraph.environment.images.image import FailedStart
from symgraph.faults.cause import Cause
from symgraph.faults.context import Context
from symgraph.faults.fault import Fault
from symgraph.model.action import manual
from symgraph.simulate.evidence import Reach


class CommandCannotStart(Fault, frozen=True):
    start: FailedStart


def find(context: Context) -> Iterator[Fault]:
    for start in context.evidence.failed_starts:
        yield CommandCannotStart(
            start,
            subject=start.path,
            reach=Reach.CONDITIONAL if start.may_be_mounted else Reach.ENTRY,
            cause=Cause(kind="wrong-path", actions=(manual("correct-path", start.path),)),
        )
