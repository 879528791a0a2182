"""On Windows, a search along PATH misses a DLL that activating the conda prefix would put there."""

import os

from symgraph.environment.files import NativeFile
from symgraph.faults.cause import Cause, MissingLibrary, explains
from symgraph.loader.windows.search import ACTIVATED, PATH, conda_folders
from symgraph.model.action import manual


class NotActivated(Cause, frozen=True):
    copy: NativeFile


@explains(MissingLibrary, rank=590)
def _not_on_path(missing: MissingLibrary) -> Cause | None:
    environment = missing.context.environment
    prefix, tried = environment.prefix, {attempt.via for attempt in missing.failure.attempts}
    if prefix is None or PATH not in tried or ACTIVATED in tried:
        return None
    if not environment.is_there(os.path.join(prefix, "conda-meta")):
        return None
    folders = [folder.lower() for folder in conda_folders(prefix)]
    for copy in environment.files_named(missing.name):
        if os.path.dirname(copy.path).lower() in folders:
            actions = (manual("activate", prefix),)
            return NotActivated(copy, kind="not-activated", actions=actions, key="not-activated")
    return None
