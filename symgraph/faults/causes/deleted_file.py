"""A package installed the library, and it is gone."""

from symgraph.faults.base.cause import Cause, Mismatch, MissingLibrary, explains, files_key, restore
from symgraph.faults.base.context import Context
from symgraph.faults.base.words import Wording, Words
from symgraph.model.package import Package


class DeletedFile(Cause, frozen=True):
    kind = "deleted-file"
    fix_even_as_warning = True

    path: str
    is_replaced: bool
    """The loader took another copy in its place."""

    def describe(self, words: Words) -> Wording:
        path = words.path(self.path)
        line = f"{self.package} installed {path}, and it is gone."
        if self.is_replaced:
            line = f"That copy is used in place of {path} of {self.package}, which is gone."
        return Wording([line], related=[(self.path, "is gone")])


def deleted(path: str, package: Package, is_replaced: bool = False) -> DeletedFile:
    return DeletedFile(
        path,
        is_replaced,
        package=package,
        actions=restore(package, path),
        key=files_key(package),
    )


def deleted_named(name: str, context: Context, is_replaced: bool = False) -> Cause | None:
    lost = context.ownership.lost_files(name).items()
    return next((deleted(path, package, is_replaced) for path, package in lost), None)


@explains(MissingLibrary, rank=100)
def _missing(missing: MissingLibrary) -> Cause | None:
    return deleted_named(missing.name, missing.context)


@explains(Mismatch, rank=200)
def _replaced(mismatch: Mismatch) -> Cause | None:
    return deleted_named(mismatch.name, mismatch.context, is_replaced=True)
