"""The changes that touch no file: a variable, an order of imports, a preload."""

import os
import re
import sys
from collections.abc import Iterator, Mapping
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple, TypeVar

from symgraph.commands.explain.traceback import top_level
from symgraph.commands.fix.by_command.failure import Failure
from symgraph.environment.filesystem import FileSystem, is_under
from symgraph.model.action import Action, ActionKind, reorder_imports, set_variable, unset_variable
from symgraph.model.groups import grouped
from symgraph.model.text import listed
from symgraph.simulate.steps import Step

T = TypeVar("T")

_MOST_OF_A_KIND = 4
_STEERING = ("LD_PRELOAD", "LD_LIBRARY_PATH", "PYTHONHOME", "PYTHONPATH", "R_LIBS", "R_LIBS_USER")
_IMPORT = re.compile(r"(?:from|import) +(\w+)")

# It hides the environment's own sitecustomize, so it runs that too.
_IMPORT_FIRST = """
import os, sys
sys.path.remove(os.path.dirname(__file__))
this = sys.modules.pop("sitecustomize")
try:
    import sitecustomize
except ImportError:
    sys.modules["sitecustomize"] = this
if os.path.realpath(sys.prefix) == {prefix!r}:
    try:
        __import__({module!r})
    except Exception:
        sys.excepthook(*sys.exc_info())
        os._exit(1)
"""


class Setting(NamedTuple):
    action: Action
    """What the user is to do."""
    trial: Action
    """The change of a variable that has the same effect on a run."""


def settings_to_try(failure: Failure, shell: Mapping[str, str], scratch: Path) -> list[Setting]:
    """The likeliest first. Taking a variable away goes before adding one."""
    findings = (*failure.report.errors, *failure.report.warnings)
    advised = [action for finding in findings for action in finding.actions]
    unset = chain(_of_kind(advised, ActionKind.UNSET_VARIABLE), map(unset_variable, _STEERING))
    changed = chain(_of_kind(advised, ActionKind.SET_VARIABLE), _preloads(failure, advised, shell))
    orders = enumerate(_few(_first_imports(failure, advised)))
    return [
        *(Setting(each, each) for each in _few(a for a in unset if a.variable in shell)),
        *(_import_first(name, failure, shell, scratch / str(n)) for n, name in orders),
        *(Setting(each, each) for each in _few(changed)),
    ]


def with_later_imports(action: Action, failure: Failure) -> Action:
    """Add the packages that must come after the first: those that it does not import itself."""
    (first,), world = action.order, failure.world
    session = (
        world.start.then(Step(first, is_module=True)).session if world and world.runtime else None
    )
    own = session.imported_packages() if session else set()
    packages = dict.fromkeys(map(top_level, reversed(failure.native_modules)))
    return reorder_imports(first, *(n for n in packages if n not in (*own, top_level(first))))


def instruction(action: Action, script: str | None) -> str:
    """An order of imports in words, with the line of the user's script if that shows it."""
    first, *others = action.order
    lines = FileSystem().read_text_or_empty(script).splitlines() if script else []
    for number, found in enumerate(map(_IMPORT.match, lines), 1):
        # Any module outside the standard library may import the others.
        if found and found[1] not in (*sys.stdlib_module_names, top_level(first)):
            return f"In {script}, line {number}: import {first} before {found[1]}."
    return (
        f"Make `import {first}` the first import{f', before {listed(others)}' if others else ''}."
    )


def _few(items: Iterator[T]) -> list[T]:
    return list(islice(dict.fromkeys(items), _MOST_OF_A_KIND))


def _of_kind(actions: list[Action], kind: ActionKind) -> Iterator[Action]:
    """Without the number of their option, so that equal ones are tried once."""
    same = (each for each in actions if each.kind is kind)
    return (Action(kind=kind, variable=each.variable, value=each.value) for each in same)


def _preloads(
    failure: Failure, advised: list[Action], shell: Mapping[str, str]
) -> Iterator[Action]:
    """What a finding says to load first, and the environment's copy of what the host gave."""
    paths = [each.path for each in advised if each.advice == "load-first" and each.path]
    if environment := failure.world and failure.world.environment:
        of_host = (path for path in failure.loaded if not environment.contains(path))
        own = (os.path.join(environment.prefix or "", "lib", os.path.basename(p)) for p in of_host)
        paths += filter(os.path.isfile, own if environment.prefix else ())
    for path in paths:
        yield set_variable("LD_PRELOAD", ":".join(filter(None, (path, shell.get("LD_PRELOAD")))))
    python = environment.python if environment else None
    if (
        python
        and python.user_site
        and any(is_under(p, python.user_site) for p in failure.suspect_paths())
    ):
        yield set_variable("PYTHONNOUSERSITE", "1")


def _first_imports(failure: Failure, advised: list[Action]) -> Iterator[str]:
    """The package that is loaded later is mostly the victim, and works if it goes first."""
    orders = [*(action.order[0] for action in advised if action.order), *failure.victims]
    yield from (name for name in orders if all(map(str.isidentifier, name.split("."))))
    importing = (step.name for step in reversed(failure.logged.steps) if step.is_module)
    runtime = failure.world.runtime if failure.world else None
    installed = (name for name in importing if runtime and runtime.find_module(name))
    packages = grouped([*failure.native_modules, *installed], top_level)
    yield from (names[0] for names in packages if packages[1:])


def _import_first(module: str, failure: Failure, shell: Mapping[str, str], folder: Path) -> Setting:
    folder.mkdir()
    prefix = os.path.realpath(failure.report.prefix or os.sep)
    (folder / "sitecustomize.py").write_text(_IMPORT_FIRST.format(prefix=prefix, module=module))
    path = ":".join(filter(None, (str(folder), shell.get("PYTHONPATH"))))
    return Setting(reorder_imports(module), set_variable("PYTHONPATH", path))
