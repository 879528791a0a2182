"""Imports made by calls: `importlib`, `__import__`, `sys.modules` and package resources."""

import os
from pathlib import PurePath

from symgraph.runtime.python.context import Call, Context, Models
from symgraph.runtime.python.finder import Found
from symgraph.runtime.python.library.data import computed
from symgraph.runtime.python.reading.sources import absolute_name
from symgraph.runtime.python.requests import ImportFile, Rebind
from symgraph.runtime.python.values import UNKNOWN, Model, Module, Value, items_of, text_of


def import_submodules(context: Context, package: Module, names: list[str]) -> None:
    """What `from package import names` imports besides the package."""
    if not package.folders:
        return
    importer, finder = context.importer, context.installation.finder
    if names == ["*"]:
        names = package.source.outline.exported if package.source else []
    folders = importer.search_folders(package)
    stems, lost = finder.stems(*folders), context.installation.lost.get(package.name, ())
    for stem in filter((stems.union(lost) if lost else stems).__contains__, names):
        name = f"{package.name}.{stem}"
        if name in importer.state.modules or (
            (finder.find(name, folders) or finder.other_abi(name, folders) or stem in lost)
            and not _defines(package, stem)
        ):
            context.request(name)


def spec_of(name: Value, file: str | None, folders: Value) -> Model:
    attributes = {"name": name, "origin": file, "submodule_search_locations": folders}
    return Model("spec", attributes | {"loader": Model("file_loader", attributes)})


def _defines(package: Module, name: str) -> bool:
    """Whether a package has by now bound `name` to something that is not its submodule."""
    if package.source is None or not package.position:
        return False
    return any(index < package.position for index in package.source.definitions(name))


def _absolute(call: Call) -> str | None:
    name, package = call.get(0, "name"), call.get(1, "package")
    if not isinstance(name, str) or (name.startswith(".") and not isinstance(package, str)):
        return None
    return absolute_name(name, package) or None


def _import_module(call: Call) -> Value:
    name = _absolute(call)
    return call.context.request(name) if name else UNKNOWN


def _import(call: Call) -> Value:
    context, name, level = call.context, call.get(0, "name"), call.get(4, "level", 0)
    if not isinstance(name, str) or level not in range(10) or not (name or level):
        return UNKNOWN
    name = absolute_name("." * int(level) + name, context.frames[-1].module.package)
    module = context.request(name)
    if listed := call.get(3, "fromlist", None):
        import_submodules(context, module, [n for n in items_of(listed) if isinstance(n, str)])
        return module
    return context.request(name.partition(".")[0])


def _found_spec(name: str, found: Found | None) -> Value:
    return found and spec_of(name, found.file, list(found.folders) or None)


def _find_spec(call: Call) -> Value:
    context, name = call.context, _absolute(call)
    if name is None or name in context.installation.assumed:
        return UNKNOWN
    parent = name.rpartition(".")[0]
    folders = context.importer.search_folders(context.request(parent) if parent else None)
    return _found_spec(name, context.installation.finder.find(name, folders))


def _find_in_folder(call: Call) -> Value:
    folder, name = text_of(call.get(0).attributes["path"]), call.get(1, "fullname")
    if folder is None or not isinstance(name, str):
        return UNKNOWN
    return _found_spec(name, call.context.installation.finder.find(name, [folder]))


def _spec_from_file(call: Call) -> Value:
    file = text_of(call.get(1, "location"))
    return spec_of(call.get(0, "name"), file, None) if file else UNKNOWN


def _file_loader(call: Call) -> Value:
    spec = _spec_from_file(call)
    return spec if spec is UNKNOWN else spec.attributes["loader"]


def _load_from_spec(call: Call) -> Value:
    """An extension loads when its module is made. A source runs then too, a little early."""
    spec = call.get(0)
    if not isinstance(spec, Model) or not isinstance(spec.attributes.get("name"), str):
        return UNKNOWN
    name, file = spec.attributes["name"], spec.attributes.get("origin")
    if not isinstance(file, str):
        return UNKNOWN
    folders = (os.path.dirname(file),) if os.path.basename(file).startswith("__init__.") else ()
    return call.context.request(ImportFile(name, Found(file, folders)))


def _load_dynamic(call: Call) -> Value:
    return _load_from_spec(Call(call.context, [_spec_from_file(call)], {}))


def _package_folder(call: Call) -> Value:
    package = call.get(0)
    if isinstance(package, str) and package:
        package = call.context.request(package)
    if not isinstance(package, Module):
        return UNKNOWN
    folder = package.folders[0] if package.folders else computed(os.path.dirname, package.file)
    return computed(PurePath, folder)


def _resource(call: Call) -> Value:
    return computed(PurePath, _package_folder(call), call.get(1))


def _extend_path(call: Call) -> Value:
    context, name = call.context, call.get(1)
    if not isinstance(name, str):
        return UNKNOWN
    roots = context.importer.search_folders(None)
    portions = (os.path.join(root, *name.split(".")) for root in roots if root)
    known = items_of(call.get(0))
    return known + [
        p for p in portions if p not in known and context.installation.filesystem.is_dir(p)
    ]


def _add_site_folder(call: Call) -> Value:
    call.context.importer.state.path.append(text_of(call.get(0)) or UNKNOWN)
    return None


def _imported(call: Call) -> Value:
    """`sys.modules[name]`. Whether a module is there may depend on who imports this one."""
    name = call.get(1)
    modules = call.context.importer.state.modules
    return modules.get(name, UNKNOWN) if isinstance(name, str) else UNKNOWN


def _is_imported(call: Call) -> Value:
    name = call.get(1)
    return name in call.context.importer.state.modules if isinstance(name, str) else UNKNOWN


def _imported_or_default(call: Call) -> Value:
    return call.get(2, default=None) if _is_imported(call) is False else _imported(call)


def _rebind(call: Call) -> Value:
    context, name, module = call.context, call.get(1), call.get(2)
    if isinstance(name, str) and (isinstance(module, Module) or _is_imported(call) is False):
        context.request(Rebind(name, module if isinstance(module, Module) else Module(name)))
    return module


def _forget(call: Call) -> Value:
    module = _imported_or_default(call)
    if _is_imported(call) is True:
        call.context.request(Rebind(call.get(1), None))
    return module


MODELS: Models = {
    "builtins.__import__": _import,
    "file_finder.find_spec": _find_in_folder,
    "file_loader.load_module": _load_from_spec,
    "imp.load_dynamic": _load_dynamic,
    "importlib.__import__": _import,
    "importlib.import_module": _import_module,
    "importlib.machinery.ExtensionFileLoader": _file_loader,
    "importlib.machinery.FileFinder": lambda call: Model("file_finder", {"path": call.get(0)}),
    "importlib.resources.as_file": lambda call: call.get(0),
    "importlib.resources.files": _package_folder,
    "importlib.resources.path": _resource,
    "importlib.util.find_spec": _find_spec,
    "importlib.util.module_from_spec": _load_from_spec,
    "importlib.util.spec_from_file_location": _spec_from_file,
    "modules.__contains__": _is_imported,
    "modules.__delitem__": _forget,
    "modules.__getitem__": _imported,
    "modules.__setitem__": _rebind,
    "modules.get": _imported_or_default,
    "modules.pop": _forget,
    "pkgutil.extend_path": _extend_path,
    "site.addsitedir": _add_site_folder,
}
