"""A package installed the library, and it is gone."""

from symgraph.faults.cause import Cause, Mismatch, MissingLibrary, explains, files_key, restore
from symgraph.faults.context import Context
from symgraph.model.package import Package


class DeletedFile(Cause, frozen=True):
    path: str
    is_replaced: bool
    """The loader took another copy in its place."""


def deleted(path: str, package: Package, is_replaced: bool = False) -> DeletedFile:
    return DeletedFile(
        path,
        is_replaced,
        kind="deleted-file",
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
