"""Imports made by calls: `importlib`, `__import__`, `pkgutil`, and the hooks on `sys.meta_path`."""

import os

from msgspec.structs import replace

from symgraph.runtime.python.finder import Found, absolute_name
from symgraph.runtime.python.importer import Importer, new_module
from symgraph.runtime.python.interpreter import (
    calls,
    loops,
    modules,
    objects,
    operators,
    statements,
)
from symgraph.runtime.python.interpreter.machine import Frame, Machine, OutOfStepsError
from symgraph.runtime.python.interpreter.models import Call, model
from symgraph.runtime.python.interpreter.modules import LOADER
from symgraph.runtime.python.library.paths import names_in, path_text
from symgraph.runtime.python.library.wrappers import slot
from symgraph.runtime.python.requests import OpenExtension
from symgraph.runtime.python.values import (
    UNBOUND,
    UNKNOWN,
    Class,
    Dict,
    External,
    Instance,
    Module,
    Sequence,
    Unknown,
    Value,
    is_instance_of,
    surely,
)

_FINDER = "importlib.machinery.FileFinder"


def _unknown_module(machine: Machine) -> Value:
    reason = "a module is imported whose name is not known without running the code"
    return machine.stop_short(reason, may_preload=False)


@model("importlib", "import_module")
def _import_module(call: Call) -> Value:
    name, package = call.get(0, "name"), call.get(1, "package")
    if not isinstance(name, str) or (name.startswith(".") and not isinstance(package, str)):
        return _unknown_module(call.machine)
    return modules.import_module(call.machine, name, package if name.startswith(".") else "")


@model("", "__import__")
@model("importlib", "__import__")
def _import(call: Call) -> Value:
    machine, name, level = call.machine, call.get(0, "name"), call.get(4, "level", 0)
    if not isinstance(name, str) or level not in range(10):
        return _unknown_module(machine)
    variables = call.get(1, "globals")
    caller = variables.table if isinstance(variables, Dict) else None
    package = (caller if isinstance(caller, Module) else machine.frames[-1].module).package
    module = modules.import_module(machine, "." * int(level) + name, package)
    listed = call.get(3, "fromlist", None)
    if operators.truth(machine, listed) is False:
        return module if level else machine.request(name.partition(".")[0])
    for each in loops.all_items(machine, listed):
        if isinstance(each, str):
            modules.import_from(machine, module, each, must_exist=False)
    return module


def _spec_of(machine: Machine, name: str, found: Found | None) -> Value:
    folders = machine.sequence("list", found.folders) if found and found.folders else None
    return found and modules.spec(machine, name, found.file, folders)


@model("importlib.util", "find_spec")
def _find_spec(call: Call) -> Value:
    machine, name, package = call.machine, call.get(0, "name"), call.get(1, "package", "")
    if not (isinstance(name, str) and isinstance(package, str | None)):
        return UNKNOWN
    name = absolute_name(name, package or "")
    parent = name.rpartition(".")[0]
    folders = _folders(machine, machine.request(parent) if parent else None)
    found = machine.importer.find(name, folders)
    if found is None and (name in machine.installation.fileless or UNKNOWN in folders):
        return UNKNOWN if UNKNOWN in folders else modules.spec(machine, name, "built-in", None)
    return _spec_of(machine, name, found)


def _folders(machine: Machine, package: Value) -> list[Value]:
    if package is None and type(path := machine.read(machine.installation.sys, "path")) is Sequence:
        machine.items(path)
    return machine.importer.folders(package)


@model("importlib.machinery", "FileFinder")
def _file_finder(call: Call) -> Value:
    return call.machine.instance(_FINDER, path=call.get(0))


@model(_FINDER, "find_spec")
def _find_in_folder(call: Call) -> Value:
    machine, name = call.machine, call.get(1, "fullname")
    folder = path_text(machine, slot(call, "path"))
    if folder is None or not isinstance(name, str):
        return UNKNOWN
    return _spec_of(machine, name, machine.importer.find(name, [folder]))


@model("importlib.machinery.PathFinder", "find_spec")
def _find_on_path(call: Call) -> Value:
    machine, name, path = call.machine, call.get(0, "fullname"), call.get(1, "path", None)
    folders = _folders(machine, None) if path is None else [*loops.all_items(machine, path)]
    if not all(isinstance(each, str) for each in (name, *folders)):
        return UNKNOWN
    return _spec_of(machine, name, machine.importer.find(name, folders))


@model("importlib.util", "spec_from_file_location")
def _spec_from_file(call: Call) -> Value:
    machine, file = call.machine, path_text(call.machine, call.get(1, "location"))
    is_package = os.path.basename(file or "").startswith("__init__.")
    folders = machine.sequence("list", [os.path.dirname(file or "")]) if is_package else None
    return modules.spec(machine, call.get(0, "name"), file or UNKNOWN, folders)


@model(LOADER, "__init__")
def _new_loader(call: Call) -> None:
    if isinstance(made := call.get(0), Instance):
        made.slots |= {"name": call.get(1, "fullname"), "path": call.get(2, "path")}


@model("importlib.util", "spec_from_loader")
@model("importlib.machinery", "ModuleSpec")
def _spec_from_loader(call: Call) -> Value:
    loader = call.get(1, "loader")
    file = loader.slots.get("path") if is_instance_of(loader, LOADER) else None
    made = modules.spec(call.machine, call.get(0, "name"), call.keywords.get("origin", file), None)
    made.slots["loader"] = loader
    return made


@model("types", "ModuleType")
def _blank_module(call: Call) -> Value:
    name = call.get(0, "name")
    return _own_module(call.machine, name if isinstance(name, str) else "", Found(None))


@model("types.ModuleType", "__init__")
def _name_module(call: Call) -> None:
    if isinstance(made := call.get(0), Instance):
        made.slots["__name__"] = call.get(1, "name")


def _own_module(machine: Machine, name: str, found: Found) -> Module:
    module = new_module(name, found)
    module.owner = machine.owner
    return module


@model("importlib.util", "module_from_spec")
@model(LOADER, "create_module")
@model("_imp", "create_dynamic")
def _module_from_spec(call: Call) -> Value:
    """An extension loads when its module is made."""
    machine, spec = call.machine, call.arguments[-1] if call.arguments else UNKNOWN
    if spec is None:
        return machine.fail("AttributeError")
    slots = spec.slots if isinstance(spec, Instance) else {}
    name, file, loader = (surely(slots.get(key, UNKNOWN)) for key in ("name", "origin", "loader"))
    if isinstance(loader, Instance | Class) and not is_instance_of(loader, LOADER):
        create = objects.attribute(machine, loader, "create_module")
        if call.name.endswith("from_spec") and create is not UNBOUND:
            made = calls.call(machine, create, [spec])
            if made is not None:
                return made
    if not isinstance(name, str) or not isinstance(file, str | None):
        return _unknown_module(machine)
    listed = slots.get("submodule_search_locations")
    folders = loops.all_items(machine, listed) if isinstance(listed, Sequence) else ()
    found = Found(file, tuple(folder for folder in folders if isinstance(folder, str)))
    if file and found.is_extension and file != "built-in":
        machine.request(OpenExtension(file))
    return _own_module(machine, name, found)


@model(LOADER, "exec_module")
@model("?", "exec_module")
def _execute_module(call: Call) -> None:
    machine, module = call.machine, call.get(1, "module")
    if not isinstance(module, Module):
        _unknown_module(machine)
    elif module.file and module.file.endswith(".py"):
        try:
            module.source = machine.installation.sources.open(module.file)
        except OSError:
            machine.fail("FileNotFoundError")
            machine.stop_short("the source of this module cannot be read")
            return
        machine.frames.append(frame := Frame(module, module.source, module))
        try:
            statements.run_block(machine, module.source.body(), frame)
        finally:
            machine.frames.pop()


@model("importlib", "reload")
def _reload(call: Call) -> Value:
    if isinstance(module := call.get(0), Module) and not module.is_standard:
        _execute_module(replace(call, arguments=[None, module]))
    return module


@model(LOADER, "load_module")
@model("imp", "load_dynamic load_source")
def _load_module(call: Call) -> Value:
    given = (
        call.arguments if call.name.startswith("imp.") else [slot(call, "name"), slot(call, "path")]
    )
    module = _module_from_spec(
        replace(call, arguments=[_spec_from_file(replace(call, arguments=given))])
    )
    if isinstance(module, Module):
        call.machine.write(call.machine.installation.modules, module.name, module)
        _execute_module(replace(call, arguments=[None, module]))
    return module


@model("importlib.util", "LazyLoader")
@model("?", "load_module import_module")
def _unknown_import(call: Call) -> Value:
    return _unknown_module(call.machine)


@model("pkgutil", "extend_path")
def _extend_path(call: Call) -> Value:
    machine, name = call.machine, call.get(1)
    if not isinstance(name, str):
        return UNKNOWN
    roots = [root for root in _folders(machine, None) if root and isinstance(root, str)]
    portions = [os.path.join(root, *name.split(".")) for root in roots]
    present = filter(machine.installation.filesystem.is_dir, portions)
    return machine.sequence(
        "list", dict.fromkeys([*loops.all_items(machine, call.get(0)), *present])
    )


@model("pkgutil", "iter_modules")
def _list_modules(call: Call) -> Value:
    machine, prefix = call.machine, call.get(1, "prefix", "")
    folders = loops.all_items(machine, call.get(0, "path"))
    if not all(isinstance(each, str) for each in (*folders, prefix)):
        return UNKNOWN
    stems = {name.partition(".")[0] for folder in folders for name in names_in(machine, folder)}
    found = {stem: machine.importer.find(stem, [*folders]) for stem in sorted(stems - {"__init__"})}
    rows = [(UNKNOWN, prefix + stem, bool(f.folders)) for stem, f in found.items() if f and f.file]
    return machine.sequence("list", [machine.sequence("tuple", row) for row in rows])


@model("tuple", "name ispkg", is_property=True)
def _module_info(call: Call) -> Value:
    """Of the rows of `iter_modules`."""
    return operators.get_item(call.machine, call.get(0), 1 if call.name == "tuple.name" else 2)


@model("site", "addsitedir")
def _add_site_folder(call: Call) -> None:
    machine = call.machine
    if isinstance(path := surely(machine.read(machine.installation.sys, "path")), Sequence):
        machine.extend(path, (path_text(machine, call.get(0)) or UNKNOWN,))


def ask_hooks(importer: Importer, name: str) -> Value:
    """Hooks are asked only for a module that the search path does not have."""
    for hook in importer.hooks():
        machine = statements.begin(importer, Module(name))
        try:
            if (module := _ask_hook(machine, hook, name)) is not None:
                return module
        except OutOfStepsError:
            return _unknown_module(machine)
    return None


def _ask_hook(machine: Machine, hook: Value, name: str) -> Value:
    find = objects.attribute(machine, hook, "find_spec")
    spec = None if find is UNBOUND else calls.call(machine, find, [name, UNKNOWN])
    if not isinstance(spec, Instance):
        return UNKNOWN if type(spec) is Unknown and spec.options else None
    loader = surely(spec.slots.get("loader"))
    module = calls.call(machine, External("importlib.util.module_from_spec"), [spec])
    machine.write(machine.installation.modules, name, module)
    for method, argument in (("exec_module", module), ("load_module", name)):
        if (run := objects.attribute(machine, loader, method)) is not UNBOUND:
            calls.call(machine, run, [argument])
            break
    return surely(machine.installation.modules.slots.get(name, module))
