"""The loader will not make the stack executable for a library."""

from collections.abc import Iterator

from symgraph.environment.files import NativeFile
from symgraph.faults.cause import Cause, either
from symgraph.faults.context import Context
from symgraph.faults.fault import Fault
from symgraph.loader.failures import ExecutableStackRefused
from symgraph.model.action import manual, upgrade
from symgraph.model.groups import grouped


class StackRefused(Fault, frozen=True):
    files: tuple[NativeFile, ...]


def find(context: Context) -> Iterator[Fault]:
    for group in grouped(
        context.failed(ExecutableStackRefused), lambda each: context.party(each.failure.file)
    ):
        files = tuple(dict.fromkeys(each.failure.file for each in group))
        owner = context.owner(files[0])
        actions = either(
            upgrade(owner) if owner else None, manual("clear-execstack", files[0].path)
        )
        cause = Cause(kind="executable-stack", package=owner, actions=actions)
        yield StackRefused(
            files,
            subject=files[0],
            reach=group[0].effective_reach,
            cause=cause,
            failed=tuple(group),
        )
