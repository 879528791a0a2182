"""pip built the file in a temporary environment, against other versions than those installed."""

from symgraph.environment.files import NativeFile
from symgraph.faults.base.cause import Cause, Mismatch, explains
from symgraph.faults.base.words import Wording, Words
from symgraph.model.action import manual, rebuild
from symgraph.simulate.search_paths import PIP_BUILD_FOLDER


class IsolatedBuild(Cause, frozen=True):
    kind = "isolated-build"
    fix_even_as_warning = True

    tag: str
    folder: str
    provider: NativeFile

    def describe(self, words: Words) -> Wording:
        line = (
            f"Its {self.tag} points into {self.folder}, so pip probably fetched another "
            f"{words.who(self.provider)} to build it."
        )
        return Wording(
            [line], words.by("rebuild it with pip's --no-build-isolation", self.actions[0])
        )


@explains(Mismatch, rank=400)
def _isolated_build(mismatch: Mismatch) -> Cause | None:
    user, owner = mismatch.user, mismatch.context.owner(mismatch.user)
    for path in user.binary.search_paths if user.binary else ():
        for folder in filter(None, map(PIP_BUILD_FOLDER.search, path.folders)):
            action = rebuild(owner, user.path) if owner else manual("rebuild", user.path)
            return IsolatedBuild(
                path.tag,
                folder[0],
                mismatch.provider,
                package=owner,
                actions=(action,),
            )
    return None
