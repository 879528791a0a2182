"""`import` statements, and the attributes of modules."""

import os
from contextlib import suppress
from functools import lru_cache

from symgraph.runtime.python.finder import absolute_name
from symgraph.runtime.python.interpreter import calls, lazy, loops, objects
from symgraph.runtime.python.interpreter.machine import Frame, Machine
from symgraph.runtime.python.interpreter.models import CLASSES, MODELS
from symgraph.runtime.python.library.constants import ALIASES, constants
from symgraph.runtime.python.requests import MissExtension, RaisedError
from symgraph.runtime.python.standard import BUILT_INS
from symgraph.runtime.python.syntax import nodes
from symgraph.runtime.python.values import (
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


def import_module(machine: Machine, name: str, package: str = "") -> Value:
    if absolute := absolute_name(name, package):
        return machine.request(absolute)
    raise machine.error("ImportError", is_sure=False)


def run_import(machine: Machine, node: nodes.Import, frame: Frame) -> None:
    if lazy.defer(machine, node, frame):
        return
    module = import_module(machine, node.module, frame.module.package)
    if not node.names:
        top = node.module.partition(".")[0]
        value = module if node.alias or top == node.module else machine.request(top)
        objects.bind(machine, node.alias or top, value, frame)
    for name, alias in node.names:
        if name == "*":
            _import_all(machine, module, frame)
        else:
            objects.bind(machine, alias, import_from(machine, module, name), frame)


def import_from(machine: Machine, module: Value, name: str, must_exist: bool = True) -> Value:
    machine.steps += 1
    if not isinstance(module, Module):
        value = objects.attribute(machine, module, name)
        return UNKNOWN if value is UNBOUND else value
    if name in module.slots and type(module.slots[name]) is not Maybe and not module.is_standard:
        return lazy.used(machine, machine.read(module, name))
    importer, dotted = machine.importer, f"{module.name}.{name}"
    finder, folders = machine.installation.finder, importer.folders(module)
    known = [folder for folder in folders if isinstance(folder, str)]
    is_listed = bool(known) and name in finder.stems(*known)
    if dotted in machine.installation.lost or (
        is_listed and (finder.find(dotted, known) or finder.other_abi(dotted, known))
    ):
        value = _made_on_demand(machine, module, name)
        return machine.request(dotted) if value is UNBOUND or type(value) is Unknown else value
    value = attribute(machine, module, name)
    if value is not UNBOUND or not must_exist:
        return value
    if known and importer.hooks():
        with suppress(RaisedError):
            return machine.request(dotted)
    # A folder of type stubs passes for a package, and hides that the extension is not imported.
    if module.file is None and finder.other_abi(module.name, [*map(os.path.dirname, known)]):
        machine.request(MissExtension(module.name, tuple(map(os.path.dirname, known))))
    message = f"cannot import name '{name}' from '{module.name}'"
    raise machine.error("ImportError", message, is_sure=False)


def _import_all(machine: Machine, module: Value, frame: Frame) -> None:
    listed = machine.read(module, "__all__") if isinstance(module, Module) else UNKNOWN
    names = [] if listed is UNBOUND else [*map(surely, loops.all_items(machine, surely(listed)))]
    is_open = not all(isinstance(name, str) for name in names)
    if isinstance(module, Module) and (listed is UNBOUND or is_open):
        slots = [name for name, _ in loops.pairs(machine, Dict(module))]
        names += [name for name in slots if isinstance(name, str) and not name.startswith("_")]
        is_open = UNKNOWN in module.slots or (module.is_standard and module.source is None)
        if module.is_standard:
            start = f"{module.name}."
            modelled = (*MODELS, *CLASSES, *constants(machine.installation))
            inner = {n[len(start) :].partition(".")[0] for n in modelled if n.startswith(start)}
            # A submodule, such as `ctypes.util`, is not imported for a star.
            names += [n for n in sorted(inner) if not machine.installation.finder.locate(start + n)]
    for name in dict.fromkeys(names):
        if isinstance(name, str):
            value = import_from(machine, module, name, must_exist=False)
            objects.bind(machine, name, UNKNOWN if value is UNBOUND else value, frame)
    if is_open:
        machine.write(frame.variables, UNKNOWN, UNKNOWN)


def attribute(machine: Machine, module: Module, name: str) -> Value:
    if module.is_standard:
        return _of_standard(machine, module, name)
    if (value := machine.read(module, name)) is not UNBOUND:
        return lazy.used(machine, surely(value))
    if name == "__dict__":
        return Dict(module)
    dotted, modules = f"{module.name}.{name}", machine.installation.modules
    if "__path__" in module.slots or dotted in modules.slots:
        if "__getattr__" in module.slots and dotted in modules.slots:
            return machine.request(dotted)  # as `__getattr__` would, in a session that lacks it
        if dotted in modules.slots:
            return surely(modules.slots[dotted])
    for find in (objects.implicit, _made_on_demand):
        if (value := find(machine, module, name)) is not UNBOUND:
            return value
    if UNKNOWN in module.slots:
        # A module that is open too may be this one, or lead back to it.
        options = one_of([module.slots[UNKNOWN]]).options
        closed = (each for each in options if type(each) is not Module or UNKNOWN not in each.slots)
        return objects.attribute(machine, one_of(closed), name)
    return UNBOUND


def _made_on_demand(machine: Machine, module: Module, name: str) -> Value:
    """What the module's `__getattr__`, or that of a class given to it, makes of a name."""
    if "__getattr__" in module.slots and not module.is_standard:
        return ask(machine, surely(module.slots["__getattr__"]), name)
    method = objects.member(objects.lineage(module.slots.get("__class__")), "__getattr__")
    return UNBOUND if method is UNBOUND else ask(machine, method, module, name)


def ask(machine: Machine, getter: Value, *arguments: Value) -> Value:
    """Call a `__getattr__`. UNBOUND if it raises AttributeError."""
    try:
        return calls.call(machine, getter, [*arguments])
    except RaisedError as error:
        if not error.kinds & _NO_ATTRIBUTE:
            raise
        return UNBOUND


def _of_standard(machine: Machine, module: Module, name: str) -> Value:
    """The standard library's code runs for its imports. Its functions are models, or unknown."""
    own = machine.read(module, name) if module.file is None or name in module.original else UNBOUND
    if own is not UNBOUND:
        return surely(own)
    if module.name == "builtins":
        return External(name) if name in BUILT_INS else UNKNOWN if name == "__dict__" else UNBOUND
    value = external(machine, f"{module.name}.{name}")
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


def external(machine: Machine, name: str) -> Value:
    known = constants(machine.installation)
    return known[name] if name in known else _external(name) if len(name) < 200 else UNKNOWN


@lru_cache(10_000)
def _external(name: str) -> External:
    return External(ALIASES.get(name, name))


def spec(machine: Machine, name: Value, file: Value, folders: Value) -> Instance:
    loader = machine.instance(LOADER, name=name, path=file)
    parent = (name if folders else name.rpartition(".")[0]) if isinstance(name, str) else UNKNOWN
    return machine.instance(
        SPEC,
        name=name,
        parent=parent,
        origin=file,
        submodule_search_locations=folders,
        loader=loader,
    )
