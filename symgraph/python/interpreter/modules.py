"""`import` statements, and the attributes of modules."""

import os
from contextlib import suppress
from functools import lru_cache

from symgraph.python.finder import absolute_name
from symgraph.python.interpreter import calls, lazy, loops, objects
from symgraph.python.interpreter.evaluator import Evaluator, Frame
from symgraph.python.interpreter.models import CLASSES, MODELS
from symgraph.python.library.constants import ALIASES, constants
from symgraph.python.requests import MissExtension, RaisedError
from symgraph.python.standard import BUILT_INS
from symgraph.python.syntax import nodes
from symgraph.python.values import (
    SCALARS,
    UNBOUND,
    UNKNOWN,
    Dict,
    External,
    Instance,
    Maybe,
    Module,
    Unknown,
    Value,
    one_of,
    surely,
)

SPEC, LOADER = "importlib.machinery.ModuleSpec", "importlib.machinery.SourceFileLoader"
_NO_ATTRIBUTE = frozenset(["AttributeError"])


def import_module(evaluator: Evaluator, name: str, package: str = "") -> Value:
    if absolute := absolute_name(name, package):
        return evaluator.request(absolute)
    raise evaluator.error("ImportError", is_sure=False)


def run_import(evaluator: Evaluator, node: nodes.Import, frame: Frame) -> None:
    if lazy.defer(evaluator, node, frame):
        return
    module = import_module(evaluator, node.module, frame.module.package)
    if not node.names:
        top = node.module.partition(".")[0]
        value = module if node.alias or top == node.module else evaluator.request(top)
        objects.bind(evaluator, node.alias or top, value, frame)
    for name, alias in node.names:
        if name == "*":
            _import_all(evaluator, module, frame)
        else:
            objects.bind(evaluator, alias, import_from(evaluator, module, name), frame)


def import_from(evaluator: Evaluator, module: Value, name: str, must_exist: bool = True) -> Value:
    evaluator.steps += 1
    if not isinstance(module, Module):
        value = objects.attribute(evaluator, module, name)
        return UNKNOWN if value is UNBOUND else value
    if name in module.slots and type(module.slots[name]) is not Maybe and not module.is_standard:
        return lazy.used(evaluator, evaluator.read(module, name))
    importer, dotted = evaluator.importer, f"{module.name}.{name}"
    disk, folders = evaluator.surroundings, importer.folders(module)
    known = [folder for folder in folders if isinstance(folder, str)]
    is_listed = bool(known) and name in disk.stems(*known)
    if dotted in disk.lost_in(module.name) or (
        is_listed and (disk.find(dotted, *known) or disk.other_abi(dotted, *known))
    ):
        value = _dynamic_attribute(evaluator, module, name)
        return evaluator.request(dotted) if value is UNBOUND or type(value) is Unknown else value
    value = attribute(evaluator, module, name)
    if value is not UNBOUND or not must_exist:
        return value
    if known and importer.hooks():
        with suppress(RaisedError):
            return evaluator.request(dotted)
    # A folder of type stubs looks like a package, and hides that the extension was skipped.
    if module.file is None and disk.other_abi(module.name, *map(os.path.dirname, known)):
        evaluator.request(MissExtension(module.name, tuple(map(os.path.dirname, known))))
    message = f"cannot import name '{name}' from '{module.name}'"
    raise evaluator.error("ImportError", message, is_sure=False)


def _import_all(evaluator: Evaluator, module: Value, frame: Frame) -> None:
    listed = evaluator.read(module, "__all__") if isinstance(module, Module) else UNKNOWN
    names = [] if listed is UNBOUND else [*map(surely, loops.all_items(evaluator, surely(listed)))]
    is_open = not all(isinstance(name, str) for name in names)
    if isinstance(module, Module) and (listed is UNBOUND or is_open):
        slots = [name for name, _ in loops.pairs(evaluator, Dict(module))]
        names += [name for name in slots if isinstance(name, str) and not name.startswith("_")]
        is_open = UNKNOWN in module.slots or (module.is_standard and module.source is None)
        if module.is_standard:
            start = f"{module.name}."
            modelled = (*MODELS, *CLASSES, *constants(evaluator.installation))
            inner = {n[len(start) :].partition(".")[0] for n in modelled if n.startswith(start)}
            # A submodule, such as `ctypes.util`, is not imported for a star.
            names += [n for n in sorted(inner) if not evaluator.surroundings.locate(start + n)]
    for name in dict.fromkeys(names):
        if isinstance(name, str):
            value = import_from(evaluator, module, name, must_exist=False)
            objects.bind(evaluator, name, UNKNOWN if value is UNBOUND else value, frame)
    if is_open:
        evaluator.write(frame.variables, UNKNOWN, UNKNOWN)


def attribute(evaluator: Evaluator, module: Module, name: str) -> Value:
    if module.is_standard:
        return _standard_attribute(evaluator, module, name)
    if (value := evaluator.read(module, name)) is not UNBOUND:
        return lazy.used(evaluator, surely(value))
    if name == "__dict__":
        return Dict(module)
    dotted, modules = f"{module.name}.{name}", evaluator.installation.modules
    if "__path__" in module.slots or dotted in modules.slots:
        if "__getattr__" in module.slots and dotted in modules.slots:
            return evaluator.request(dotted)  # as `__getattr__` would, in a session that lacks it
        if dotted in modules.slots:
            return surely(modules.slots[dotted])
    for find in (objects.implicit, _dynamic_attribute):
        if (value := find(evaluator, module, name)) is not UNBOUND:
            return value
    if UNKNOWN in module.slots:
        # Skip other modules with unknown names: they may lead back to this one.
        options = one_of([module.slots[UNKNOWN]]).options
        closed = (each for each in options if type(each) is not Module or UNKNOWN not in each.slots)
        return objects.attribute(evaluator, one_of(closed), name)
    return UNBOUND


def _dynamic_attribute(evaluator: Evaluator, module: Module, name: str) -> Value:
    """Look `name` up through the module's `__getattr__`, or that of its `__class__`."""
    if "__getattr__" in module.slots and not module.is_standard:
        return ask(evaluator, surely(module.slots["__getattr__"]), name)
    method = objects.member(objects.mro(module.slots.get("__class__")), "__getattr__")
    return UNBOUND if method is UNBOUND else ask(evaluator, method, module, name)


def ask(evaluator: Evaluator, getter: Value, *arguments: Value) -> Value:
    """Call a `__getattr__`. UNBOUND if it raises AttributeError."""
    try:
        return calls.call(evaluator, getter, [*arguments])
    except RaisedError as error:
        if not error.kinds & _NO_ATTRIBUTE:
            raise
        return UNBOUND


def _standard_attribute(evaluator: Evaluator, module: Module, name: str) -> Value:
    """The standard library's code runs for its imports. Its functions are models, or unknown."""
    own = (
        evaluator.read(module, name) if module.file is None or name in module.original else UNBOUND
    )
    if own is not UNBOUND:
        return surely(own)
    if module.name == "builtins":
        return External(name) if name in BUILT_INS else UNKNOWN if name == "__dict__" else UNBOUND
    is_os_path = module.name == ("ntpath" if evaluator.installation.is_windows else "posixpath")
    value = external(evaluator, f"{'os.path' if is_os_path else module.name}.{name}")
    if module.source is None or type(value) is not External or value.name in MODELS:
        return value
    if name in module.slots:
        return (
            module.slots[name]
            if name.startswith("__") and type(module.slots[name]) in SCALARS
            else value
        )
    is_open = UNKNOWN in module.slots or "__getattr__" in module.slots or "__path__" in module.slots
    # Constants are often put there by code, as `enum` does for `ssl`.
    return value if is_open or name.startswith("__") or name.isupper() else UNBOUND


def external(evaluator: Evaluator, name: str) -> Value:
    known = constants(evaluator.installation)
    return known[name] if name in known else _external(name) if len(name) < 200 else UNKNOWN


@lru_cache(10_000)
def _external(name: str) -> External:
    return External(ALIASES.get(name, name))


def spec(evaluator: Evaluator, name: Value, file: Value, folders: Value) -> Instance:
    loader = evaluator.instance(LOADER, name=name, path=file)
    parent = (name if folders else name.rpartition(".")[0]) if isinstance(name, str) else UNKNOWN
    return evaluator.instance(
        SPEC,
        name=name,
        parent=parent,
        origin=file,
        submodule_search_locations=folders,
        loader=loader,
    )
