"""R's own installer."""

import json
import os
from collections.abc import Sequence

from symgraph.installers.conda import Conda
from symgraph.installers.installer import Command, Setup, names
from symgraph.model.action import Action

# Rscript cannot ask for a mirror, so use CRAN's main one if the user has chosen none.
_REPOSITORIES = 'sub("@CRAN@", "https://cloud.r-project.org", getOption("repos"))'


class R:
    def __init__(self, setup: Setup, conda: Conda | None) -> None:
        self._setup = setup
        self._conda = conda

    def install(self, actions: Sequence[Action]) -> Command:
        """R installs only the newest release, whatever the mode."""
        return self._call("install.packages", actions, f"repos={_REPOSITORIES}")

    def remove(self, actions: Sequence[Action]) -> Command:
        return self._call("remove.packages", actions)

    def _call(self, function: str, actions: Sequence[Action], *more: str) -> Command:
        # A JSON string is an R string too.
        quoted = ", ".join(map(json.dumps, names(actions)))
        arguments = [f"c({quoted})" if len(names(actions)) > 1 else quoted]
        if library := self._library(actions[0]):
            arguments.append(f"lib={json.dumps(self._setup.inside(library), ensure_ascii=False)}")
        return Command([*self._rscript(), "-e", f"{function}({', '.join([*arguments, *more])})"])

    def _library(self, action: Action) -> str | None:
        """The folder that holds the package's folder."""
        folder = action.path or ""
        while os.path.basename(folder) not in (action.package, ""):
            folder = os.path.dirname(folder)
        return os.path.dirname(folder) if os.path.basename(folder) else None

    def _rscript(self) -> list[str]:
        environment = self._setup.environment
        own = os.path.join(environment.prefix or "", "bin", "Rscript")
        if not environment.prefix or not environment.filesystem.is_file(own):
            return ["Rscript"]
        if self._conda:  # conda's compilers are found only in an active environment
            prefix = self._setup.inside(self._conda.prefix)
            return [self._conda.program, "run", "-p", prefix, "Rscript"]
        return [self._setup.inside(own)]
