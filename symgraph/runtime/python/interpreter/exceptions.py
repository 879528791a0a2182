"""`raise`, `try` and `with`."""

import ast
from collections.abc import Callable
from dataclasses import replace

from symgraph.loader.failures import LibraryNotFound
from symgraph.runtime.python.context import Context, Frame, Jump
from symgraph.runtime.python.interpreter.calls import run_body
from symgraph.runtime.python.interpreter.variables import assign, bind
from symgraph.runtime.python.values import (
    UNKNOWN,
    Class,
    External,
    Instance,
    Model,
    ModelledError,
    Suspended,
    Value,
    exception_kinds,
)

Block = Callable[[], Jump | None]


def run_raise(context: Context, node: ast.Raise, frame: Frame) -> None:
    handled = context.handling[-1] if context.handling else None
    if node.exc is None and handled:
        raise handled
    value = context.evaluate(node.exc, frame) if node.exc else UNKNOWN
    fields = value.attributes if isinstance(value, Model) else {}
    if "error" in fields:
        raise fields["error"]
    kinds = exception_kinds(fields["kind"]) if "kind" in fields else _kinds(value)
    # An exception has the cause of the one being handled, or of the tries that came before it.
    cause = handled or min(frame.failures, key=_is_absent_file, default=ModelledError(kinds))
    raise replace(cause, kinds=kinds, message=fields.get("msg", UNKNOWN))


def run_try(context: Context, node: ast.Try, frame: Frame) -> Jump | None:
    try:
        jump = _run_guarded(context, node, frame)
    except ModelledError:
        if jump := context.run_block(node.finalbody, frame):
            return jump
        raise
    return context.run_block(node.finalbody, frame) or jump


def run_with(context: Context, node: ast.With, frame: Frame, index: int = 0) -> Jump | None:
    if index == len(node.items):
        return context.run_block(node.body, frame)
    item = node.items[index]
    manager = context.evaluate(item.context_expr, frame)

    def body(value: Value) -> Jump | None:
        if item.optional_vars:
            assign(context, item.optional_vars, value, frame)
        return run_with(context, node, frame, index + 1)

    if isinstance(manager, Suspended):
        return _resume(context, manager, body, frame)
    if isinstance(manager, Model) and manager.kind == "suppress":
        jump, error = _guarded(context, lambda: body(None))
        if error and not _catches(manager.attributes["kinds"], error):
            raise error
        return jump
    try:
        return body(_manage(context, manager, "__enter__"))
    finally:
        _manage(context, manager, "__exit__", UNKNOWN, UNKNOWN, UNKNOWN)


def _manage(context: Context, manager: Value, method: str, *arguments: Value) -> Value:
    """Files and paths enter as themselves."""
    if not isinstance(manager, Instance):
        return manager
    return context.call(manager.type.member(method), [manager, *arguments], {})


def _resume(
    context: Context, manager: Suspended, body: Callable[[Value], Jump | None], frame: Frame
) -> Jump | None:
    """Run a `contextmanager` function, with the body of the `with` in place of its `yield`."""
    jumps: list[Jump | None] = []
    doubts = context.importer.doubts

    def on_yield(value: Value) -> None:
        # The body runs once, whichever `yield` leads to it.
        if not jumps:
            jumps.append(None)
            inner, context.importer.doubts = context.importer.doubts, doubts
            context.frames.append(frame)
            try:
                jumps.append(body(value))
            finally:
                context.frames.pop()
                context.importer.doubts = inner

    function = manager.function
    inner = Frame(function.module, manager.variables.copy(), function.enclosing, on_yield=on_yield)
    run_body(context, function, inner)
    return jumps[-1] if jumps else body(UNKNOWN)


def _guarded(context: Context, block: Block) -> tuple[Jump | None, ModelledError | None]:
    context.importer.guards += 1
    try:
        return block(), None
    except ModelledError as error:
        return None, error
    finally:
        context.importer.guards -= 1


def _run_guarded(context: Context, node: ast.Try, frame: Frame) -> Jump | None:
    if not node.handlers:
        return context.run_block(node.body, frame)
    jump, error = _guarded(context, lambda: context.run_block(node.body, frame))
    if error is None:
        return jump or context.run_block(node.orelse, frame)
    for handler in node.handlers:
        if handler.type is None or _catches(context.evaluate(handler.type, frame), error):
            if handler.name:
                caught = Model("exception", {"msg": error.message, "error": error})
                bind(context, handler.name, caught, frame)
            if error.load and frame.position is None:
                frame.failures.append(error)
            context.handling.append(error)
            try:
                return context.run_block(handler.body, frame)
            finally:
                context.handling.pop()
    raise error


def _is_absent_file(error: ModelledError) -> bool:
    """Of several candidates, one that is there and fails says more than one that is not."""
    failure = error.load.outcome.failures[0] if error.load else None
    return isinstance(failure, LibraryNotFound) and failure.requester is None


def _catches(kind: Value, error: ModelledError) -> bool:
    """A class that is not known is taken to catch, so that no failure is made up."""
    if isinstance(kind, tuple):
        return any(_catches(each, error) for each in kind)
    if isinstance(kind, External):
        return exception_kinds(kind.name.rpartition(".")[2]) <= error.kinds
    return kind.name in error.kinds if isinstance(kind, Class) else True


def _kinds(raised: Value) -> frozenset[str]:
    kind = raised.type if isinstance(raised, Instance) else raised
    kinds = exception_kinds("Exception")
    for ancestor in kind.lineage() if isinstance(kind, Class) else [kind]:
        if isinstance(ancestor, Class | External):
            kinds |= exception_kinds(ancestor.name.rpartition(".")[2])
    return kinds
