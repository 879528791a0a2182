"""Joins the libraries that the host lacks into one problem, so one command installs them all."""

from dataclasses import replace

from msgspec import structs

from symgraph.faults.base.cause import Cause
from symgraph.faults.base.fault import Fault
from symgraph.simulate.evidence import Reach


def with_one_command(faults: list[Fault]) -> list[Fault]:
    needed = [each for each in faults if _needs_host_packages(each)]
    if len(needed) < 2 or all(each.reach > Reach.ENTRY for each in needed):
        return faults
    causes = [each.cause for each in needed]

    def joined(fault: Fault) -> Fault:
        cause = structs.replace(for_all(fault.cause, causes), key="host packages")
        return structs.replace(fault, cause=cause)

    return [joined(each) if each in needed else each for each in faults]


def _needs_host_packages(fault: Fault) -> bool:
    """True for an entry point, and for a module whose package failed to import before it."""
    names = [name for action in fault.cause.actions for name in action.libraries]
    before = fault.failed[0].run.before if fault.failed else None
    follows_failed_import = fault.reach is Reach.OPTIONAL and before and before.result.error
    # A library with no version in its name is more likely part of a program than a system package.
    return any(".so." in name for name in names) and bool(
        follows_failed_import or fault.reach <= Reach.ENTRY
    )


def for_all(cause: Cause, others: list[Cause]) -> Cause:
    """`cause`, with a command that installs the libraries of all the `others`."""
    names = tuple({name: None for each in others for a in each.actions for name in a.libraries})
    actions = (replace(a, libraries=names) if a.libraries and names else a for a in cause.actions)
    return structs.replace(cause, actions=tuple(actions))
