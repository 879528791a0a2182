"""Running a statement.

A test that cannot be decided runs both its branches *in doubt*: their loads are marked as not
certain, their exceptions go no further, and a variable that they leave different becomes UNKNOWN.
"""

import ast
import builtins
from collections.abc import Callable, Sequence
from typing import Any

from symgraph.runtime.python.context import Context, Frame, Jump
from symgraph.runtime.python.interpreter.exceptions import run_raise, run_try, run_with
from symgraph.runtime.python.interpreter.variables import assign, bind, call_special, look_up, merge
from symgraph.runtime.python.library.data import operate
from symgraph.runtime.python.library.importing import import_submodules
from symgraph.runtime.python.reading.excerpts import opened
from symgraph.runtime.python.reading.sources import absolute_name
from symgraph.runtime.python.values import (
    UNBOUND,
    UNKNOWN,
    Alias,
    Class,
    Function,
    Model,
    ModelledError,
    Module,
    Value,
    either,
    items_of,
    truth,
)

_MAX_ROUNDS = 64


def run_block(context: Context, body: Sequence[ast.stmt], frame: Frame) -> Jump | None:
    body, left_before = opened(body), len(frame.may_have_left)
    for index, node in enumerate(body):
        context.spend()
        frame.line = node.lineno
        rule = _RULES.get(type(node))
        if rule and (jump := rule(context, node, frame)):
            return jump
        if len(frame.may_have_left) > left_before:
            with context.in_doubt():
                return run_block(context, body[index + 1 :], frame)
            return None
    return None


def _branch(
    context: Context, block: Callable[[], Jump | None], frame: Frame
) -> Jump | ModelledError | None:
    """Run a block that may not run, and say how it ended."""
    outer, frame.journal = frame.journal, {}
    ending: Jump | ModelledError | None = None
    context.importer.doubts += 1
    try:
        ending = block()
    except ModelledError as error:
        ending = error
    finally:
        context.importer.doubts -= 1
        merge(frame, outer, fell_through=ending is not Jump.RETURN and not _raised(ending))
    if isinstance(ending, Jump):
        frame.may_have_left.append(ending)
    return ending


def _raised(ending: object) -> bool:
    return isinstance(ending, ModelledError)


def _if(context: Context, node: ast.If, frame: Frame) -> Jump | None:
    answer = truth(context.evaluate(node.test, frame))
    if answer is not None:
        return run_block(context, node.body if answer else node.orelse, frame)
    first = _branch(context, lambda: run_block(context, node.body, frame), frame)
    second = _branch(context, lambda: run_block(context, node.orelse, frame), frame)
    if isinstance(first, ModelledError) and _raised(second):
        if first.load is None or first.load.certain:
            raise first
        return None
    jumps = [ending for ending in (first, second) if isinstance(ending, Jump)]
    return jumps[0] if first and second and len(set(jumps)) == 1 else None


def _loop(context: Context, node: ast.For | ast.While, frame: Frame) -> Jump | None:
    is_for = isinstance(node, ast.For)
    items = items_of(context.evaluate(node.iter, frame)) if isinstance(node, ast.For) else []
    left_before = len(frame.may_have_left)

    def round_with(item: Value) -> Jump | None:
        if isinstance(node, ast.For):
            assign(context, node.target, item, frame)
        return run_block(context, node.body, frame)

    jump: object = None
    is_sure = True
    for item in items if is_for else [None] * _MAX_ROUNDS:
        goes_on = truth(context.evaluate(node.test, frame)) if isinstance(node, ast.While) else True
        if goes_on is False:
            break
        is_sure = all(left is Jump.CONTINUE for left in frame.may_have_left[left_before:])
        if is_sure and goes_on and item is not UNKNOWN:
            jump = round_with(item)
        else:
            jump = None
            _branch(context, lambda item=item: round_with(item), frame)  # type: ignore[misc]
        if jump in (Jump.RETURN, Jump.BREAK) or goes_on is None:
            break
    left = frame.may_have_left[left_before:]
    frame.may_have_left[left_before:] = [each for each in left if each is Jump.RETURN]
    if jump in (Jump.RETURN, Jump.BREAK):
        return Jump.RETURN if jump is Jump.RETURN else None
    if Jump.BREAK not in left:
        return run_block(context, node.orelse, frame)
    _branch(context, lambda: run_block(context, node.orelse, frame), frame)
    return None


def _import(context: Context, node: ast.Import, frame: Frame) -> None:
    for alias in node.names:
        module = context.request(alias.name)
        top = alias.name.partition(".")[0]
        bind(context, alias.asname or top, module if alias.asname else context.request(top), frame)


def _import_from(context: Context, node: ast.ImportFrom, frame: Frame) -> None:
    name = absolute_name("." * node.level + (node.module or ""), frame.module.package)
    module = context.request(name)
    import_submodules(context, module, [alias.name for alias in node.names])
    is_guarded = context.importer.guards > context.run.guards
    for alias in node.names:
        if alias.name == "*":
            frame.module.stars.append(module)
            continue
        if is_guarded and _lacks(context, module, alias.name, frame):
            context.fail("ImportError")
        bind(context, alias.asname or alias.name, Alias(module, alias.name), frame)


def _lacks(context: Context, module: Module, name: str, frame: Frame) -> bool:
    """Whether `from module import name` fails, as far as can be told without working `name` out."""
    if f"{module.name}.{name}" in context.importer.state.modules:
        return False
    if module.standard:
        return context.attribute(module, name) is UNBOUND
    if module.source is None:
        return module.file is None and bool(module.folders)
    source = module.source
    if name.startswith("__") or source.binders("__getattr__") or source.mentions("globals()"):
        return False
    is_own = module is frame.module and frame.position is not None
    position = (frame.position or 0) if is_own else module.position
    if any(index < position for index in source.binders(name)):
        return False
    return context.global_value(module, name, position) is UNBOUND


def _assign(context: Context, node: ast.Assign | ast.AnnAssign, frame: Frame) -> None:
    if node.value:
        value = context.evaluate(node.value, frame)
        for target in node.targets if isinstance(node, ast.Assign) else [node.target]:
            assign(context, target, value, frame)


def _update(context: Context, node: ast.AugAssign, frame: Frame) -> None:
    earlier = context.evaluate(node.target, frame)
    value = operate(node.op, earlier, context.evaluate(node.value, frame))
    assign(context, node.target, value, frame)


def _delete(context: Context, node: ast.Delete, frame: Frame) -> None:
    """Variables are kept, because a statement that was put off may yet read them."""
    for target in node.targets:
        if isinstance(target, ast.Subscript):
            owner = context.evaluate(target.value, frame)
            if isinstance(owner, Model):
                call_special(context, owner, "__delitem__", context.evaluate(target.slice, frame))


def _expression(context: Context, node: ast.Expr, frame: Frame) -> None:
    value = node.value
    if isinstance(value, ast.Name):  # a bare name is a test of whether it is defined
        if look_up(context, value.id, frame) is UNBOUND:
            context.fail("NameError")
    elif frame.position is None or not _is_idle_call(context, value, frame.module):
        context.evaluate(value, frame)


def _is_idle_call(context: Context, node: ast.expr, module: Module) -> bool:
    """Whether it calls a plain name that leads nowhere, in a module that loads nothing."""
    if not (isinstance(node, ast.Call) and isinstance(node.func, ast.Name) and module.source):
        return False
    if context.is_thorough() or hasattr(builtins, node.func.id):
        return False
    return not any(context.installation.tracer.of_name(module.source, node.func.id, module.package))


def _return(context: Context, node: ast.Return, frame: Frame) -> Jump:
    value = context.evaluate(node.value, frame) if node.value else None
    frame.result = either(frame.result, value)
    return Jump.RETURN


def _function(context: Context, node: ast.FunctionDef, frame: Frame) -> None:
    """Any decorator but those of the language itself is taken to leave the function as it is."""
    names = frozenset(getattr(d, "attr", getattr(d, "id", "")) for d in node.decorator_list)
    if not names & {"setter", "deleter", "overload"}:
        bind(context, node.name, Function(node, frame.module, frame.scopes, names), frame)


def _class(context: Context, node: ast.ClassDef, frame: Frame) -> None:
    bases = tuple(context.evaluate(base, frame) for base in node.bases)
    body = Frame(frame.module, {}, frame.scopes)
    run_block(context, node.body, body)
    for name, member in body.variables.items():
        if isinstance(member, Function) and member.enclosing[:1] == (body.variables,):
            # A method does not see the variables of its class.
            scopes = ({}, *member.enclosing[1:])
            body.variables[name] = Function(member.node, member.module, scopes, member.decorators)
    bind(context, node.name, Class(node.name, bases, body.variables), frame)


def _global(_: Context, node: ast.Global, frame: Frame) -> None:
    if frame.position is None:
        frame.outer_names.update(dict.fromkeys(node.names, frame.module.variables))


def _nonlocal(_: Context, node: ast.Nonlocal, frame: Frame) -> None:
    for variables in reversed(frame.enclosing):
        frame.outer_names.update((name, variables) for name in node.names if name in variables)


def _match(context: Context, node: ast.Match, frame: Frame) -> None:
    for case in node.cases:
        _branch(context, lambda case=case: run_block(context, case.body, frame), frame)  # type: ignore[misc]


_RULES: dict[type[ast.stmt], Callable[[Context, Any, Frame], Jump | None]] = {
    ast.AnnAssign: _assign,
    ast.Assign: _assign,
    ast.AugAssign: _update,
    ast.Break: lambda *_: Jump.BREAK,
    ast.ClassDef: _class,
    ast.Continue: lambda *_: Jump.CONTINUE,
    ast.Delete: _delete,
    ast.Expr: _expression,
    ast.For: _loop,
    ast.FunctionDef: _function,
    ast.Global: _global,
    ast.If: _if,
    ast.Import: _import,
    ast.ImportFrom: _import_from,
    ast.Match: _match,
    ast.Nonlocal: _nonlocal,
    ast.Raise: run_raise,
    ast.Return: _return,
    ast.Try: run_try,
    ast.While: _loop,
    ast.With: run_with,
}
