"""The library's name is a link that leads nowhere."""

from symgraph.faults.cause import Cause, MissingLibrary, explains, restore
from symgraph.faults.causes.deleted_file import deleted_named
from symgraph.faults.causes.not_installed import not_installed


class DeadLink(Cause, frozen=True):
    path: str
    target: str
    deeper: Cause | None
    """Why the target is missing."""


@explains(MissingLibrary, rank=300)
def _dead_link(missing: MissingLibrary) -> Cause | None:
    context = missing.context
    for path, target in context.environment.dead_links(missing.name).items():
        owner = context.ownership.owner(path)
        deeper = deleted_named(target, context) or not_installed(target, owner, context)
        root = deeper or Cause(kind="dead-link", package=owner, actions=restore(owner, path))
        return DeadLink(
            path,
            target,
            deeper,
            kind=root.kind,
            package=root.package,
            actions=root.actions,
            key=root.key,
        )
    return None
