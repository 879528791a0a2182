"""A file needs a newer C library or operating system than the host has."""

from collections.abc import Hashable, Iterator

from symgraph.environment.files import NativeFile
from symgraph.faults.cause import Cause, either
from symgraph.faults.context import Context, requesters
from symgraph.faults.fault import Fault
from symgraph.loader.failures import HostTooOld
from symgraph.model.action import manual
from symgraph.model.groups import grouped
from symgraph.model.text import dotted, version_key
from symgraph.simulate.evidence import Reach


class NewerHostNeeded(Fault, frozen=True):
    failure: HostTooOld
    files: tuple[NativeFile, ...]
    versions: dict[str, str]
    """Each symbol's version."""
    is_python: bool
    """They are the files of a Python that no package owns."""


def find(context: Context) -> Iterator[Fault]:
    def party(file: NativeFile) -> Hashable:
        return "Python" if _is_pythons(file, context) else context.party(file)

    for group in grouped(context.failed(HostTooOld), lambda f: party(f.failure.requester.file)):
        group.sort(key=lambda each: (each.failure.needed, len(each.failure.rows)), reverse=True)
        failure, file = group[0].failure, group[0].failure.requester.file
        versions = {
            imports.name(row): imports.version(row)
            for each in reversed(group)
            for imports in [each.failure.requester.binary.imports]
            for row in each.failure.rows
        }
        names = sorted(sorted(versions), key=lambda name: version_key(versions[name]), reverse=True)
        actions = either(manual("older-build", file.path), manual("newer-host"))
        yield NewerHostNeeded(
            failure,
            requesters(group),
            versions,
            _is_pythons(file, context),
            subject=file,
            # No process on this host can load it, so it matters wherever it lies.
            reach=Reach.ENTRY if group[0].is_fatal else Reach.CONDITIONAL,
            cause=Cause(kind="host-too-old", package=context.owner(file), actions=actions),
            identity=(f"{failure.system} {dotted(failure.needed)}",),
            failed=tuple(group),
            symbols=tuple(names),
        )


def _is_pythons(file: NativeFile, context: Context) -> bool:
    return context.owner(file) is None and context.environment.is_part_of_python(file)
