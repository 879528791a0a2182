"""The right library is in the environment, where the loader does not look, or looks too late."""

import os

from msgspec import structs

from symgraph.binary.record import Format, Kind
from symgraph.environment.files import NativeFile
from symgraph.faults.base.cause import Cause, Mismatch, MissingLibrary, either, explains
from symgraph.faults.base.words import Wording, Words, roles
from symgraph.model.action import manual

_LIBRARY_PATH = "LD_LIBRARY_PATH"


class OffSearchPath(Cause, frozen=True):
    kind = "off-search-path"

    copies: tuple[NativeFile, ...]
    user: NativeFile | None
    is_replaced: bool
    """The loader took another copy in its place."""
    entry: str | None = None
    """The folder of LD_LIBRARY_PATH that has that copy."""

    def describe(self, words: Words) -> Wording:
        copy, user = self.copies[0], self.user
        first = f"load {words.path(copy)} first"
        if self.entry:
            way = self.actions[0]
            return Wording(
                [f"{words.file(copy)} would work, but {way.variable} leads to {self.entry} first."],
                f"{words.do(way)} for this program only, or {first}",
                [(copy, "would work")],
            )
        if self.is_replaced:
            return Wording(
                [f"{words.file(copy)} would work, but the loader does not pick it."],
                f"{first}, or remove the other copy from the search path",
                [(copy, "would work")],
            )
        fix = f"load it by its full path, {words.shown(copy.path)}"
        if user:
            folder, name = os.path.split(user.path)
            fix = f"add the folder of {os.path.basename(copy.path)} to the search for {name}"
            if origin := words.loader.ORIGIN:
                relative = os.path.relpath(os.path.dirname(copy.path), folder)
                fix = f"give {name} the search path {origin}/{relative}".removesuffix("/.")
            fix = fix if user.binary and user.binary.kind is Kind.PROGRAM else f"{first}, or {fix}"
        if self.actions[0].variable:
            fix = f"{words.do(self.actions[0])} for this program only, or {fix}"
        line = f"It is outside the search path, at {words.files(self.copies)}."
        return Wording([line], fix, roles(self.copies, "is outside the search path"))


def _cause(copies: list[NativeFile], user: NativeFile | None, is_replaced: bool) -> Cause | None:
    if not copies:
        return None
    action = manual("load-first", copies[0].path)
    return OffSearchPath(tuple(copies), user, is_replaced, actions=(action,))


@explains(MissingLibrary, rank=600)
def _missing(missing: MissingLibrary) -> Cause | None:
    context = missing.context
    cause = _cause(context.environment.files_named(missing.name), missing.user, False)
    folder = _folder_to_search(missing)
    if cause is None or folder is None:
        return cause
    action = context.put_first(folder, _LIBRARY_PATH)
    return structs.replace(cause, actions=either(action, cause.actions))


def _folder_to_search(missing: MissingLibrary) -> str | None:
    """The folder that the library path would have to name, where that variable can help."""
    context, environment = missing.context, missing.context.environment
    is_elf = context.loader.machine.target.format is Format.ELF
    if context.evidence.audit or not is_elf or missing.failure.name != missing.name:
        return None
    paths = (p for p in environment.paths_named(missing.name) if p.endswith(missing.name))
    folders = {os.path.dirname(path) for path in paths if environment.files.binary(path)}
    return folders.pop() if len(folders) == 1 else None


@explains(Mismatch, rank=800)
def _replaced(mismatch: Mismatch) -> Cause | None:
    copies = mismatch.context.environment.files_named(mismatch.name)
    better = [
        copy for copy in copies if copy is not mismatch.provider and mismatch.would_work(copy)
    ]
    cause = _cause(better[:1], mismatch.user, True)
    entry = _entry_with(mismatch)
    if cause is None or entry is None:
        return cause
    # Without that folder the loader may find neither copy, so the right one's goes before it.
    action = mismatch.context.put_first(os.path.dirname(better[0].path), _LIBRARY_PATH)
    return structs.replace(cause, entry=entry, actions=either(action, cause.actions))


def _entry_with(mismatch: Mismatch) -> str | None:
    """The folder of the shell's library path in which the provider was found."""
    context = mismatch.context
    _, links, run = context.evidence.first_loads.get(mismatch.user, (None, (), None))
    if run and run.world.loader.machine.variables != context.loader.machine.variables:
        return None  # R's start-up script puts its own folders first
    images = (link.image for link in links if link.via == _LIBRARY_PATH)
    taken = (image for image in images if image and image.file is mismatch.provider)
    return next((os.path.dirname(image.path) for image in taken), None)
