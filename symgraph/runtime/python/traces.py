"""What earlier runs of each module asked for, kept so that no module is interpreted twice."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import NamedTuple, TypeAlias

from symgraph.runtime.python.process_state import State
from symgraph.runtime.python.requests import CountOn, Request
from symgraph.runtime.python.values import Line, Module, Value

_MAX_TRACES = 4

Event: TypeAlias = tuple[Request, Line | None, int, int, object]
"""A request that a module made, and how it went: its line, how many of the module's branches
around it may not run, how many of the module's `try` statements are around it, and the summary of
its exception or None. A scan makes too many of these for a class."""
_Run: TypeAlias = tuple[Module, list[Event]]


class _Shortcut(NamedTuple):
    """An import that did nothing but add modules, given that some others were there."""

    path: list[Value]
    parent: Module | None
    added: dict[str, Module]
    needed: frozenset[str]


@dataclass
class Traces:
    _runs: dict[tuple[str, str | None], list[_Run]] = field(default_factory=dict)
    _events: dict[Module, list[Event]] = field(default_factory=dict)
    _requested: dict[Module, set[str]] = field(default_factory=dict)
    _shortcuts: dict[str, _Shortcut] = field(default_factory=dict)

    def add(self, module: Module, events: list[Event]) -> None:
        key = (module.name, module.file)
        self._runs[key] = [(module, events), *self._runs.get(key, ())][:_MAX_TRACES]
        self._events[module] = events

    def of(self, name: str, file: str) -> Sequence[_Run]:
        """The runs of a module that reached its end, latest first."""
        return self._runs.get((name, file), ())

    def add_shortcut(self, name: str, parent: Module | None, state: State, count: int) -> None:
        """Note that importing `name` only added the last `count` of the state's modules."""
        added = dict(islice(reversed(state.modules.items()), count))
        needed = frozenset().union(*map(self._names_requested, added.values())).difference(added)
        self._shortcuts[name] = _Shortcut(state.path.copy(), parent, added, needed)

    def take_shortcut(self, name: str, parent: Module | None, state: State) -> bool:
        """Import `name` at one stroke, if that is known to do the same as running it."""
        shortcut, present = self._shortcuts.get(name), state.modules.keys()
        if shortcut is None or shortcut.parent is not parent or shortcut.path != state.path:
            return False
        if not (present >= shortcut.needed and present.isdisjoint(shortcut.added.keys())):
            return False
        state.modules.update(shortcut.added)
        return True

    def _names_requested(self, module: Module) -> set[str]:
        if module not in self._requested:
            names = self._requested[module] = {module.name.rpartition(".")[0] or module.name}
            for request, _, _, _, _ in self._events.get(module, ()):
                if isinstance(request, str):
                    names.add(request)
                elif isinstance(request, CountOn):
                    names.update(request.names)
        return self._requested[module]
