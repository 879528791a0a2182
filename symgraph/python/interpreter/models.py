"""The table of the standard library's functions that are modelled. `library/` fills it."""

from collections.abc import Callable, Mapping
from typing import TypeAlias

import msgspec

from symgraph.python.interpreter.evaluator import Evaluator
from symgraph.python.values import UNKNOWN, Maybe, Value


class ModelCall(msgspec.Struct, frozen=True):
    """The call of a modelled function. A method's first argument is its object."""

    evaluator: Evaluator
    name: str
    arguments: list[Value]
    keywords: Mapping[Value, Value]

    def get(self, index: int, name: str = "", default: Value = UNKNOWN) -> Value:
        for argument in self.arguments[: index + 1]:
            if type(argument) is Maybe:
                return UNKNOWN
        if index < len(self.arguments):
            return self.arguments[index]
        return self.keywords.get(name, UNKNOWN if UNKNOWN in self.keywords else default)


Model: TypeAlias = Callable[[ModelCall], Value]

MODELS: dict[str, Model] = {}
"""The models by dotted name. A method's name includes its class, as in `str.join`."""
PROPERTIES: set[str] = set()
"""The models that are properties: reading the attribute calls them."""
CLASSES: set[str] = set()
"""The classes whose objects are made by their modelled `__init__`."""


def model(owner: str, names: str, is_property: bool = False) -> Callable[[Model], Model]:
    """Register a function as the model of each of `names`, in the module or class `owner`."""

    def enter(function: Model) -> Model:
        for name in names.split():
            dotted = f"{owner}.{name}" if owner else name
            MODELS[dotted] = function
            PROPERTIES.update([dotted] * is_property)
            CLASSES.update([owner] * (name == "__init__"))
        return function

    return enter
