"""Finds the inner modules of other packages that import something which a change takes away.

Most inner modules are not imported by their package, and there are too many to try them all. This
only reads their source, to choose those that are worth a real import.
"""

import os
import re
from collections.abc import Iterable, Iterator
from functools import cache, partial

from symgraph.commands.fix.search.state import EnvironmentState
from symgraph.commands.shared.real_steps import NOT_FOR_USERS
from symgraph.environment.filesystem import is_under
from symgraph.model.package import Package

_IMPORT = r"(?m)^(?:from +({0}[\w.]*) +import +(\([^)]*|.*)|import +({0}\.[\w.]+))"


def modules_at_risk(
    users: Iterable[Package], changed: set[str], before: EnvironmentState, after: EnvironmentState
) -> Iterator[str]:
    """`changed` are the top-level modules of the packages that change."""
    pattern = re.compile(_IMPORT.format(rf"(?:{'|'.join(sorted(changed))})\b"))
    had, has = (cache(partial(_names_in, state)) for state in (before, after))
    environment = before.environment
    for path in (p for user in users for p in environment.ownership.installed[user].files):
        site = next((site for site in before.inventory.sites if is_under(path, site)), None)
        if site is None or not path.endswith(".py"):
            continue
        parts = os.path.relpath(path[:-3], site).removesuffix(f"{os.sep}__init__").split(os.sep)
        if not all(map(str.isidentifier, parts)) or {*parts} & {*NOT_FOR_USERS, "__main__"}:
            continue
        for source, names, whole in pattern.findall(
            environment.filesystem.read_text_or_empty(path)
        ):
            module, _, last = (source, "", "") if source else whole.rpartition(".")
            wanted = {"", last, *re.findall(r"\w+", re.sub(r"#.*|\bas +\w+", "", names))}
            if wanted & had(module) - has(module):
                yield ".".join(parts)
                break


def _names_in(state: EnvironmentState, module: str) -> set[str]:
    """Every word in the module's source, and its submodules. Includes "" if the module exists."""
    filesystem, names = state.environment.filesystem, set[str]()
    for path in (os.path.join(site, *module.split(".")) for site in state.inventory.sites):
        siblings = filesystem.entries(os.path.dirname(path))
        if any(name.partition(".")[0] == os.path.basename(path) for name in siblings):
            names.update(["", *(name.partition(".")[0] for name in filesystem.entries(path))])
            for source in (f"{path}.py", os.path.join(path, "__init__.py")):
                names.update(re.findall(r"\w+", filesystem.read_text_or_empty(source)))
    return names
