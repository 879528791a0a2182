"""Whether a function may load something, judged from the names in it without running it.

The search goes from each name in a function to the value that it has now, and from each object to
those of its attributes that the function names.
"""

from collections.abc import Iterable
from enum import IntEnum, auto
from typing import NamedTuple

from symgraph.python.finder import absolute_name
from symgraph.python.interpreter.evaluator import Evaluator
from symgraph.python.standard import BUILT_INS, MODULES, RUNS_CODE
from symgraph.python.syntax.words import LOADING_WORDS
from symgraph.python.values import (
    ITEMS,
    SCALARS,
    Bound,
    Class,
    Dict,
    External,
    Function,
    Instance,
    Module,
    Sequence,
    Table,
    Unknown,
    Value,
    surely,
)

_ALWAYS = ("__init__", "__new__", "__call__", "__getattr__", "__enter__", "__exit__", "__iter__")
_WRAPPED = ("fget", "__func__")
_LEAVES = (Function, External, Sequence, Dict)
_MAX_FUNCTIONS = 60

_MethodOfClass = tuple[Function, Class | None]
"""A function, with the class through which it was reached."""


class _Likelihood(IntEnum):
    NOTHING = auto()
    CALLS_ARGUMENTS = auto()
    LOADS = auto()


class _LoadSigns(NamedTuple):
    level: _Likelihood
    imports: dict[str, bool]
    """The modules that the answer depends on, and whether each was imported."""
    changed: tuple[Table, ...] = ()
    """The lists, sets and dicts that the function may add to."""


def may_load(evaluator: Evaluator, value: Value) -> bool:
    """Whether calling `value` may load something."""
    return _any_loads(evaluator, [value], ())


def call_may_load(evaluator: Evaluator, function: Function, arguments: list[Value]) -> bool:
    level = _level(evaluator, _method(function, arguments))
    if level is _Likelihood.LOADS:
        return True
    if level is _Likelihood.NOTHING:
        arguments = [each for each in arguments if isinstance(each, Module | Instance)]
    return bool(arguments) and _any_loads(evaluator, arguments, function.code.words)


def may_change(
    evaluator: Evaluator, function: Function, arguments: list[Value]
) -> tuple[Table, ...]:
    method = _method(function, arguments)
    known: _LoadSigns | None = evaluator.load_signs.get(_key(method))
    return (known or _search(evaluator, method)).changed


def _method(function: Function, arguments: list[Value]) -> _MethodOfClass:
    receiver = arguments[0] if arguments else None
    kind = receiver.type if type(receiver) is Instance else receiver
    return function, kind if type(kind) is Class and function.scopes else None


def mentions_load(value: Value) -> bool:
    """Whether it is a function that seems to import or load, judged without parsing it."""
    if type(value) is not Function:
        return False
    if code := value.definition.code:
        return bool(code.imports) or not LOADING_WORDS.isdisjoint(code.words)
    return value.source.seems_to_load(value.definition)


def _any_loads(evaluator: Evaluator, values: list[Value], words: Iterable[str]) -> bool:
    return any(
        _level(evaluator, (each, kind)) is _Likelihood.LOADS
        if type(each) is Function
        else _is_loader(each)
        for each, kind in _reached(values, words)
    )


def _level(evaluator: Evaluator, method: _MethodOfClass) -> _Likelihood:
    signs = _cached_signs(evaluator, method) or _search(evaluator, method)
    for name, is_imported in signs.imports.items():
        if is_imported:
            evaluator.depend_on(evaluator.installation.modules, name)
    return signs.level


def _key(method: _MethodOfClass) -> object:
    """The cache key. Closures of one `def` share it if their callables and globals match."""
    function, kind = method
    code, names = function.code, function.module.slots.keys()
    held = (scope.slots.get(name) for scope in function.scopes for name in code.called)
    callables = (each for each in held if each is not None)
    return function.origin, kind, len(names & code.words), *callables


def _cached_signs(evaluator: Evaluator, method: _MethodOfClass) -> _LoadSigns | None:
    signs: _LoadSigns | None = evaluator.load_signs.get(_key(method))
    modules = evaluator.importer.state.modules
    is_valid = signs and all((name in modules) == was for name, was in signs.imports.items())
    return signs if is_valid else None


def _search(evaluator: Evaluator, root: _MethodOfClass) -> _LoadSigns:
    queue, seen, level = [root], {root}, _Likelihood.NOTHING
    imports: dict[str, bool] = {}
    changed: dict[Table, None] = {}
    for method in queue:
        found: list[_MethodOfClass] = []
        own = _cached_signs(evaluator, method) or _own_signs(evaluator, method, found)
        queue += [each for each in dict.fromkeys(found) if each not in seen]
        seen.update(found)
        level = _Likelihood.LOADS if len(seen) > _MAX_FUNCTIONS else max(level, own.level)
        if level is _Likelihood.LOADS:
            imports = {name: False for name, was in own.imports.items() if not was}
            break
        imports |= own.imports
        changed |= dict.fromkeys(own.changed)
    signs = _LoadSigns(level, imports, tuple(changed))
    for method in seen if level is _Likelihood.NOTHING else [root]:
        evaluator.load_signs[_key(method)] = signs
    return signs


def _own_signs(
    evaluator: Evaluator, method: _MethodOfClass, found: list[_MethodOfClass]
) -> _LoadSigns:
    """The signs in the function's own body. The functions that it can call go into `found`."""
    function, kind = method
    code, module = function.code, function.module
    words = code.words
    if not LOADING_WORDS.isdisjoint(words) or code.changes_process:
        return _LoadSigns(_Likelihood.LOADS, {})
    tables = (module, *reversed(function.scopes))
    named = {word: surely(t.slots[word]) for t in tables for word in words if word in t.slots}
    imports: dict[str, bool] = {}
    for name in (absolute_name(each, module.package) for each in code.imports):
        top = name.partition(".")[0]
        if top not in MODULES and evaluator.surroundings.locate(top):
            needed, value = _imported(evaluator, name)
            if value is None:
                return _LoadSigns(_Likelihood.LOADS, {needed: False})
            imports[needed], named[name.rpartition(".")[2]] = True, value
    reached = _reached([*named.values(), *function.defaults.values(), kind], words)
    found += [(each, kind) for each, kind in reached if type(each) is Function]
    lists = [each for each, _ in reached if type(each) is Sequence and each.kind != "tuple"]
    changed = [*lists, *(each.table for each, _ in reached if type(each) is Dict)]
    is_direct = all(name in named or name in BUILT_INS for name in code.called)
    if any(_is_loader(each) for each, _ in reached):
        return _LoadSigns(_Likelihood.LOADS, {})
    for table in named.values() if not is_direct else ():
        found += [(each, None) for each in held_by(table) if type(each) is Function]
    level = _Likelihood.NOTHING if is_direct else _Likelihood.CALLS_ARGUMENTS
    return _LoadSigns(level, imports, tuple(changed) if code.stores else ())


def held_by(value: Value) -> Iterable[Value]:
    if isinstance(value, Dict):
        return map(surely, value.table.slots.values())
    return map(surely, value.slots[ITEMS]) if isinstance(value, Sequence) else ()


def _is_loader(value: Value) -> bool:
    name = value.name if type(value) is External else ""
    return name.rpartition(".")[2] in LOADING_WORDS or bool(name and RUNS_CODE.match(name))


def _imported(evaluator: Evaluator, name: str) -> tuple[str, Value]:
    """The module that a dotted name needs, and the name's value if that is imported."""
    modules, (parent, _, last) = evaluator.importer.state.modules, name.rpartition(".")
    if name in modules or not parent or evaluator.surroundings.locate(name):
        return name, modules.get(name)
    holder = modules.get(parent)
    return parent, holder.slots.get(last) or holder if isinstance(holder, Module) else holder


def _reached(values: Iterable[Value], words: Iterable[str]) -> list[tuple[Value, Class | None]]:
    """What code with these words can reach from `values`, each with the class that led to it."""
    queue: list[tuple[Value, Class | None]] = [(value, None) for value in values]
    seen, names = set(), {*words, *_ALWAYS, *_WRAPPED}
    found = []
    for value, kind in queue:
        if type(value) in _LEAVES:
            found.append((value, kind if type(value) is Function and value.scopes else None))
        elif type(value) not in SCALARS and value not in seen:
            seen.add(value)
            queue += _parts(value, kind, names)
    return found


def _parts(value: Value, kind: Class | None, names: set[str]) -> list[tuple[Value, Class | None]]:
    if isinstance(value, Bound):
        return [(each, kind) for each in (value.function, *value.arguments)]
    if isinstance(value, Unknown):
        return [(each, kind) for each in value.options]
    if isinstance(value, Class):
        tables = [each for each in (*value.mro, value.metaclass) if isinstance(each, Class)]
        members = [
            (surely(t.slots[n]), value) for t in tables for n in sorted(names & t.slots.keys())
        ]
        return [*members, *((each, None) for each in value.mro if type(each) is External)]
    if isinstance(value, Instance) or (isinstance(value, Module) and not value.is_standard):
        own = [(surely(value.slots[name]), kind) for name in sorted(names & value.slots.keys())]
        return [*own, (value.type, None)] if isinstance(value, Instance) else own
    return []
