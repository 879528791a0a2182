"""What all the sessions of one environment share."""

import sys
from collections.abc import Mapping, Sequence

from symgraph.environment.python import Python
from symgraph.model.known import read_table
from symgraph.runtime.python.reading.effects import Tracer
from symgraph.runtime.python.reading.sources import Sources
from symgraph.runtime.python.search_path import read_site
from symgraph.runtime.python.traces import Traces
from symgraph.runtime.python.values import Value


class Installation:
    """The environment, and the traces of the modules run in it so far."""

    def __init__(
        self,
        python: Python,
        variables: Mapping[str, str],
        sources: Sources,
        extra_folders: Sequence[str],
    ) -> None:
        self.python = python
        self.filesystem = filesystem = sources.filesystem
        self.variables = variables
        self.variables_read: dict[str, str | None] = {}
        listed = (self.variable("PYTHONPATH") or "").split(";" if self.is_windows else ":")
        self.leading = [*map(filesystem.locate, filter(None, listed)), *extra_folders]
        self.site = read_site(python, filesystem, self.leading)
        self.finder = sources.finder(python, self.site)
        self.sources = sources
        self.traces = Traces()
        self.sys_path: list[Value] = []
        """The list that running code sees. It is one object, as shared modules may keep it."""
        self.lost: dict[str, set[str]] = {}
        """For each package, the submodules that were installed and are gone."""
        self.constants: dict[str, Value] = {}
        """Values in the standard library, by dotted name."""
        self.built_in, self.assumed = self._fileless_modules()
        self.tracer = Tracer(self.sources, self.finder, self.assumed)

    @property
    def is_windows(self) -> bool:
        return self.python.platform == "win32"

    @property
    def variables_used(self) -> dict[str, str]:
        """Those that were read, and are set."""
        return {name: text for name, text in self.variables_read.items() if text is not None}

    def variable(self, name: str) -> str | None:
        """Read an environment variable, and note that it had a say."""
        return self.variables_read.setdefault(name, self.variables.get(name))

    def _fileless_modules(self) -> tuple[frozenset[str], frozenset[str]]:
        """The modules that are always built in, and those taken to be if no file is found."""
        listed = read_table(__package__, "built_in.toml")
        own, foreign = ("windows", "posix") if self.is_windows else ("posix", "windows")
        has_library = self.finder.locate("os") is not None
        names = {n for n in sys.stdlib_module_names if n.startswith("_") or not has_library}
        names.update(listed["always"], listed["compiled"], listed[own])
        return frozenset(listed["always"]), frozenset(names.difference(listed[foreign]))
