"""Python 3.15's lazy imports, which happen when the name that they bind is first used."""

from symgraph.python.finder import absolute_name
from symgraph.python.interpreter import loops, modules
from symgraph.python.interpreter.evaluator import Evaluator, Frame
from symgraph.python.syntax import nodes
from symgraph.python.values import External, Instance, Module, Value, surely

_FIRST_VERSION = (3, 15)
_LAZY = External("types.LazyImportType")
_LISTED = "__lazy_modules__"
_STEPS_PER_USE = 20  # so that names which refer to each other in a cycle soon use up the budget


def defer(evaluator: Evaluator, node: nodes.Import, frame: Frame) -> bool:
    """Bind the names of a lazy import. False for one that has to run now."""
    if not node.is_lazy and _LISTED not in frame.variables.slots:
        return False
    if evaluator.installation.python.version < _FIRST_VERSION:
        if node.is_lazy:
            raise evaluator.error("SyntaxError", "invalid syntax")
        return False
    name = absolute_name(node.module, frame.module.package)
    if not name or not (node.is_lazy or _is_listed(evaluator, name, node, frame)):
        return False
    top = name.partition(".")[0]
    wanted: list[tuple[str, str | None]] = [(alias, each) for each, alias in node.names]
    for alias, attribute in wanted or [(node.alias or top, None)]:
        slots = {"module": name, "name": attribute, "top": not (node.names or node.alias) and top}
        slots["earlier"] = slots["top"] and surely(evaluator.read(frame.module, alias))
        evaluator.write(frame.module, alias, Instance(evaluator.owner, _LAZY, {**slots}))
    return True


def _is_listed(evaluator: Evaluator, name: str, node: nodes.Import, frame: Frame) -> bool:
    if frame.variables is not frame.module or evaluator.catching or ("*", "*") in node.names:
        return False
    return name in loops.all_items(evaluator, surely(evaluator.read(frame.module, _LISTED)))


def used(evaluator: Evaluator, value: Value) -> Value:
    """The value of a module variable. If it is a lazy import, run the import now."""
    if type(value) is not Instance or value.type is not _LAZY:
        return value
    evaluator.spend(_STEPS_PER_USE)
    slots = value.slots
    used(evaluator, slots["earlier"])  # `import a.b` and `import a.c` both bind `a`
    module, name = evaluator.request(slots["module"]), slots["name"]
    if name is None:
        return evaluator.request(slots["top"]) if slots["top"] else module
    if isinstance(module, Module) and surely(module.slots.get(name)) is value:
        return evaluator.request(f"{module.name}.{name}")  # `lazy from . import name`
    return modules.import_from(evaluator, module, name)
