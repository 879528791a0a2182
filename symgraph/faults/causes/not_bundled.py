"""A PyInstaller app lacks a library, and the host does not have it either."""

from symgraph.faults.base.cause import Cause, MissingLibrary, explains
from symgraph.faults.base.words import Wording, Words
from symgraph.model.action import manual
from symgraph.simulate.frozen import FrozenWorld

# PyInstaller leaves these out on purpose: they must match the host's graphics driver.
_LEFT_TO_THE_HOST = ("libGL", "libEGL", "libdrm.", "libxcb.", "libxcb-dri", "libwayland")


class NotBundled(Cause, frozen=True):
    kind = "not-bundled"

    folder: str

    def describe(self, words: Words) -> Wording:
        return Wording(
            [f"The app must carry its libraries in {words.shown(self.folder)}."],
            "build the app again. If PyInstaller leaves a library out, name it with `--add-binary`",
        )


@explains(MissingLibrary, rank=660)
def _not_bundled(missing: MissingLibrary) -> Cause | None:
    world = missing.context.evidence.world
    if not isinstance(world, FrozenWorld) or missing.name.startswith(_LEFT_TO_THE_HOST):
        return None
    return NotBundled(world.app.libraries, actions=(manual("bundle-library"),))
