"""Runs every file in `symptoms/`."""

from functools import cache
from importlib import import_module
from pkgutil import iter_modules
from types import ModuleType

from symgraph.faults.causes.hidden_copy import with_hiding_copies
from symgraph.faults.context import Context
from symgraph.faults.fault import Fault
from symgraph.faults.host_packages import with_one_command
from symgraph.simulate.evidence import Evidence


def diagnose(evidence: Evidence) -> list[Fault]:
    _modules_in("causes")  # each registers itself
    context = Context(evidence)
    found = [symptom for module in _modules_in("symptoms") for symptom in module.find(context)]
    return with_one_command(with_hiding_copies(found, context))


@cache
def _modules_in(folder: str) -> list[ModuleType]:
    package = import_module(f"{__package__}.{folder}")
    return [import_module(f"{package.__name__}.{m.name}") for m in iter_modules(package.__path__)]
