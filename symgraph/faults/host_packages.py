"""What the host lacks is one finding, so that nobody has to install and try again."""

from dataclasses import replace

from msgspec import structs

from symgraph.faults.cause import Cause
from symgraph.faults.fault import Fault
from symgraph.simulate.evidence import Reach


def with_one_command(symptoms: list[Fault]) -> list[Fault]:
    needed = [each for each in symptoms if _needs_host_packages(each)]
    if len(needed) < 2 or all(each.reach > Reach.ENTRY for each in needed):
        return symptoms
    causes = [each.cause for each in needed]

    def joined(symptom: Fault) -> Fault:
        cause = structs.replace(for_all(symptom.cause, causes), key="host packages")
        return structs.replace(symptom, cause=cause)

    return [joined(each) if each in needed else each for each in symptoms]


def _needs_host_packages(symptom: Fault) -> bool:
    """True for an entry point, and for a module whose package failed to import before it."""
    names = [name for action in symptom.cause.actions for name in action.libraries]
    before = symptom.failed[0].run.before if symptom.failed else None
    is_behind = symptom.reach is Reach.OPTIONAL and before and before.result.error
    # Without a version, it is more likely part of some program than a system's package.
    return any(".so." in name for name in names) and bool(is_behind or symptom.reach <= Reach.ENTRY)


def for_all(cause: Cause, others: list[Cause]) -> Cause:
    """`cause`, with a command that installs the libraries of all the `others`."""
    names = tuple({name: None for each in others for a in each.actions for name in a.libraries})
    actions = (replace(a, libraries=names) if a.libraries and names else a for a in cause.actions)
    return structs.replace(cause, actions=tuple(actions))
