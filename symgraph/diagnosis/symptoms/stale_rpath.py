"""A search path leads into a build folder, a missing folder or the working folder."""

from collections.abc import Iterator

from symgraph.analysis.evidence import Reach, StalePath
from symgraph.diagnosis.cause import Cause
from symgraph.diagnosis.context import Context
from symgraph.diagnosis.symptom import Symptom
from symgraph.model.action import manual
from symgraph.model.groups import grouped

_WORST_FIRST = ("build-folder", "working-folder", "nothing")


class SearchPathStale(Symptom, frozen=True):
    entries: tuple[StalePath, ...]


def find(context: Context) -> Iterator[Symptom]:
    paths = sorted(
        context.evidence.stale_paths,
        key=lambda path: (not path.relied_on_for, _WORST_FIRST.index(path.leads_to)),
    )
    for group in grouped(paths, lambda path: context.party(path.file)):
        file, libraries = group[0].file, group[0].relied_on_for
        cause = Cause(
            kind="packaging",
            package=context.owner(file),
            actions=(manual("relative-rpath", file.path),),
        )
        reach = Reach.CONDITIONAL if libraries else Reach.UNREACHED
        yield SearchPathStale(
            tuple(group), subject=file, reach=reach, cause=cause, identity=libraries
        )
