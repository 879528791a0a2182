"""Reading an attribute of a modelled value."""

from pathlib import PurePath

from symgraph.runtime.python.context import Context
from symgraph.runtime.python.library import native, system
from symgraph.runtime.python.library.data import is_data
from symgraph.runtime.python.values import (
    UNBOUND,
    UNKNOWN,
    Bound,
    Class,
    External,
    Function,
    Instance,
    Model,
    Module,
    Value,
)

_PATH_PARTS = ("parent", "name", "stem", "suffix", "suffixes", "parts")
_VERSION_FIELDS = ("major", "minor", "micro")
_SYNONYMS = {"posixpath": "os.path", "ntpath": "os.path", "posix": "os", "nt": "os"}
_MAX_NAME = 200


def attribute(context: Context, value: Value, name: str) -> Value:
    """UNBOUND if `value` surely has no such attribute."""
    match value:
        case Module(standard=True):
            return _external(context, f"{value.name}.{name}")
        case Module():
            return _of_module(context, value, name)
        case External():
            return _external(context, f"{value.name}.{name}")
        case Instance():
            return _of_instance(context, value, name)
        case Class():
            return _bind(value.member(name), None, value)
        case Model():
            return _of_model(context, value, name)
    return _of_data(value, name) if is_data(value) else UNKNOWN


def _external(context: Context, name: str) -> Value:
    owner, dot, rest = name.partition(".")
    name = _SYNONYMS.get(owner, owner) + dot + rest
    if name in native.LOADERS and system.constant(context, name) is not UNBOUND:
        return Model("loader")
    known = system.constant(context, name)
    if known is not None:
        return known
    return External(name) if len(name) < _MAX_NAME else UNKNOWN


def _of_module(context: Context, module: Module, name: str) -> Value:
    value = context.global_value(module, name)
    if value is not UNBOUND:
        return value
    importer, submodule = context.importer, f"{module.name}.{name}"
    if submodule in importer.state.modules:
        return importer.state.modules[submodule]
    if module.source is None:
        return UNKNOWN if module.file or not module.folders else UNBOUND
    if not module.source.binders("__getattr__"):
        return UNBOUND
    # A package's `__getattr__` is nearly always there to import its submodules on demand.
    if module.folders and context.installation.finder.find(
        submodule, importer.search_folders(module)
    ):
        return context.request(submodule)
    return UNKNOWN


def _of_instance(context: Context, instance: Instance, name: str) -> Value:
    if name in instance.attributes:
        return instance.attributes[name]
    member = instance.type.member(name)
    if isinstance(member, Function) and member.decorators & {"property", "cached_property"}:
        return context.call(member, [instance], {})
    fallback = instance.type.member("__getattr__")
    if member is UNBOUND and isinstance(fallback, Function):
        return context.call(fallback, [instance, name], {})
    return _bind(member, instance, instance.type)


def _bind(member: Value, instance: Instance | None, owner: Class) -> Value:
    if not isinstance(member, Function):
        return UNKNOWN if member is UNBOUND else member
    if "classmethod" in member.decorators:
        return Bound(member, owner)
    is_plain = instance is None or "staticmethod" in member.decorators
    return member if is_plain else Bound(member, instance)


def _of_model(context: Context, model: Model, name: str) -> Value:
    if name in model.attributes:
        return model.attributes[name]
    if model.kind == "loader":
        return native.loader_attribute(context, name)
    if model.kind == "exception":
        return (model.attributes["msg"],) if name == "args" else UNKNOWN
    method = f"{model.kind}.{name}"
    return Bound(External(method), model) if method in context.models else UNKNOWN


def _of_data(value: Value, name: str) -> Value:
    if isinstance(value, PurePath):
        if name in _PATH_PARTS:
            return getattr(value, name)
        return list(value.parents) if name == "parents" else Bound(External(f"path.{name}"), value)
    if isinstance(value, tuple) and name in _VERSION_FIELDS and len(value) > 2:
        return value[_VERSION_FIELDS.index(name)]
    if value is None or not callable(getattr(value, name, None)):
        return UNKNOWN
    return Bound(External(f"data.{name}"), value)
