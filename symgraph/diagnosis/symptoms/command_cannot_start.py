"""The kernel will not start an image's command, so the loader is never asked."""

from collections.abc import Iterator

from symgraph.analysis.evidence import Reach
from symgraph.diagnosis.cause import Cause
from symgraph.diagnosis.context import Context
from symgraph.diagnosis.symptom import Symptom
from symgraph.environment.images.image import FailedStart
from symgraph.model.action import manual


class CommandCannotStart(Symptom, frozen=True):
    start: FailedStart


def find(context: Context) -> Iterator[Symptom]:
    for start in context.evidence.failed_starts:
        yield CommandCannotStart(
            start,
            subject=start.path,
            reach=Reach.CONDITIONAL if start.may_be_mounted else Reach.ENTRY,
            cause=Cause(kind="wrong-path", actions=(manual("correct-path", start.path),)),
        )
