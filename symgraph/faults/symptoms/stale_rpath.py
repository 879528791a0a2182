"""A search path leads into a build folder, a missing folder or the working folder."""

from collections.abc import Iterator

from symgraph.faults.cause import Cause
from symgraph.faults.context import Context
from symgraph.faults.fault import Fault
from symgraph.model.action import manual
from symgraph.model.groups import grouped
from symgraph.simulate.evidence import Reach, StalePath

_WORST_FIRST = ("build-folder", "working-folder", "nothing")


class SearchPathStale(Fault, frozen=True):
    entries: tuple[StalePath, ...]


def find(context: Context) -> Iterator[Fault]:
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
