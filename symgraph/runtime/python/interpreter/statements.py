"""Runs a module, and its statements."""

from collections.abc import Callable
from functools import partial
from typing import Any

from symgraph.runtime.loads import Condition
from symgraph.runtime.python.importer import Importer
from symgraph.runtime.python.interpreter import (
    budget,
    exceptions,
    expressions,
    loops,
    modules,
    objects,
    operators,
)
from symgraph.runtime.python.interpreter.machine import Frame, Jump, Machine, OutOfStepsError
from symgraph.runtime.python.requests import Escape, RaisedError
from symgraph.runtime.python.syntax import nodes
from symgraph.runtime.python.syntax.sources import SourceFile
from symgraph.runtime.python.traces import Trace
from symgraph.runtime.python.values import UNBOUND, UNKNOWN, Module, either

STEPS_PER_STATEMENT = 400_000
_STEPS_PER_MODULE = 1_200_000
_STEPS_PER_IMPORT = 12_000_000
_STEPS_AFTER_THAT = 200
_FREE_STEPS_PER_TEST = 300


def begin(importer: Importer, module: Module) -> Machine:
    machine = Machine(importer, module)
    machine.most_steps = STEPS_PER_STATEMENT
    machine.frames.append(Frame(module, module.source or SourceFile.of(b""), module))
    return machine


def run_module(importer: Importer, module: Module) -> Trace:
    machine = begin(importer, module)
    frame, package_steps = machine.frames[0], importer.installation.package_steps
    budget.skim_if_large(machine)
    for statement in frame.source.body():
        steps = machine.steps
        is_spent = steps > _STEPS_PER_MODULE or importer.steps > _STEPS_PER_IMPORT
        machine.most_steps = steps + (_STEPS_AFTER_THAT if is_spent else STEPS_PER_STATEMENT)
        frame.line = statement.line
        try:
            _RUNNERS[type(statement)](machine, statement, frame)
        except RaisedError as error:
            machine.request(Escape(error, not budget.is_exact(machine)))
            machine.write(module, UNKNOWN, UNKNOWN)
        except OutOfStepsError:
            machine.stop_short("the statement takes too many steps to follow")
            machine.write(module, UNKNOWN, UNKNOWN)
        except (AttributeError, LookupError, OSError, RecursionError, TypeError, ValueError):
            # Code can give a model what no real program would. That must not end a scan.
            machine.stop_short("the statement could not be followed")
            machine.write(module, UNKNOWN, UNKNOWN)
        importer.steps += machine.steps - steps
        package_steps[machine.package] += machine.steps - machine.counted_steps
        machine.counted_steps = machine.steps
    return machine.trace


def run_block(
    machine: Machine, block: nodes.Block, frame: Frame, is_undecided: bool = False
) -> Jump | None:
    """The jump that ends it, on the paths that have not left by one of `frame.exits`."""
    exits = len(frame.exits)
    for index, statement in enumerate(block):
        if len(frame.exits) > exits and not is_undecided:
            jump, condition = frame.exits[-1]
            rest = partial(run_block, machine, block[index:], frame, True)
            return next(iter(machine.perhaps(condition, rest)), jump)
        frame.line = statement.line
        machine.steps += 1
        if machine.steps > machine.most_steps:
            raise OutOfStepsError
        if ending := _RUNNERS[type(statement)](machine, statement, frame):
            return ending
    return None


def run_branches(
    machine: Machine, frame: Frame, *arms: tuple[Condition, Callable[[], Jump | None]]
) -> Jump | None:
    """Run blocks of which exactly one runs."""
    ends = machine.branch(*[(c, partial(_paired, c, arm)) for c, arm in arms])
    jump, condition = min(ends, key=lambda end: end[0] is not None)
    frame.exits += [(other, condition) for other, _ in ends if other and other is not jump]
    return jump


def _paired(condition: Condition, arm: Callable[[], Jump | None]) -> tuple[Jump | None, Condition]:
    return arm(), condition


def _assign(machine: Machine, node: nodes.Assign, frame: Frame) -> None:
    value = expressions.evaluate(machine, node.value, frame)
    for target in node.targets:
        if type(target) is nodes.Name and not frame.outer_names:
            machine.write(frame.variables, target, value)
        else:
            objects.assign(machine, target, value, frame)


def _if(machine: Machine, node: nodes.If, frame: Frame) -> Jump | None:
    if frame.variables is machine.module:
        machine.free_steps = machine.steps + _FREE_STEPS_PER_TEST
    read = len(machine.variables_read)
    holds = operators.truth(machine, expressions.evaluate(machine, node.test.value, frame))
    if frame.variables is machine.module:
        machine.free_steps = 0
    if len(machine.variables_read) > read and _may_decide_a_load(machine, node, frame):
        machine.installation.variables_used.update(machine.variables_read[read:])
    if holds is not None:
        return run_block(machine, node.body if holds else node.otherwise, frame)
    return run_branches(
        machine,
        frame,
        (machine.condition(node.test), partial(run_block, machine, node.body, frame)),
        (machine.condition(node.test, False), partial(run_block, machine, node.otherwise, frame)),
    )


def _may_decide_a_load(machine: Machine, node: nodes.If, frame: Frame) -> bool:
    is_near_a_load = frame.source.mentions_loader and not machine.module.is_standard
    return is_near_a_load or nodes.Import in map(type, node.body + node.otherwise)


def _keyword(machine: Machine, node: nodes.Keyword, frame: Frame) -> Jump | None:
    match node.word:
        case "return":
            value = (
                expressions.evaluate(machine, node.operands[0], frame) if node.operands else None
            )
            frame.result = value if frame.result is UNBOUND else either(frame.result, value)
            return Jump.RETURN
        case "raise":
            exceptions.run_raise(machine, node, frame)
        case "break" | "continue":
            return Jump[node.word.upper()]
        case "del":
            for target in node.operands:
                objects.assign(machine, target, UNBOUND, frame)
        case _:
            frame.outer_names = frame.outer_names or {}
            for name in (each for each in node.operands if isinstance(each, nodes.Name)):
                scopes = frame.scopes if node.word == "nonlocal" else ()
                holders = (scope for scope in scopes if name in scope.slots)
                frame.outer_names[name] = next(holders, scopes[0] if scopes else frame.module)
    return None


def _unreadable(machine: Machine, _: nodes.Unparsed, frame: Frame) -> None:
    machine.stop_short("the statement cannot be parsed, or is nested too deeply")
    machine.write(frame.variables, UNKNOWN, UNKNOWN)


_RUNNERS: dict[type, Callable[[Machine, Any, Frame], Jump | None]] = {
    nodes.Assign: _assign,
    nodes.For: lambda machine, node, frame: loops.run_for(machine, node, frame),
    nodes.If: _if,
    nodes.Import: lambda machine, node, frame: modules.run_import(machine, node, frame),
    nodes.Keyword: _keyword,
    nodes.Try: lambda machine, node, frame: exceptions.run_try(machine, node, frame),
    nodes.Unparsed: _unreadable,
    nodes.While: lambda machine, node, frame: loops.run_while(machine, node, frame),
    nodes.With: lambda machine, node, frame: exceptions.run_with(machine, node, frame),
}
