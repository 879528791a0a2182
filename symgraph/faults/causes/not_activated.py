"""On Windows, a search along PATH misses a DLL that activating the conda prefix would put there."""

import os

from symgraph.environment.files import NativeFile
from symgraph.faults.base.cause import Cause, MissingLibrary, explains
from symgraph.faults.base.words import Wording, Words
from symgraph.loader.windows.search import ACTIVATED, PATH, conda_folders
from symgraph.model.action import manual


class NotActivated(Cause, frozen=True):
    kind = "not-activated"

    copy: NativeFile

    def describe(self, words: Words) -> Wording:
        command = words.command("conda", "activate", self.actions[0].path or "")
        return Wording(
            [f"{words.file(self.copy)} is on PATH only while the environment is activated."],
            f"activate it before you start Python or your editor: {command}",
            [(self.copy, "is not on PATH")],
        )


@explains(MissingLibrary, rank=590)
def _not_on_path(missing: MissingLibrary) -> Cause | None:
    environment = missing.context.environment
    prefix, tried = environment.prefix, {attempt.via for attempt in missing.failure.attempts}
    if prefix is None or PATH not in tried or ACTIVATED in tried:
        return None
    if not environment.exists(os.path.join(prefix, "conda-meta")):
        return None
    folders = [folder.lower() for folder in conda_folders(prefix)]
    for copy in environment.files_named(missing.name):
        if os.path.dirname(copy.path).lower() in folders:
            actions = (manual("activate", prefix),)
            return NotActivated(copy, actions=actions, key="not-activated")
    return None
