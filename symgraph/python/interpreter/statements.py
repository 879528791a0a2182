"""Runs a module, and its statements."""

from collections.abc import Callable
from functools import partial
from typing import Any

from symgraph.python.importer import Importer
from symgraph.python.interpreter import (
    budget,
    exceptions,
    expressions,
    loops,
    modules,
    objects,
    operators,
)
from symgraph.python.interpreter.evaluator import Evaluator, Frame, Jump, OutOfStepsError
from symgraph.python.loads import Condition
from symgraph.python.requests import Escape, RaisedError, Skipped
from symgraph.python.syntax import nodes
from symgraph.python.syntax.sources import SourceFile
from symgraph.python.traces import ImportTrace
from symgraph.python.values import UNBOUND, UNKNOWN, Module, either

STEPS_PER_STATEMENT = 400_000
_STEPS_PER_MODULE = 1_200_000
_STEPS_PER_IMPORT = 12_000_000
_STEPS_WHEN_SPENT = 200
_FREE_STEPS_PER_TEST = 300
_OWN_ERRORS: tuple[type[Exception], ...] = (AttributeError, LookupError, TypeError, ValueError)
"""A bug in the model must not end a user's scan. The tests empty this, and so fail on one."""


def begin(importer: Importer, module: Module) -> Evaluator:
    evaluator = Evaluator(importer, module)
    evaluator.step_limit = STEPS_PER_STATEMENT
    evaluator.frames.append(Frame(module, module.source or SourceFile.of(b""), module))
    budget.set_up(evaluator)
    return evaluator


def run_module(importer: Importer, module: Module) -> ImportTrace:
    evaluator = begin(importer, module)
    frame = evaluator.frames[0]
    for statement in frame.source.body():
        budget.skim_if_spent(evaluator)
        steps = evaluator.steps
        is_spent = steps > _STEPS_PER_MODULE or importer.steps > _STEPS_PER_IMPORT
        evaluator.step_limit = steps + (_STEPS_WHEN_SPENT if is_spent else STEPS_PER_STATEMENT)
        frame.line = statement.line
        try:
            _RUNNERS[type(statement)](evaluator, statement, frame)
        except RaisedError as error:
            evaluator.request(Escape(error, not budget.is_exact(evaluator)))
            evaluator.write(module, UNKNOWN, UNKNOWN)
        except OutOfStepsError:
            evaluator.not_followed("the statement takes too many steps to follow")
            evaluator.write(module, UNKNOWN, UNKNOWN)
        except (OSError, RecursionError):
            evaluator.not_followed("the statement could not be followed")
            evaluator.write(module, UNKNOWN, UNKNOWN)
        except _OWN_ERRORS as error:
            evaluator.not_followed(
                f"symgraph has a bug here ({type(error).__name__}). Please report it"
            )
            evaluator.write(module, UNKNOWN, UNKNOWN)
        importer.steps += evaluator.steps - steps
    if evaluator.has_skipped and not module.is_standard:
        evaluator.request(Skipped())
    return evaluator.trace


def run_block(
    evaluator: Evaluator, block: nodes.Block, frame: Frame, is_undecided: bool = False
) -> Jump | None:
    """Run a block. Return the jump that ends it, on paths that did not take `frame.exits`."""
    exits = len(frame.exits)
    for index, statement in enumerate(block):
        if len(frame.exits) > exits and not is_undecided:
            jump, condition = frame.exits[-1]
            rest = partial(run_block, evaluator, block[index:], frame, True)
            return next(iter(evaluator.perhaps(condition, rest)), jump)
        frame.line = statement.line
        evaluator.steps += 1
        if evaluator.steps > evaluator.step_limit:
            raise OutOfStepsError
        if ending := _RUNNERS[type(statement)](evaluator, statement, frame):
            return ending
    return None


def run_branches(
    evaluator: Evaluator, frame: Frame, *arms: tuple[Condition, Callable[[], Jump | None]]
) -> Jump | None:
    """Run blocks of which exactly one runs."""
    ends = evaluator.branch(*[(c, partial(_paired, c, arm)) for c, arm in arms])
    jump, condition = min(ends, key=lambda end: end[0] is not None)
    frame.exits += [(other, condition) for other, _ in ends if other and other is not jump]
    return jump


def _paired(condition: Condition, arm: Callable[[], Jump | None]) -> tuple[Jump | None, Condition]:
    return arm(), condition


def _assign(evaluator: Evaluator, node: nodes.Assign, frame: Frame) -> None:
    value = expressions.evaluate(evaluator, node.value, frame)
    for target in node.targets:
        if type(target) is nodes.Name and not frame.outer_names:
            evaluator.write(frame.variables, target, value)
        else:
            objects.assign(evaluator, target, value, frame)


def _if(evaluator: Evaluator, node: nodes.If, frame: Frame) -> Jump | None:
    if frame.variables is evaluator.module:
        evaluator.free_steps = evaluator.steps + _FREE_STEPS_PER_TEST
    read = len(evaluator.variables_read)
    holds = operators.truth(evaluator, expressions.evaluate(evaluator, node.test.value, frame))
    if frame.variables is evaluator.module:
        evaluator.free_steps = 0
    if len(evaluator.variables_read) > read and _may_decide_a_load(evaluator, node, frame):
        evaluator.note_variables(evaluator.variables_read[read:])
    if holds is not None:
        return run_block(evaluator, node.body if holds else node.otherwise, frame)
    return run_branches(
        evaluator,
        frame,
        (evaluator.condition(node.test), partial(run_block, evaluator, node.body, frame)),
        (
            evaluator.condition(node.test, False),
            partial(run_block, evaluator, node.otherwise, frame),
        ),
    )


def _may_decide_a_load(evaluator: Evaluator, node: nodes.If, frame: Frame) -> bool:
    is_near_a_load = frame.source.mentions_loader and not evaluator.module.is_standard
    return is_near_a_load or nodes.Import in map(type, node.body + node.otherwise)


def _keyword(evaluator: Evaluator, node: nodes.Keyword, frame: Frame) -> Jump | None:
    match node.word:
        case "return":
            value = (
                expressions.evaluate(evaluator, node.operands[0], frame) if node.operands else None
            )
            frame.result = value if frame.result is UNBOUND else either(frame.result, value)
            return Jump.RETURN
        case "raise":
            exceptions.run_raise(evaluator, node, frame)
        case "break" | "continue":
            return Jump[node.word.upper()]
        case "del":
            for target in node.operands:
                objects.assign(evaluator, target, UNBOUND, frame)
        case _:
            frame.outer_names = frame.outer_names or {}
            for name in (each for each in node.operands if isinstance(each, nodes.Name)):
                scopes = frame.scopes if node.word == "nonlocal" else ()
                holders = (scope for scope in scopes if name in scope.slots)
                frame.outer_names[name] = next(holders, scopes[0] if scopes else frame.module)
    return None


def _unreadable(evaluator: Evaluator, _: nodes.Unparsed, frame: Frame) -> None:
    evaluator.not_followed("the statement cannot be parsed, or is nested too deeply")
    evaluator.write(frame.variables, UNKNOWN, UNKNOWN)


_RUNNERS: dict[type, Callable[[Evaluator, Any, Frame], Jump | None]] = {
    nodes.Assign: _assign,
    nodes.For: lambda evaluator, node, frame: loops.run_for(evaluator, node, frame),
    nodes.If: _if,
    nodes.Import: lambda evaluator, node, frame: modules.run_import(evaluator, node, frame),
    nodes.Keyword: _keyword,
    nodes.Try: lambda evaluator, node, frame: exceptions.run_try(evaluator, node, frame),
    nodes.Unparsed: _unreadable,
    nodes.While: lambda evaluator, node, frame: loops.run_while(evaluator, node, frame),
    nodes.With: lambda evaluator, node, frame: exceptions.run_with(evaluator, node, frame),
}
