"""Iteration and loops.

A generator is not suspended. It runs inside the loop that consumes it, and each `yield` calls the
loop's body. So nothing runs before or after the real one would run it.
"""

from collections.abc import Callable
from functools import partial

from symgraph.python.interpreter import (
    budget,
    calls,
    expressions,
    may_load,
    objects,
    operators,
    statements,
)
from symgraph.python.interpreter.evaluator import ANY_ERROR, Evaluator, Frame, Jump
from symgraph.python.requests import RaisedError
from symgraph.python.syntax import nodes
from symgraph.python.traces import ALL_KEYS
from symgraph.python.values import (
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
_MOST_INDEXES = 200
_ENDS = frozenset(("IndexError", "StopIteration"))


class Generator(Table):
    """Any iterator. Its slot `taken` counts the items that it has yielded."""

    __slots__ = ("produce",)

    def __init__(self, evaluator: Evaluator, produce: Callable[[Evaluator, Emit], object]) -> None:
        super().__init__(evaluator.owner, {"taken": 0})
        self.produce = produce


class _StopError(Exception):
    """A consumer wants no more items."""


def iterate(evaluator: Evaluator, value: Value, consume: Callable[[Value], bool | None]) -> None:
    """Give each item to `consume`, until that returns True. An item may be a Maybe."""
    if not isinstance(value, Generator | Sequence | Dict | str | Unknown):
        method = objects.special(evaluator, value, "__iter__")
        value = (
            _by_index(evaluator, value) if method is UNBOUND else calls.call(evaluator, method, [])
        )
    if isinstance(value, Generator):
        _drive(evaluator, value, consume)
        return
    for item in _listed(evaluator, value):
        evaluator.spend(1)
        if consume(item):
            return


def _by_index(evaluator: Evaluator, value: Value) -> Value:
    """An object with no `__iter__` gives items through `__getitem__`, until that raises."""
    method = objects.special(evaluator, value, "__getitem__")

    def produce(evaluator: Evaluator, emit: Emit) -> None:
        for index in range(_MOST_INDEXES):
            outer, evaluator.catching = evaluator.catching, [*evaluator.catching, _ENDS]
            risks, evaluator.risks = evaluator.risks, set()
            try:
                item = calls.call(evaluator, method, [index])
            except RaisedError as error:
                if error.kinds & _ENDS:
                    return
                raise
            finally:
                may_have_ended = bool(evaluator.risks) or evaluator.has_skipped
                evaluator.catching, evaluator.risks = outer, risks | evaluator.risks
            if may_have_ended or type(item) is Unknown:
                emit(Maybe(item))
                break
            emit(item)
        emit(MORE)

    return UNKNOWN if method is UNBOUND else Generator(evaluator, produce)


def all_items(evaluator: Evaluator, value: Value) -> tuple[Value, ...]:
    if isinstance(value, Sequence):
        items = evaluator.items(value)
        evaluator.spend(len(items) >> 3)
        return items
    found: list[Value] = []
    depth = len(evaluator.branches)

    def add(item: Value) -> None:
        is_sure = len(evaluator.branches) == depth or type(item) is Maybe
        found.append(item if is_sure else Maybe(item))

    iterate(evaluator, value, add)
    return tuple(found)


def pairs(evaluator: Evaluator, mapping: Dict) -> list[tuple[Value, Value]]:
    """Keys as they are stored, with values that may be a Maybe."""
    table = mapping.table
    if table is evaluator.installation.modules:  # its contents depend on who imports this module
        return [(UNKNOWN, MORE)]
    evaluator.depend_on(table, ALL_KEYS)
    evaluator.spend(len(table.slots) >> 3)
    return [
        (key, Maybe(one_of([value])) if key is UNKNOWN else value)
        for key, value in table.slots.items()
    ]


def _listed(evaluator: Evaluator, value: Value) -> tuple[Value, ...] | str:
    if isinstance(value, Sequence):
        return evaluator.items(value)
    if isinstance(value, Dict):
        keys = ((operators.from_key(evaluator, k), v) for k, v in pairs(evaluator, value))
        return tuple(Maybe(key) if type(held) is Maybe else key for key, held in keys)
    if isinstance(value, Unknown) and value.options:
        inner = [all_items(evaluator, each) for each in value.options if isinstance(each, Sequence)]
        return (Maybe(one_of(item for items in inner for item in items)),)
    return value if isinstance(value, str) else (MORE,)


def _drive(
    evaluator: Evaluator, generator: Generator, consume: Callable[[Value], bool | None]
) -> None:
    skipped, count = generator.slots["taken"], 0
    frame, catching, stop = evaluator.frames[-1], evaluator.catching, _StopError()
    depth, errors = len(evaluator.branches), []

    def emit(item: Value) -> None:
        nonlocal count
        count += 1
        evaluator.spend(1)
        if not isinstance(skipped, int):
            item = item if type(item) is Maybe else Maybe(item)
        elif count <= skipped:
            return
        # The consumer's code is not inside the generator's `try` statements.
        inner, evaluator.catching = evaluator.catching, catching
        evaluator.frames.append(frame)
        try:
            is_done = consume(item)
        except RaisedError as error:
            if is_done := len(evaluator.branches) == depth:
                errors.append(error)
            else:
                evaluator.may_raise(error)
        finally:
            evaluator.frames.pop()
            evaluator.catching = inner
        if is_done and len(evaluator.branches) == depth:
            raise stop

    is_allowed = calls.may_go_deeper(evaluator)
    evaluator.importer.calls += 1
    try:
        generator.produce(evaluator, emit) if is_allowed else emit(MORE)
    except _StopError as stopped:
        if stopped is not stop:
            raise
    finally:
        evaluator.importer.calls -= 1
    if generator.owner.run is evaluator.module and isinstance(skipped, int):
        evaluator.write(generator, "taken", max(count, skipped))
    if errors:
        raise errors[0]


def _any_of(evaluator: Evaluator, items: list[Value]) -> Maybe:
    """Merge `items` into one. Tuples of equal length are merged position by position."""
    rows = [evaluator.items(each) for each in map(surely, items) if isinstance(each, Sequence)]
    if len(rows) < len(items) - 1 or len(set(map(len, rows))) != 1:
        return Maybe(one_of(items))
    return Maybe(evaluator.sequence("tuple", map(one_of, zip(*rows, strict=True))))


class _Loop:
    """The iterations of one loop, and the jumps that may have ended it."""

    def __init__(self, evaluator: Evaluator, node: nodes.For | nodes.While, frame: Frame) -> None:
        self._evaluator, self._node, self._frame = evaluator, node, frame
        self._first_exit = len(frame.exits)
        self._depth = len(evaluator.branches)
        self._jump: Jump | None = None
        self._progress, self._since = evaluator.progress, evaluator.steps

    @property
    def is_too_long(self) -> bool:
        """Whether it has loaded nothing for so long that the rest is merged into one iteration."""
        evaluator = self._evaluator
        if self._progress != evaluator.progress:
            self._progress, self._since = evaluator.progress, evaluator.steps
        return evaluator.steps - self._since > budget.idle_steps(evaluator)

    @property
    def may_have_ended(self) -> bool:
        return len(self._frame.exits) > self._first_exit

    def turn(self, item: Value, test: nodes.Test) -> bool:
        """Run the body once. Return whether the loop has certainly ended."""
        evaluator, frame = self._evaluator, self._frame
        is_sure = len(evaluator.branches) == self._depth and type(item) is not Maybe
        if is_sure and not self.may_have_ended:
            return self._ended(self._run(item), True, test)
        condition = frame.exits[-1][1] if is_sure else evaluator.condition(test)
        run = partial(self._run, item.value if type(item) is Maybe else item)
        jumps = evaluator.perhaps(condition, run)
        if (
            type(item) is Maybe
            and jumps == [None]
            and not evaluator.has_skipped
            and len(evaluator.branches) < 3
        ):
            # a second iteration sees what the first changed
            jumps = evaluator.perhaps(condition, run)
        return self._ended(jumps[0] if jumps else Jump.BREAK if is_sure else None, is_sure, test)

    def finish(self) -> Jump | None:
        evaluator, frame = self._evaluator, self._frame
        exits = frame.exits[self._first_exit :]
        breaks = [condition for jump, condition in exits if jump is Jump.BREAK]
        frame.exits[self._first_exit :] = [each for each in exits if each[0] is Jump.RETURN][-1:]
        if self._jump is Jump.BREAK:
            return None

        def rest() -> Jump | None:
            return self._jump or statements.run_block(evaluator, self._node.otherwise, frame)

        if not exits:
            return rest()
        other = None if breaks else Jump.RETURN
        condition = exits[-1][1]
        return statements.run_branches(
            evaluator, frame, (condition, rest), (condition, lambda: other)
        )

    def _run(self, item: Value) -> Jump | None:
        if isinstance(self._node, nodes.For):
            objects.assign(self._evaluator, self._node.target, item, self._frame)
        return statements.run_block(self._evaluator, self._node.body, self._frame)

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
            exits.append((jump, self._evaluator.condition(test, False)))
        return is_sure


def run_for(evaluator: Evaluator, node: nodes.For, frame: Frame) -> Jump | None:
    items = expressions.evaluate(evaluator, node.items.value, frame)
    loop = _Loop(evaluator, node, frame)

    def turn(item: Value) -> bool:
        if not loop.is_too_long:
            return loop.turn(item, node.items)
        evaluator.has_skipped = True
        loop.turn(_any_of(evaluator, [item, *_listed(evaluator, items)]), node.items)
        return True

    if not isinstance(items, Generator):
        iterate(evaluator, items, turn)
        return loop.finish()
    # If the loop may have ended, the rest of the generator may not run either.
    iterate(evaluator, items, lambda item: turn(item) or loop.may_have_ended)
    if loop.may_have_ended:
        evaluator.perhaps(frame.exits[-1][1], partial(iterate, evaluator, items, turn))
    return loop.finish()


def run_while(evaluator: Evaluator, node: nodes.While, frame: Frame) -> Jump | None:
    loop = _Loop(evaluator, node, frame)
    undecided_turns = 0
    while True:
        evaluator.spend(1)
        holds = operators.truth(evaluator, expressions.evaluate(evaluator, node.test.value, frame))
        holds = None if holds and loop.is_too_long else holds
        if holds is False or loop.turn(None if holds else MORE, node.test) or holds is None:
            return loop.finish()
        undecided_turns += loop.may_have_ended
        if undecided_turns == _UNDECIDED_TURNS:
            evaluator.risks.add(ANY_ERROR)
            if not evaluator.is_skimming and _seems_to_load(frame):
                reason = "the loop may go on, and only its first turns are followed"
                evaluator.not_followed(reason, may_preload=False)
            return loop.finish()


def _seems_to_load(frame: Frame) -> bool:
    function = frame.function
    return not function or frame.source.mentions_loader or may_load.mentions_load(function)
