"""Iteration and loops.

A generator is not suspended. It runs inside the loop that consumes it, and each `yield` calls the
loop's body. So nothing runs before or after the real one would run it.
"""

from collections.abc import Callable
from functools import partial

from symgraph.runtime.python.interpreter import (
    budget,
    calls,
    expressions,
    objects,
    operators,
    reach,
    statements,
)
from symgraph.runtime.python.interpreter.machine import ANY_ERROR, Frame, Jump, Machine
from symgraph.runtime.python.requests import RaisedError
from symgraph.runtime.python.syntax import nodes
from symgraph.runtime.python.traces import ALL_KEYS
from symgraph.runtime.python.values import (
    MORE,
    UNBOUND,
    UNKNOWN,
    Dict,
    Emit,
    Maybe,
    Sequence,
    Table,
    Unknown,
    Value,
    one_of,
    surely,
)

_UNDECIDED_TURNS = 3


class Generator(Table):
    """Any iterator. Its slot `taken` counts the items that it has given."""

    __slots__ = ("produce",)

    def __init__(self, machine: Machine, produce: Callable[[Machine, Emit], object]) -> None:
        super().__init__(machine.owner, {"taken": 0})
        self.produce = produce


class _StopError(Exception):
    """A consumer wants no more items."""


def iterate(machine: Machine, value: Value, consume: Callable[[Value], bool | None]) -> None:
    """Give each item to `consume`, until that returns True. An item may be a Maybe."""
    if not isinstance(value, Generator | Sequence | Dict | str | Unknown):
        method = objects.special(machine, value, "__iter__")
        value = UNKNOWN if method is UNBOUND else calls.call(machine, method, [])
    if isinstance(value, Generator):
        _drive(machine, value, consume)
        return
    for item in _listed(machine, value):
        machine.spend(1)
        if consume(item):
            return


def all_items(machine: Machine, value: Value) -> tuple[Value, ...]:
    if isinstance(value, Sequence):
        items = machine.items(value)
        machine.spend(len(items) >> 3)
        return items
    found: list[Value] = []
    depth = len(machine.branches)

    def add(item: Value) -> None:
        is_sure = len(machine.branches) == depth or type(item) is Maybe
        found.append(item if is_sure else Maybe(item))

    iterate(machine, value, add)
    return tuple(found)


def pairs(machine: Machine, mapping: Dict) -> list[tuple[Value, Value]]:
    """Keys as they are stored, with values that may be a Maybe."""
    table = mapping.table
    if table is machine.installation.modules:  # its contents depend on who imports this module
        return [(UNKNOWN, MORE)]
    machine.depend_on(table, ALL_KEYS)
    machine.spend(len(table.slots) >> 3)
    return [
        (key, Maybe(one_of([value])) if key is UNKNOWN else value)
        for key, value in table.slots.items()
    ]


def _listed(machine: Machine, value: Value) -> tuple[Value, ...] | str:
    if isinstance(value, Sequence):
        return machine.items(value)
    if isinstance(value, Dict):
        keys = ((operators.from_key(machine, k), v) for k, v in pairs(machine, value))
        return tuple(Maybe(key) if type(held) is Maybe else key for key, held in keys)
    if isinstance(value, Unknown) and value.options:
        inner = [all_items(machine, each) for each in value.options if isinstance(each, Sequence)]
        return (Maybe(one_of(item for items in inner for item in items)),)
    return value if isinstance(value, str) else (MORE,)


def _drive(machine: Machine, generator: Generator, consume: Callable[[Value], bool | None]) -> None:
    skipped, count = generator.slots["taken"], 0
    frame, catching, stop = machine.frames[-1], machine.catching, _StopError()
    depth, errors = len(machine.branches), []

    def emit(item: Value) -> None:
        nonlocal count
        count += 1
        machine.spend(1)
        if not isinstance(skipped, int):
            item = item if type(item) is Maybe else Maybe(item)
        elif count <= skipped:
            return
        # The consumer's code is not inside the generator's `try` statements.
        inner, machine.catching = machine.catching, catching
        machine.frames.append(frame)
        try:
            is_done = consume(item)
        except RaisedError as error:
            if is_done := len(machine.branches) == depth:
                errors.append(error)
            else:
                machine.may_raise(error)
        finally:
            machine.frames.pop()
            machine.catching = inner
        if is_done and len(machine.branches) == depth:
            raise stop

    is_allowed = calls.may_go_deeper(machine)
    machine.importer.calls += 1
    try:
        generator.produce(machine, emit) if is_allowed else emit(MORE)
    except _StopError as stopped:
        if stopped is not stop:
            raise
    finally:
        machine.importer.calls -= 1
    if generator.owner.run is machine.module and isinstance(skipped, int):
        machine.write(generator, "taken", max(count, skipped))
    if errors:
        raise errors[0]


def _any_of(machine: Machine, items: list[Value]) -> Maybe:
    """An item that stands for all of these. Tuples of one length stay apart, place by place."""
    rows = [machine.items(each) for each in map(surely, items) if isinstance(each, Sequence)]
    if len(rows) < len(items) - 1 or len(set(map(len, rows))) != 1:
        return Maybe(one_of(items))
    return Maybe(machine.sequence("tuple", map(one_of, zip(*rows, strict=True))))


class _Loop:
    """The turns of one loop, and the ways in which they have ended it."""

    def __init__(self, machine: Machine, node: nodes.For | nodes.While, frame: Frame) -> None:
        self._machine, self._node, self._frame = machine, node, frame
        self._first_exit = len(frame.exits)
        self._depth = len(machine.branches)
        self._jump: Jump | None = None
        self._progress, self._since = machine.importer.progress, machine.steps

    @property
    def is_too_long(self) -> bool:
        """Whether it has loaded nothing for so long that one undecided turn stands for the rest."""
        machine = self._machine
        if self._progress != machine.importer.progress:
            self._progress, self._since = machine.importer.progress, machine.steps
        return machine.steps - self._since > budget.idle_steps(machine)

    @property
    def may_have_ended(self) -> bool:
        return len(self._frame.exits) > self._first_exit

    def turn(self, item: Value, test: nodes.Test) -> bool:
        """Run the body once. Whether the loop has surely ended."""
        machine, frame = self._machine, self._frame
        is_sure = len(machine.branches) == self._depth and type(item) is not Maybe
        if is_sure and not self.may_have_ended:
            return self._ended(self._run(item), True, test)
        condition = frame.exits[-1][1] if is_sure else machine.condition(test)
        run = partial(self._run, item.value if type(item) is Maybe else item)
        jumps = machine.perhaps(condition, run)
        if (
            type(item) is Maybe
            and jumps == [None]
            and not machine.has_skipped
            and len(machine.branches) < 3
        ):
            jumps = machine.perhaps(condition, run)  # a second turn sees what the first changed
        return self._ended(jumps[0] if jumps else Jump.BREAK if is_sure else None, is_sure, test)

    def finish(self) -> Jump | None:
        machine, frame = self._machine, self._frame
        exits = frame.exits[self._first_exit :]
        breaks = [condition for jump, condition in exits if jump is Jump.BREAK]
        frame.exits[self._first_exit :] = [each for each in exits if each[0] is Jump.RETURN][-1:]
        if self._jump is Jump.BREAK:
            return None

        def rest() -> Jump | None:
            return self._jump or statements.run_block(machine, self._node.otherwise, frame)

        if not exits:
            return rest()
        other = None if breaks else Jump.RETURN
        condition = exits[-1][1]
        return statements.run_branches(
            machine, frame, (condition, rest), (condition, lambda: other)
        )

    def _run(self, item: Value) -> Jump | None:
        if isinstance(self._node, nodes.For):
            objects.assign(self._machine, self._node.target, item, self._frame)
        return statements.run_block(self._machine, self._node.body, self._frame)

    def _ended(self, jump: Jump | None, is_sure: bool, test: nodes.Test) -> bool:
        exits = self._frame.exits
        if self.may_have_ended:
            own = exits[self._first_exit :]
            kept = {each[0]: each for each in own if each[0] is not Jump.CONTINUE}
            is_sure = is_sure and all(each[0] is not Jump.CONTINUE for each in own)
            exits[self._first_exit :] = kept.values()
        if jump is None or jump is Jump.CONTINUE:
            return False
        if is_sure:
            self._jump = jump
        else:
            exits.append((jump, self._machine.condition(test, False)))
        return is_sure


def run_for(machine: Machine, node: nodes.For, frame: Frame) -> Jump | None:
    items = expressions.evaluate(machine, node.items.value, frame)
    loop = _Loop(machine, node, frame)

    def turn(item: Value) -> bool:
        if not loop.is_too_long:
            return loop.turn(item, node.items)
        machine.has_skipped = True
        loop.turn(_any_of(machine, [item, *_listed(machine, items)]), node.items)
        return True

    if not isinstance(items, Generator):
        iterate(machine, items, turn)
        return loop.finish()
    # If the loop may have ended, the rest of the generator may not run either.
    iterate(machine, items, lambda item: turn(item) or loop.may_have_ended)
    if loop.may_have_ended:
        machine.perhaps(frame.exits[-1][1], partial(iterate, machine, items, turn))
    return loop.finish()


def run_while(machine: Machine, node: nodes.While, frame: Frame) -> Jump | None:
    loop = _Loop(machine, node, frame)
    undecided_turns = 0
    while True:
        machine.spend(1)
        holds = operators.truth(machine, expressions.evaluate(machine, node.test.value, frame))
        holds = None if holds and loop.is_too_long else holds
        if holds is False or loop.turn(None if holds else MORE, node.test) or holds is None:
            return loop.finish()
        undecided_turns += loop.may_have_ended
        if undecided_turns == _UNDECIDED_TURNS:
            machine.risks.add(ANY_ERROR)
            if not machine.is_skimming and _seems_to_load(frame):
                reason = "the loop may go on, and only its first turns are followed"
                machine.stop_short(reason, may_preload=False)
            return loop.finish()


def _seems_to_load(frame: Frame) -> bool:
    function = frame.function
    return not function or frame.source.mentions_loader or reach.mentions_load(function)
