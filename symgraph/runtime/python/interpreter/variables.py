"""Reading and binding variables, and merging them after a branch that may not have run."""

import ast
import builtins

from symgraph.runtime.python.context import Context, Frame
from symgraph.runtime.python.library.data import is_data
from symgraph.runtime.python.values import (
    SEQUENCES,
    UNBOUND,
    UNKNOWN,
    Alias,
    Class,
    External,
    Instance,
    Model,
    Module,
    Value,
    either,
    is_known,
)

_BUILT_IN = {name: External(f"builtins.{name}") for name in dir(builtins)}


def read(context: Context, name: str, frame: Frame) -> Value:
    value = look_up(context, name, frame)
    return UNKNOWN if value is UNBOUND else value


def look_up(context: Context, name: str, frame: Frame) -> Value:
    if frame.position is None and frame.outer_names.get(name) is not frame.module.variables:
        if name in frame.variables:
            return resolve(context, frame.variables, name)
        for variables in frame.enclosing:
            if name in variables:
                return resolve(context, variables, name)
    value = context.global_value(frame.module, name, frame.position)
    if value is not UNBOUND:
        return value
    return _BUILT_IN.get(name, UNBOUND)


def resolve(context: Context, variables: dict[str, Value], name: str) -> Value:
    """A variable's value. An imported name is looked up in its module now."""
    value = variables[name]
    if isinstance(value, Alias):
        del variables[name]  # a package may import a submodule from itself
        try:
            found = context.attribute(value.module, value.name)
        finally:
            variables[name] = value
        value = variables[name] = UNKNOWN if found is UNBOUND else found
    return value


def bind(context: Context, name: str, value: Value, frame: Frame) -> None:
    module = frame.module
    if name in frame.outer_names:
        read(context, name, frame)  # runs what was put off, which must not undo this later
        context.overwrite(frame.outer_names[name], name, value)
        return
    if frame.journal is not None and name not in frame.journal:
        is_global = frame.position is not None
        earlier = context.global_value(module, name, frame.position) if is_global else UNBOUND
        frame.journal[name] = frame.variables.get(name, earlier)
    if frame.position is not None:
        if module.bound_at.get(name, -1) > frame.position:
            return  # this statement was put off, and a later one has bound the name since
        module.bound_at[name] = frame.position
        if name == "__path__" and isinstance(value, list):
            module.folders = value
    frame.variables[name] = value


def merge(frame: Frame, outer: dict[str, Value] | None, fell_through: bool) -> None:
    """Close the journal of a branch that may not have run, and reopen the `outer` one."""
    for name, earlier in (frame.journal or {}).items():
        if name in frame.variables and (fell_through or earlier is not UNBOUND):
            now = frame.variables[name]
            frame.variables[name] = either(earlier, now) if fell_through else earlier
        if outer is not None:
            outer.setdefault(name, earlier)
    frame.journal = outer


def assign(context: Context, target: ast.expr, value: Value, frame: Frame) -> None:
    match target:
        case ast.Name(name):
            bind(context, name, value, frame)
        case ast.Tuple(parts) | ast.List(parts):
            for part, item in zip(parts, _unpack(parts, value), strict=True):
                assign(context, part.value if isinstance(part, ast.Starred) else part, item, frame)
        case ast.Attribute(owner, name):
            _set_attribute(context, context.evaluate(owner, frame), name, value)
        case ast.Subscript(owner, key):
            _set_item(context, context.evaluate(owner, frame), context.evaluate(key, frame), value)


def call_special(context: Context, model: Model, name: str, *arguments: Value) -> Value:
    """A method of a modelled object, such as `__getitem__`."""
    return context.call(External(f"{model.kind}.{name}"), [model, *arguments], {})


def _unpack(parts: list[ast.expr], value: Value) -> list[Value]:
    items = list(value) if isinstance(value, SEQUENCES) else []
    for index, part in enumerate(parts):
        if isinstance(part, ast.Starred) and items:
            end = len(items) - (len(parts) - index - 1)
            items[index:end] = [items[index:end]]
    return items if len(items) == len(parts) else [UNKNOWN] * len(parts)


def _set_attribute(context: Context, owner: Value, name: str, value: Value) -> None:
    if isinstance(owner, Instance | Class):
        context.overwrite(owner.attributes, name, value)
    elif isinstance(owner, Module) and (owner.name, name) == ("sys", "path"):
        _set_item(context, context.importer.state.path, slice(None), value)
    elif isinstance(owner, Module) and not owner.standard:
        context.global_value(owner, name)
        context.overwrite(owner.variables, name, value)


def _set_item(context: Context, owner: Value, key: Value, value: Value) -> None:
    if isinstance(owner, Model):
        call_special(context, owner, "__setitem__", key, value)
    elif isinstance(owner, dict):
        is_key = is_known(key) and not isinstance(key, list | tuple | dict | set | slice)
        owner[key if is_key else UNKNOWN] = value
    elif isinstance(owner, list) and is_data(key):
        if isinstance(key, slice) and isinstance(value, list) and UNKNOWN not in value:
            if key.step is None:
                owner[key] = value
        elif isinstance(key, int) and -len(owner) <= key < len(owner):
            owner[key] = value
