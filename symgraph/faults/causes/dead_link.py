"""The library's name is a link that leads nowhere."""

from symgraph.faults.base.cause import Cause, MissingLibrary, explains, restore
from symgraph.faults.base.words import Wording, Words
from symgraph.faults.causes.deleted_file import DeletedFile, deleted_named
from symgraph.faults.causes.not_installed import NotInstalled, not_installed


class DeadLink(Cause, frozen=True):
    kind = "dead-link"
    is_for_fix = True

    path: str
    target: str
    deeper: Cause | None
    """Why the target is missing."""

    def describe(self, words: Words) -> Wording:
        link = f"{words.path(self.path)} is a link to {self.target}, which is not there."
        deeper = self.deeper.describe(words).lines if self.deeper else ()
        return Wording([link, *deeper], related=[(self.path, "is a dead link")])


class LinkToDeletedFile(DeadLink, frozen=True):
    kind = DeletedFile.kind


class LinkToAbsentPackage(DeadLink, frozen=True):
    kind = NotInstalled.kind
    is_for_fix = False


@explains(MissingLibrary, rank=300)
def _dead_link(missing: MissingLibrary) -> Cause | None:
    context = missing.context
    for path, target in context.environment.dead_links(missing.name).items():
        owner = context.ownership.owner(path)
        deeper = deleted_named(target, context) or not_installed(target, owner, context)
        if deeper is None:
            return DeadLink(path, target, None, package=owner, actions=restore(owner, path))
        link = LinkToDeletedFile if isinstance(deeper, DeletedFile) else LinkToAbsentPackage
        return link(
            path, target, deeper, package=deeper.package, actions=deeper.actions, key=deeper.key
        )
    return None
