"""Imports made by calls: `importlib`, `__import__`, `pkgutil`, and the hooks on `sys.meta_path`."""

import os

from msgspec.structs import replace

from symgraph.python.finder import FoundModule, absolute_name
from symgraph.python.importer import Importer, new_module
from symgraph.python.interpreter import calls, loops, modules, objects, operators, statements
from symgraph.python.interpreter.evaluator import Evaluator, Frame, OutOfStepsError
from symgraph.python.interpreter.models import ModelCall, model
from symgraph.python.interpreter.modules import LOADER
from symgraph.python.library.paths import names_in, path_text
from symgraph.python.library.wrappers import slot
from symgraph.python.requests import OpenExtension
from symgraph.python.values import (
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


def _unknown_module(evaluator: Evaluator) -> Value:
    reason = "a module is imported whose name is not known without running the code"
    return evaluator.not_followed(reason, may_preload=False)


@model("importlib", "import_module")
def _import_module(call: ModelCall) -> Value:
    name, package = call.get(0, "name"), call.get(1, "package")
    if not isinstance(name, str) or (name.startswith(".") and not isinstance(package, str)):
        return _unknown_module(call.evaluator)
    return modules.import_module(call.evaluator, name, package if name.startswith(".") else "")


@model("", "__import__")
@model("importlib", "__import__")
def _import(call: ModelCall) -> Value:
    evaluator, name, level = call.evaluator, call.get(0, "name"), call.get(4, "level", 0)
    if not isinstance(name, str) or level not in range(10):
        return _unknown_module(evaluator)
    variables = call.get(1, "globals")
    caller = variables.table if isinstance(variables, Dict) else None
    package = (caller if isinstance(caller, Module) else evaluator.frames[-1].module).package
    module = modules.import_module(evaluator, "." * int(level) + name, package)
    listed = call.get(3, "fromlist", None)
    if operators.truth(evaluator, listed) is False:
        return module if level else evaluator.request(name.partition(".")[0])
    for each in loops.all_items(evaluator, listed):
        if isinstance(each, str):
            modules.import_from(evaluator, module, each, must_exist=False)
    return module


def _spec_of(evaluator: Evaluator, name: str, found: FoundModule | None) -> Value:
    folders = evaluator.sequence("list", found.folders) if found and found.folders else None
    return found and modules.spec(evaluator, name, found.file, folders)


@model("importlib.util", "find_spec")
def _find_spec(call: ModelCall) -> Value:
    evaluator, name, package = call.evaluator, call.get(0, "name"), call.get(1, "package", "")
    if not (isinstance(name, str) and isinstance(package, str | None)):
        return UNKNOWN
    name = absolute_name(name, package or "")
    parent = name.rpartition(".")[0]
    folders = _folders(evaluator, evaluator.request(parent) if parent else None)
    found = evaluator.importer.find(name, folders)
    if found is None and (name in evaluator.installation.fileless or UNKNOWN in folders):
        return UNKNOWN if UNKNOWN in folders else modules.spec(evaluator, name, "built-in", None)
    return _spec_of(evaluator, name, found)


def _folders(evaluator: Evaluator, package: Value) -> list[Value]:
    if (
        package is None
        and type(path := evaluator.read(evaluator.installation.sys, "path")) is Sequence
    ):
        evaluator.items(path)
    return evaluator.importer.folders(package)


@model("importlib.machinery", "FileFinder")
def _file_finder(call: ModelCall) -> Value:
    return call.evaluator.instance(_FINDER, path=call.get(0))


@model(_FINDER, "find_spec")
def _find_in_folder(call: ModelCall) -> Value:
    evaluator, name = call.evaluator, call.get(1, "fullname")
    folder = path_text(evaluator, slot(call, "path"))
    if folder is None or not isinstance(name, str):
        return UNKNOWN
    return _spec_of(evaluator, name, evaluator.importer.find(name, [folder]))


@model("importlib.machinery", "PathFinder")
def _path_finder(call: ModelCall) -> Value:
    """Its methods are class methods, so an object does what the class does."""
    return External(call.name)


@model("importlib.machinery.PathFinder", "find_spec")
def _find_on_path(call: ModelCall) -> Value:
    evaluator, name, path = call.evaluator, call.get(0, "fullname"), call.get(1, "path", None)
    folders = _folders(evaluator, None) if path is None else [*loops.all_items(evaluator, path)]
    if not all(isinstance(each, str) for each in (name, *folders)):
        return UNKNOWN
    return _spec_of(evaluator, name, evaluator.importer.find(name, folders))


@model("importlib.util", "spec_from_file_location")
def _spec_from_file(call: ModelCall) -> Value:
    evaluator, file = call.evaluator, path_text(call.evaluator, call.get(1, "location"))
    is_package = os.path.basename(file or "").startswith("__init__.")
    folders = evaluator.sequence("list", [os.path.dirname(file or "")]) if is_package else None
    return modules.spec(evaluator, call.get(0, "name"), file or UNKNOWN, folders)


@model(LOADER, "__init__")
def _new_loader(call: ModelCall) -> None:
    if isinstance(made := call.get(0), Instance):
        made.slots |= {"name": call.get(1, "fullname"), "path": call.get(2, "path")}


@model("importlib.util", "spec_from_loader")
@model("importlib.machinery", "ModuleSpec")
def _spec_from_loader(call: ModelCall) -> Value:
    loader = call.get(1, "loader")
    file = loader.slots.get("path") if is_instance_of(loader, LOADER) else None
    made = modules.spec(
        call.evaluator, call.get(0, "name"), call.keywords.get("origin", file), None
    )
    made.slots["loader"] = loader
    return made


@model("types", "ModuleType")
def _blank_module(call: ModelCall) -> Value:
    name = call.get(0, "name")
    return _own_module(call.evaluator, name if isinstance(name, str) else "", FoundModule(None))


@model("types.ModuleType", "__init__")
def _name_module(call: ModelCall) -> None:
    if isinstance(made := call.get(0), Instance):
        made.slots["__name__"] = call.get(1, "name")


def _own_module(evaluator: Evaluator, name: str, found: FoundModule) -> Module:
    module = new_module(name, found)
    module.owner = evaluator.owner
    return module


@model("importlib.util", "module_from_spec")
@model(LOADER, "create_module")
@model("_imp", "create_dynamic")
def _module_from_spec(call: ModelCall) -> Value:
    """An extension loads when its module is made."""
    evaluator, spec = call.evaluator, call.arguments[-1] if call.arguments else UNKNOWN
    if spec is None:
        return evaluator.fail("AttributeError")
    slots = spec.slots if isinstance(spec, Instance) else {}
    name, file, loader = (surely(slots.get(key, UNKNOWN)) for key in ("name", "origin", "loader"))
    if isinstance(loader, Instance | Class) and not is_instance_of(loader, LOADER):
        create = objects.attribute(evaluator, loader, "create_module")
        if call.name.endswith("from_spec") and create is not UNBOUND:
            made = calls.call(evaluator, create, [spec])
            if made is not None:
                return made
    if not isinstance(name, str) or not isinstance(file, str | None):
        return _unknown_module(evaluator)
    listed = slots.get("submodule_search_locations")
    folders = loops.all_items(evaluator, listed) if isinstance(listed, Sequence) else ()
    found = FoundModule(file, tuple(folder for folder in folders if isinstance(folder, str)))
    if file and found.is_extension and file != "built-in":
        evaluator.request(OpenExtension(file))
    return _own_module(evaluator, name, found)


@model(LOADER, "exec_module")
@model("?", "exec_module")
def _execute_module(call: ModelCall) -> None:
    evaluator, module = call.evaluator, call.get(1, "module")
    if not isinstance(module, Module):
        _unknown_module(evaluator)
    elif module.file and module.file.endswith(".py"):
        try:
            module.source = evaluator.installation.open_source(module.file)
        except OSError:
            evaluator.fail("FileNotFoundError")
            evaluator.not_followed("the source of this module cannot be read")
            return
        evaluator.frames.append(frame := Frame(module, module.source, module))
        try:
            statements.run_block(evaluator, module.source.body(), frame)
        finally:
            evaluator.frames.pop()


@model("importlib", "reload")
def _reload(call: ModelCall) -> Value:
    if isinstance(module := call.get(0), Module) and not module.is_standard:
        _execute_module(replace(call, arguments=[None, module]))
    return module


@model(LOADER, "load_module")
@model("imp", "load_dynamic load_source")
def _load_module(call: ModelCall) -> Value:
    given = (
        call.arguments if call.name.startswith("imp.") else [slot(call, "name"), slot(call, "path")]
    )
    module = _module_from_spec(
        replace(call, arguments=[_spec_from_file(replace(call, arguments=given))])
    )
    if isinstance(module, Module):
        call.evaluator.write(call.evaluator.installation.modules, module.name, module)
        _execute_module(replace(call, arguments=[None, module]))
    return module


@model("imp", "find_module")
def _find_module(call: ModelCall) -> Value:
    """With `imp.load_module`, this is how the wrappers of old SWIG load their extension."""
    evaluator, name, listed = call.evaluator, call.get(0), call.get(1, "path", None)
    folders = _folders(evaluator, None) if listed is None else [*loops.all_items(evaluator, listed)]
    if not isinstance(name, str) or not all(isinstance(each, str) for each in folders):
        return UNKNOWN
    found = evaluator.importer.find(name, folders)
    if found is None and listed is not None:
        raise evaluator.error("ImportError", f"No module named '{name}'")
    path = found.file if found and not found.folders else UNKNOWN
    return evaluator.sequence("tuple", [evaluator.instance("io.BufferedReader"), path, UNKNOWN])


@model("imp", "load_module")
def _load_found_module(call: ModelCall) -> Value:
    return _load_module(replace(call, arguments=[call.get(0), call.get(2)]))


@model("importlib.util", "LazyLoader")
@model("?", "load_module import_module")
def _unknown_import(call: ModelCall) -> Value:
    return _unknown_module(call.evaluator)


@model("pkgutil", "extend_path")
def _extend_path(call: ModelCall) -> Value:
    evaluator, name = call.evaluator, call.get(1)
    if not isinstance(name, str):
        return UNKNOWN
    roots = [root for root in _folders(evaluator, None) if root and isinstance(root, str)]
    portions = [os.path.join(root, *name.split(".")) for root in roots]
    present = filter(evaluator.surroundings.is_dir, portions)
    return evaluator.sequence(
        "list", dict.fromkeys([*loops.all_items(evaluator, call.get(0)), *present])
    )


@model("pkgutil", "iter_modules")
def _list_modules(call: ModelCall) -> Value:
    evaluator, prefix = call.evaluator, call.get(1, "prefix", "")
    folders = loops.all_items(evaluator, call.get(0, "path"))
    if not all(isinstance(each, str) for each in (*folders, prefix)):
        return UNKNOWN
    stems = {name.partition(".")[0] for folder in folders for name in names_in(evaluator, folder)}
    found = {
        stem: evaluator.importer.find(stem, [*folders]) for stem in sorted(stems - {"__init__"})
    }
    rows = [(UNKNOWN, prefix + stem, bool(f.folders)) for stem, f in found.items() if f and f.file]
    return evaluator.sequence("list", [evaluator.sequence("tuple", row) for row in rows])


@model("tuple", "name ispkg", is_property=True)
def _module_info(call: ModelCall) -> Value:
    """The `name` and `ispkg` fields of the tuples that `iter_modules` returns."""
    return operators.get_item(call.evaluator, call.get(0), 1 if call.name == "tuple.name" else 2)


@model("site", "addsitedir")
def _add_site_folder(call: ModelCall) -> None:
    evaluator = call.evaluator
    if isinstance(path := surely(evaluator.read(evaluator.installation.sys, "path")), Sequence):
        evaluator.extend(path, (path_text(evaluator, call.get(0)) or UNKNOWN,))


def ask_hooks(importer: Importer, name: str) -> Value:
    """Hooks are asked only for a module that the search path does not have."""
    for hook in importer.hooks():
        evaluator = statements.begin(importer, Module(name))
        try:
            if (module := _ask_hook(evaluator, hook, name)) is not None:
                return module
        except OutOfStepsError:
            return _unknown_module(evaluator)
    return None


def _ask_hook(evaluator: Evaluator, hook: Value, name: str) -> Value:
    find = objects.attribute(evaluator, hook, "find_spec")
    spec = None if find is UNBOUND else calls.call(evaluator, find, [name, UNKNOWN])
    if not isinstance(spec, Instance):
        return UNKNOWN if type(spec) is Unknown and spec.options else None
    loader = surely(spec.slots.get("loader"))
    module = calls.call(evaluator, External("importlib.util.module_from_spec"), [spec])
    evaluator.write(evaluator.installation.modules, name, module)
    for method, argument in (("exec_module", module), ("load_module", name)):
        if (run := objects.attribute(evaluator, loader, method)) is not UNBOUND:
            calls.call(evaluator, run, [argument])
            break
    return surely(evaluator.installation.modules.slots.get(name, module))
